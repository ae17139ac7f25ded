"""`write-off`."""

from typing import Annotated

import typer

from interlock.cli import options
from interlock.cli.connection import Where
from interlock.cli.output.printing import say
from interlock.client import cold_store
from interlock.client.async_client import AsyncClient
from interlock.client.blocking import blocking

commands = options.Commands("Operate")


@commands.command("write-off")
def write_off(
    name: Annotated[
        str, typer.Argument(metavar="OBJECT", help="Its name, or the address of a whole store that is lost.")
    ],
    where: Where,
    yes: Annotated[bool, typer.Option("--yes", help="Go ahead.")] = False,
) -> None:
    """Give up a cold store's object that is damaged or missing. What can still be read of it is saved."""
    if not yes:
        raise typer.BadParameter("what cannot be read of it is then gone for good; add --yes to go ahead")
    with where.connect() as client:
        saved, lost = _write_off(client, name)
    say(f"Written off. Runs or sessions saved: {saved:,}, lost: {lost:,}.")


@blocking
async def _write_off(client: AsyncClient, name: str) -> tuple[int, int]:
    return await cold_store.write_off(client.connection, name)
