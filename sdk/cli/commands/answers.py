"""`answer` and `stats`."""

import getpass
import sys
from typing import Annotated, Any

import typer
from msgspec import structs

from interlock.channels.terminal import fields
from interlock.channels.view.offers import offers
from interlock.channels.view.text import one_line
from interlock.channels.view.typed_answers import typed_answer
from interlock.cli import options
from interlock.cli.commands.decisions import decide
from interlock.cli.connection import Within
from interlock.cli.option_groups import Commands
from interlock.cli.output import run_views
from interlock.cli.output.printing import present
from interlock.schemas.decisions import Answer
from interlock.schemas.errors import StateError
from interlock.schemas.requests import PendingAction

commands = Commands("Requests")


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
        state = client.request(request_id)
        if state is None:
            raise StateError(f"there is no request {request_id!r:.80}; `interlock pending` lists them")
        action = state.action
        # Nobody is made to type for a closed request. The receipt says how it closed.
        value = None if state.settlement else _value(action, None if text == "-" else text)
        decide(client, action.id, Answer(value), acting)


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
    else:
        print(one_line(prompt), end=" ", file=sys.stderr, flush=True)
        text = sys.stdin.readline()
    if not text.strip():
        raise ValueError("no answer was given")
    return text.strip() if secret else text.rstrip("\r\n")
