"""`tokens create`, `list` and `revoke`."""

from typing import Annotated

import typer
from msgspec import structs

from interlock.channels.terminal import local_time
from interlock.cli import options
from interlock.cli.connection import Where
from interlock.cli.output.printing import present, print_json, say, table
from interlock.cli.output.status import note
from interlock.schemas.errors import StateError
from interlock.schemas.scope import DEFAULT_TENANT
from interlock.schemas.tokens import Right, Token

commands = options.Commands(name="tokens", help="Make and revoke bearer tokens for the HTTP API.")


@commands.command()
def create(
    person: Annotated[str, typer.Argument(metavar="PERSON", help="Who the token acts as.")],
    where: Where,
    rights: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help=f"Some of {', '.join(Right)}. Default: read.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Reach just these gateways, agents and policies.")
    ] = None,
    expires_in: Annotated[float | None, options.duration("Default: never; for a chat token, 15 minutes.")] = None,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "",
    as_json: options.Json = False,
    tenant: options.TenantName = None,
) -> None:
    """Make a token and print it, once."""
    names = " ".join(rights or [Right.READ]).replace(",", " ").split()
    reach = ",".join(only).split(",") if only else None
    with where.connect() as client, options.usage_errors():
        issued = client.tokens.create(
            person, rights=names, only=reach, tenant=tenant or DEFAULT_TENANT, expires_in=expires_in, label=label
        )
    token = issued.token
    if as_json:
        print_json(structs.asdict(token) | {"secret": issued.secret})
        return
    print(issued.secret)
    note(f"token {token.id}: {token.person} in tenant {token.tenant} may {_powers(token)}; it is shown only now")


@commands.command("list")
def list_tokens(where: Where, as_json: options.Json = False, tenant: options.TenantName = None) -> None:
    """List the valid tokens, oldest first, except chat tokens."""
    with where.connect() as client:
        tokens = client.tokens.list(tenant=tenant)
    rows = ((each.id, each.person, each.tenant, _powers(each), _expiry(each), each.label) for each in tokens)
    drawn = table("ID PERSON TENANT RIGHTS EXPIRES LABEL", rows)
    present(tokens, drawn if tokens else "There are no tokens.", as_json=as_json)


def _powers(token: Token) -> str:
    return ", ".join(token.rights) + (f" (only {', '.join(token.only)})" if token.only else "")


def _expiry(token: Token) -> str:
    return "never" if token.expires_at is None else local_time(token.expires_at)


@commands.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="An id from `interlock tokens list`, or the token.")],
    where: Where,
    tenant: options.TenantName = None,
) -> None:
    """End a token at once."""
    with where.connect() as client:
        token = client.tokens.verify(token_id) or client.tokens.get(token_id.strip().lower())
        if token is None or tenant not in (None, token.tenant):
            raise StateError("there is no such token; `interlock tokens list` lists them")
        client.tokens.revoke(token.id)
    say(f"Revoked token {token.id} of {token.person}.")
