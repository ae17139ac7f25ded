"""`history` and `fork`."""

from typing import Annotated

import msgspec
import typer
from msgspec import structs

from interlock.channels.view.text import literal
from interlock.cli import options
from interlock.cli.commands.runs import Starting, see_through
from interlock.cli.connection import Within
from interlock.cli.option_groups import Commands
from interlock.cli.output.printing import console, print_json
from interlock.cli.output.tables import short_time, table
from interlock.schemas.checkpoints import Checkpoint
from interlock.schemas.errors import StateError
from interlock.schemas.exact import read_exactly
from interlock.schemas.messages import Message
from interlock.schemas.text import abridged

commands = Commands("Runs")


class _TypedMessage(Message, frozen=True, forbid_unknown_fields=True):
    """A misspelt field would otherwise leave a message empty."""


@commands.command()
def history(
    run_id: options.RunId,
    where: Within,
    checkpoint: Annotated[
        int | None, typer.Argument(metavar="[CHECKPOINT]", help="Print its messages as JSON, for `fork --edit`.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the checkpoints from which a run can be forked."""
    with where.connect() as client:
        found = client.history(run_id)
    if checkpoint is not None:
        print_json(_chosen(found, checkpoint).messages)
    elif as_json:
        print_json([{"id": each.id, "after": each.after, "at": each.at, "messages": each.messages} for each in found])
    else:
        console.print(table("CHECKPOINT AFTER AT LAST_MESSAGE", map(_row, found)) if found else "No checkpoints.")


@commands.command()
def fork(
    run_id: options.RunId,
    where: Within,
    start: Starting,
    checkpoint: Annotated[
        int | None,
        typer.Argument(metavar="[CHECKPOINT]", help="From `interlock history`. Default: the first, after the input."),
    ] = None,
    edit: Annotated[
        typer.FileText | None,
        typer.Option(metavar="FILE", encoding="utf-8-sig", help="The new messages as JSON; - reads standard input."),
    ] = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="Replace the last user message, and drop what follows it.")
    ] = None,
) -> None:
    """Start a new run from a checkpoint. The original stays as it was."""
    if edit is not None and message is not None:
        raise typer.BadParameter("give either --edit or --message", param_hint="--message")
    messages = None if edit is None else _read_messages(edit)
    with where.connect() as client:
        chosen = _chosen(client.history(run_id), checkpoint)
        if message is not None:
            last = max((n for n, each in enumerate(chosen.messages) if each.role == "user"), default=0)
            messages = [*chosen.messages[:last], Message("user", message)]
        try:
            forked = client.fork(run_id, chosen, edit=messages, by=start.by)
        except (ValueError, TypeError) as error:
            raise StateError(f"cannot fork with these messages: {error}") from None
        see_through(client, forked, start)


def _chosen(known: list[Checkpoint], wanted: int | None) -> Checkpoint:
    for checkpoint in known:
        if wanted in (None, checkpoint.id):
            return checkpoint
    choices = ", ".join(str(each.id) for each in known)
    raise StateError(
        f"there is no checkpoint {wanted}; the run has {choices}" if known else "the run has no checkpoint"
    )


def _read_messages(file: typer.FileText) -> list[Message]:
    try:
        typed = msgspec.convert(read_exactly(file.read()), list[_TypedMessage])
        return [Message(**structs.asdict(each)) for each in typed]
    except ValueError as error:
        problem = f"give a JSON list of messages, as `interlock history RUN CHECKPOINT` prints ({error})"
        raise typer.BadParameter(problem, param_hint="--edit") from None


def _row(checkpoint: Checkpoint) -> tuple[str, ...]:
    last = checkpoint.last_message
    said = [last.content, *(f"wants {call.name}({literal(call.arguments)})" for call in last.tool_calls)]
    return str(checkpoint.id), checkpoint.after, short_time(checkpoint.at), abridged(" ".join(said).strip(), 160)
