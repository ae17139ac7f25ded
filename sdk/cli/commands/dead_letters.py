"""`dead-letters list`, `retry` and `drop`."""

from collections.abc import Callable
from typing import Annotated

import typer

from interlock.cli import options
from interlock.cli.connection import Where
from interlock.cli.output.printing import present, say, short_time, table
from interlock.cli.output.status import Exit, complain, note
from interlock.schemas.errors import StateError

commands = options.Commands(name="dead-letters", help="See, retry and drop what was given up.")

LetterIds = Annotated[list[str], typer.Argument(metavar="ID...", help="Ids from `interlock dead-letters list`.")]


@commands.command("list")
def list_letters(where: Where, limit: options.Limit = 100, as_json: options.Json = False) -> None:
    """List dead letters, oldest first."""
    with where.connect() as client:
        found = client.dead_letters.list(limit=limit + 1)
    letters = found[:limit]
    rows = ((each.id, short_time(each.at), each.run_id, each.reason) for each in letters)
    present(letters, table("ID SINCE RUN REASON", rows) if letters else "There are no dead letters.", as_json=as_json)
    if len(found) > limit:
        note("there are more; raise --limit")


@commands.command()
def retry(ids: LetterIds, where: Where) -> None:
    """Send messages again, once their cause is fixed."""
    with where.connect() as client:
        _settle_each(ids, lambda each: client.dead_letters.retry(each).id, "Queued")


@commands.command()
def drop(ids: LetterIds, where: Where) -> None:
    """Remove dead letters for good."""
    with where.connect() as client:
        _settle_each(ids, lambda each: client.dead_letters.drop(each).id, "Dropped")


def _settle_each(ids: list[str], settle: Callable[[str], str], done: str) -> None:
    status = Exit.OK
    for letter_id in dict.fromkeys(ids):
        try:
            say(f"{done} {settle(letter_id)}.")
        except StateError as error:
            complain(error)
            status = Exit.FAILED
    raise typer.Exit(status)
