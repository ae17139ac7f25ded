"""`pending`, `approve` and `reject`."""

from typing import Annotated, Any

import msgspec
import typer

from interlock.cli import options
from interlock.cli.connection import Within
from interlock.cli.option_groups import Commands
from interlock.cli.output import run_views
from interlock.cli.output.printing import Exit, complain, note, print_json, say
from interlock.client.blocking import Client
from interlock.schemas.decisions import Approve, Decision, Outcome, Reject
from interlock.schemas.exact import read_exactly

commands = Commands("Requests")


@commands.command()
def pending(
    where: Within,
    agent: Annotated[str | None, options.named("Only this agent's requests.")] = None,
    tool: Annotated[str | None, options.named("Only requests about this tool.")] = None,
    after: options.After = None,
    limit: options.Limit = 100,
    as_json: options.Json = False,
) -> None:
    """List what waits for a person, oldest first."""
    with where.connect() as client:
        found = client.pending(agent=agent, tool=tool, after=after, limit=limit + 1)
    if as_json:
        print_json([run_views.request_as_json(each) for each in found[:limit]])
    elif found:
        run_views.print_requests(found[:limit])
    else:
        say("Nothing is waiting.")
    if len(found) > limit:
        note(f"there are more than these {limit}; raise --limit, or go on with --after {found[limit - 1].id}")


@commands.command()
def approve(
    request_id: options.RequestId,
    where: Within,
    acting: options.Acting,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="Run with these arguments instead. They replace all others.")
    ] = None,
    always: Annotated[
        bool, typer.Option("--always", help="Also approve this tool for the rest of the session, if its policy allows.")
    ] = False,
    remark: Annotated[str, typer.Option("--note", help="Kept in the journal.")] = "",
) -> None:
    """Say yes to a request. For a call in doubt: run it again."""
    decision = Approve(arguments=None if arguments is None else _parse_arguments(arguments), always=always, note=remark)
    with where.connect() as client:
        decide(client, request_id, decision, acting)


@commands.command()
def reject(
    request_id: options.RequestId,
    where: Within,
    acting: options.Acting,
    reason: Annotated[str, typer.Option(help="The model reads this.")] = "",
) -> None:
    """Say no to a request. For a call in doubt: give it up."""
    with where.connect() as client:
        decide(client, request_id, Reject(reason), acting)


def decide(client: Client, request_id: str, decision: Decision, acting: options.Acting) -> None:
    """Prints what became of the decision, and exits with a status that says the same."""
    receipt = client.decide(request_id, decision, by=acting.by, timeout=acting.timeout)
    line = f"{receipt.outcome}: {receipt.message}" if receipt.message else str(receipt.outcome)
    if receipt.successor:
        line += f" (the new request is {receipt.successor})"
    queued = receipt.outcome is Outcome.QUEUED
    if acting.as_json:
        print_json(msgspec.structs.asdict(receipt))
    elif receipt.taken or queued:
        say(line, "yellow" if queued else "green")
    else:
        complain(line)
    if not receipt.taken:
        raise typer.Exit(Exit.UNFINISHED if queued else Exit.FAILED)


def _parse_arguments(typed: str) -> dict[str, Any]:
    try:
        return msgspec.convert(read_exactly(typed.removeprefix("\ufeff")), dict[str, Any])
    except ValueError as error:
        message = f"""give a JSON object, such as '{{"service": "billing"}}' ({error})"""
        raise typer.BadParameter(message, param_hint="--arguments") from None
