"""`tokens create`, `list` and `revoke`."""

from typing import Annotated

import typer
from msgspec import structs
from rich.table import Table

from interlock.channels.terminal import local_time
from interlock.channels.view.text import one_line
from interlock.cli import options
from interlock.cli.connection import connect
from interlock.cli.output.printing import console, note, print_json, say
from interlock.schemas.errors import StateError
from interlock.schemas.scope import DEFAULT_TENANT
from interlock.schemas.tokens import Right

commands = typer.Typer(name="tokens", help="Make and revoke bearer tokens for the HTTP API.", no_args_is_help=True)


@commands.command()
def create(
    person: Annotated[str, typer.Argument(metavar="PERSON", help="Who the token acts as.")],
    rights: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help=f"Some of {', '.join(Right)}. Default: read.")
    ] = None,
    expires_in: Annotated[
        float | None, typer.Option(metavar="SECONDS", callback=options.seconds, help="Default: never.")
    ] = None,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "",
    as_json: options.Json = False,
    redis_url: options.RedisUrl = None,
    namespace: options.Namespace = None,
    tenant: options.TenantName = None,
) -> None:
    """Make a token and print it, once."""
    names = " ".join(rights or [Right.READ]).replace(",", " ").split()
    with connect(redis_url, namespace, None) as client:
        try:
            issued = client.tokens.create(
                person, rights=names, tenant=tenant or DEFAULT_TENANT, expires_in=expires_in, label=label
            )
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
    token = issued.token
    if as_json:
        print_json(structs.asdict(token) | {"secret": issued.secret})
        return
    print(issued.secret)
    note(
        f"token {token.id}: {token.person} in tenant {token.tenant} may {', '.join(token.rights)}; it is shown only now"
    )


@commands.command("list")
def list_tokens(
    as_json: options.Json = False,
    redis_url: options.RedisUrl = None,
    namespace: options.Namespace = None,
    tenant: options.TenantName = None,
) -> None:
    """List the valid tokens, oldest first."""
    with connect(redis_url, namespace, None) as client:
        tokens = client.tokens.list(tenant=tenant)
    if as_json:
        print_json(tokens)
        return
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("ID", no_wrap=True)
    for heading in ("PERSON", "TENANT", "RIGHTS", "EXPIRES", "LABEL"):
        table.add_column(heading, overflow="fold")
    for token in tokens:
        expires = "never" if token.expires_at is None else local_time(token.expires_at)
        table.add_row(
            *map(one_line, (token.id, token.person, token.tenant, ",".join(token.rights), expires, token.label))
        )
    console.print(table if tokens else "There are no tokens.")


@commands.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="An id from `interlock tokens list`, or the token.")],
    redis_url: options.RedisUrl = None,
    namespace: options.Namespace = None,
    tenant: options.TenantName = None,
) -> None:
    """End a token at once."""
    with connect(redis_url, namespace, None) as client:
        token = client.tokens.verify(token_id) or client.tokens.get(token_id.strip().lower())
        if token is None or tenant not in (None, token.tenant):
            raise StateError("there is no such token; `interlock tokens list` lists them")
        client.tokens.revoke(token.id)
    say(f"Revoked token {token.id} of {token.person}.")
