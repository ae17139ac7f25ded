"""`dead-letters list`, `retry` and `drop`."""

from collections.abc import Callable
from typing import Annotated

import typer

from interlock.broker.stores.lanes import DeadLetter
from interlock.channels.terminal import local_time
from interlock.cli import options
from interlock.cli.connection import connect
from interlock.cli.output.printing import Exit, complain, console, note, print_json, say
from interlock.cli.output.tables import table
from interlock.schemas.errors import StateError

commands = typer.Typer(name="dead-letters", help="See, retry and drop what was given up.", no_args_is_help=True)

LetterIds = Annotated[list[str], typer.Argument(metavar="ID...", help="Ids from `interlock dead-letters list`.")]


@commands.command("list")
def list_letters(
    limit: options.Limit = 100,
    as_json: options.Json = False,
    redis_url: options.RedisUrl = None,
    namespace: options.Namespace = None,
) -> None:
    """List dead letters, oldest first."""
    with connect(redis_url, namespace, None) as client:
        found = client.dead_letters.list(limit=limit + 1)
    letters = found[:limit]
    if as_json:
        print_json(letters)
    else:
        rows = ((each.id, local_time(each.at)[5:19], each.run_id, each.reason) for each in letters)
        console.print(table("ID SINCE RUN REASON", rows) if letters else "There are no dead letters.")
    if len(found) > limit:
        note("there are more; raise --limit")


@commands.command()
def retry(ids: LetterIds, redis_url: options.RedisUrl = None, namespace: options.Namespace = None) -> None:
    """Send messages again, once their cause is fixed."""
    with connect(redis_url, namespace, None) as client:
        _settle_each(ids, client.dead_letters.retry, "Queued")


@commands.command()
def drop(ids: LetterIds, redis_url: options.RedisUrl = None, namespace: options.Namespace = None) -> None:
    """Remove dead letters for good."""
    with connect(redis_url, namespace, None) as client:
        _settle_each(ids, client.dead_letters.drop, "Dropped")


def _settle_each(ids: list[str], settle: Callable[[str], DeadLetter], done: str) -> None:
    status = Exit.OK
    for letter_id in dict.fromkeys(ids):
        try:
            say(f"{done} {settle(letter_id).id}.")
        except StateError as error:
            complain(error)
            status = Exit.FAILED
    raise typer.Exit(status)
