"""`grants list` and `revoke`."""

from typing import Annotated

import typer
from msgspec import structs
from rich.console import Group
from rich.padding import Padding

from interlock.channels.terminal import fields, inert, local_time
from interlock.channels.view.grant_facts import grant_facts
from interlock.channels.view.text import one_line
from interlock.cli import options
from interlock.cli.connection import Within
from interlock.cli.output.printing import present, say
from interlock.cli.output.status import Exit, complain
from interlock.schemas.grants import ActiveGrant

commands = options.Commands(name="grants", help="See and revoke the approvals that were given ahead.")


@commands.command("list")
def list_grants(where: Within, as_json: options.Json = False) -> None:
    """List the grants that can still be used, oldest first."""
    with where.connect() as client:
        found = client.grants.list()
    drawn = Group(*map(_drawn, found)) if found else "No grant is in force."
    present(list(map(structs.asdict, found)), drawn, as_json=as_json)


def _drawn(grant: ActiveGrant) -> Padding:
    facts = {"tool": one_line(grant.tool)} | grant_facts(grant)
    facts |= {"tenant": one_line(grant.tenant), "expires": local_time(grant.expires_at)}
    rows = ((label.lower(), fact) for label, fact in facts.items())
    return Padding(fields([("grant", inert(grant.id, "bold")), *rows]), (0, 0, 1, 0), expand=False)


@commands.command()
def revoke(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Ids from `interlock grants list`.")],
    where: Within,
    by: options.By = options.LOGIN,
) -> None:
    """End grants at once. Later calls ask again."""
    status = Exit.OK
    with where.connect() as client:
        for grant_id in dict.fromkeys(ids):
            if client.grants.revoke(grant_id, by=by):
                say(f"Revoked {grant_id.strip()}.")
            else:
                complain(f"there is no grant {grant_id!r:.80}, or it has ended; `interlock grants list` lists them")
                status = Exit.FAILED
    raise typer.Exit(status)
