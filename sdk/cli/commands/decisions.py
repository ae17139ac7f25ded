"""`pending`, `approve`, `reject`, `answer` and `stats`."""

import getpass
import sys
from typing import Annotated, Any

import msgspec
import typer
from msgspec import structs

from interlock.channels.terminal import fields
from interlock.channels.view.fields import typed_answer
from interlock.channels.view.offers import offers
from interlock.channels.view.text import one_line
from interlock.channels.view.typed_values import typed_secret
from interlock.cli import options
from interlock.cli.connection import Within
from interlock.cli.deciding import Selection, decide_in_turn, decide_one, decide_selected, find_request
from interlock.cli.granting import Granting
from interlock.cli.output import run_views
from interlock.cli.output.printing import present, print_json, say
from interlock.cli.output.status import note
from interlock.schemas.decisions import Answer, Approve, Reject
from interlock.schemas.errors import StateError
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction

commands = options.Commands("Requests")


@commands.command()
def pending(
    where: Within,
    acting: options.Acting,
    agent: Annotated[str | None, options.named("Only this agent's requests.")] = None,
    tool: Annotated[str | None, options.named("Only requests about this tool.")] = None,
    after: options.After = None,
    limit: options.Limit = 100,
    deciding: Annotated[bool, typer.Option("--decide", help="Ask for a decision on each in turn.")] = False,
) -> None:
    """List what waits for a person, oldest first."""
    if deciding and acting.as_json:
        raise typer.BadParameter("it asks a person, so it cannot go with --json", param_hint="--decide")
    with where.connect() as client:
        found = client.pending(agent=agent, tool=tool, after=after, limit=limit + 1)
        if acting.as_json:
            print_json([run_views.request_as_json(each) for each in found[:limit]])
        elif not found:
            say("Nothing is waiting.")
        elif deciding:
            decide_in_turn(client, found[:limit], acting)
        else:
            run_views.print_requests(found[:limit])
    if len(found) > limit:
        note(f"there are more than these {limit}; raise --limit, or go on with --after {found[limit - 1].id}")


@commands.command()
def approve(
    selection: Selection,
    where: Within,
    acting: options.Acting,
    granting: Granting,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="Run with these arguments instead. They replace all others.")
    ] = None,
    always: Annotated[
        bool, typer.Option("--always", help="Also approve this tool for the rest of the session, if its policy allows.")
    ] = False,
    remark: Annotated[str, typer.Option("--note", help="Kept in the journal. A policy may require one.")] = "",
    override: Annotated[
        bool, typer.Option("--override", help="Approve alone, if you are on the break_glass list. Needs --note.")
    ] = False,
) -> None:
    """Say yes to a request, or to several. For a call in doubt: run it again."""
    edited = None if arguments is None else _parse_arguments(arguments)
    if (edited is not None or granting.duration is not None) and selection.only is None:
        raise typer.BadParameter("--arguments and --grant are for one request", param_hint="REQUEST")
    if override and not remark.strip():
        raise typer.BadParameter("say why with --note", param_hint="--override")
    with where.connect() as client:
        grant = None
        if granting.duration is not None and selection.only is not None:
            state = find_request(client, selection.only)
            # For a closed request, the receipt says how it closed.
            grant = None if state.settlement else granting.grant_for(state.action, yes=selection.yes)
        decide_selected(client, selection, Approve(edited, always, remark, override, grant), acting)


@commands.command()
def reject(
    selection: Selection,
    where: Within,
    acting: options.Acting,
    reason: Annotated[str, typer.Option(help="The model reads this.")] = "",
) -> None:
    """Say no to a request, or to several. For a call in doubt: give it up."""
    with where.connect() as client:
        decide_selected(client, selection, Reject(reason), acting)


def _parse_arguments(typed: str) -> dict[str, Any]:
    try:
        return msgspec.convert(read_exactly(typed.removeprefix("\ufeff")), dict[str, Any])
    except ValueError as error:
        message = f"""give a JSON object, such as '{{"service": "billing"}}' ({error})"""
        raise typer.BadParameter(message, param_hint="--arguments") from None


@commands.command()
def answer(
    request_id: options.RequestId,
    where: Within,
    acting: options.Acting,
    text: Annotated[
        str | None,
        typer.Argument(metavar="[VALUE]", help="Left out, it is asked for or read from standard input."),
    ] = None,
) -> None:
    """Answer a question. For a call in doubt: record its result."""
    with where.connect() as client:
        state = find_request(client, request_id)
        action = state.action
        # Nobody is made to type for a closed request. The receipt says how it closed.
        value = None if state.settlement else _value(action, None if text == "-" else text)
        decide_one(client, action.id, Answer(value), acting)


@commands.command()
def stats(where: Within, as_json: options.Json = False) -> None:
    """Count requests by kind, tool and outcome."""
    with where.connect() as client:
        found = client.stats()
    latest = found.latest
    shown = latest and {"action": run_views.request_as_json(latest.action), "settlement": latest.settlement}
    rows = [("requests", f"{found.total}, of which {found.pending} pending")]
    for label, counts in (("by kind", found.by_kind), ("by tool", found.by_tool), ("by outcome", found.by_outcome)):
        if counts:
            rows.append((label, "\n".join(f"{one_line(name)}: {count}" for name, count in sorted(counts.items()))))
    if latest is not None:
        outcome = latest.settlement.outcome if latest.settlement else "pending"
        rows.append(("latest", one_line(f"{latest.action.id}, {outcome}: {latest.action.prompt}")))
    present(structs.asdict(found) | {"latest": shown}, fields(rows), as_json=as_json)


def _value(action: PendingAction, text: str | None) -> Any:
    question = action.question
    if question is None and "answer" not in offers(action):
        raise StateError(f"this {action.kind} takes no answer; use `interlock approve` or `interlock reject`")
    secret = question is not None and question.credential
    if secret and text is not None:
        raise typer.BadParameter(
            "a secret is not taken from the command line, which other users and the shell's history can see; "
            "leave it out, then type it or pipe it in",
            param_hint="VALUE",
        )
    try:
        text = _ask(action.prompt, secret=secret) if text is None else text
        if text.isspace():
            raise ValueError("no answer was given")
        return text if question is None else typed_answer(question, text)
    except UnicodeDecodeError:
        raise StateError("standard input is not UTF-8 text; the request stays open") from None
    except ValueError as error:
        raise StateError(f"{error}; the request stays open") from None


def _ask(prompt: str, *, secret: bool) -> str:
    if not sys.stdin.isatty():
        text = options.piped_text()
    elif secret:
        text = getpass.getpass(f"{one_line(prompt)} (hidden) ")
        if text.lstrip().startswith("-----BEGIN"):
            raise ValueError("this prompt reads one line, and a key has several; pipe it in")
    else:
        print(one_line(prompt), end=" ", file=sys.stderr, flush=True)
        text = sys.stdin.readline()
    if not text.strip():
        raise ValueError("no answer was given")
    return typed_secret(text) if secret else text.rstrip("\r\n")
