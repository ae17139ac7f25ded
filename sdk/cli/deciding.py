"""Sending a decision for one request or several, and printing the receipts."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import typer
from msgspec import structs

from interlock.channels.terminal import ask_yes_no, open_console, render_request
from interlock.channels.view import contents
from interlock.channels.view.offers import offers
from interlock.channels.view.together import goes_with_others
from interlock.cli import options
from interlock.cli.output.printing import print_json, say
from interlock.cli.output.status import Exit, complain, note
from interlock.cli.prompting import ask_decision
from interlock.client.blocking import Client
from interlock.schemas.decisions import Approve, Decision, Outcome, Receipt, Reject
from interlock.schemas.errors import StateError
from interlock.schemas.limits import MAX_DECIDED_AT_ONCE
from interlock.schemas.requests import PendingAction, RequestState


@dataclass(frozen=True)
class Selection:
    """The requests that a yes or no is for."""

    request_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[REQUEST]...", help="Request ids, from `interlock pending`.")
    ] = None
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="All that this run and its sub-agents wait for now.")
    ] = None
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask about several, or about a proposed grant.")] = (
        False
    )

    def __post_init__(self) -> None:
        if bool(self.request_ids) == (self.run_id is not None):
            raise typer.BadParameter("give either request ids or --run", param_hint="REQUEST")
        if len(self.request_ids or ()) > MAX_DECIDED_AT_ONCE:
            raise typer.BadParameter(f"give at most {MAX_DECIDED_AT_ONCE:,}", param_hint="REQUEST")

    @property
    def only(self) -> str | None:
        return self.request_ids[0] if self.request_ids and len(self.request_ids) == 1 else None

    def find(self, client: Client) -> list[PendingAction]:
        if self.run_id is None:
            found = [find_request(client, each).action for each in self.request_ids or ()]
        else:
            interrupt = client.get(self.run_id).interrupt
            found = interrupt.pendings if interrupt else []
        for action in found:
            if not goes_with_others(action):
                note(f"left out {action.id} ({contents.title(action)}); decide it alone")
        return list({action.id: action for action in found if goes_with_others(action)}.values())


def find_request(client: Client, request_id: str) -> RequestState:
    state = client.request(request_id)
    if state is None:
        raise StateError(f"there is no request {request_id!r:.80}; `interlock pending` lists them")
    return state


def decide_one(client: Client, request_id: str, decision: Decision, acting: options.Acting) -> None:
    receipt = client.decide(request_id, decision, by=acting.by, timeout=acting.timeout)
    if acting.as_json:
        print_json(structs.asdict(receipt))
    else:
        _print(receipt)
    _exit([receipt])


def decide_selected(client: Client, selection: Selection, decision: Approve | Reject, acting: options.Acting) -> None:
    if selection.only is not None:
        return decide_one(client, selection.only, decision, acting)
    actions = selection.find(client)
    if not actions:
        raise StateError("nothing here waits for a yes or no that can be given together")
    console = open_console(stderr=True)
    for action in actions:
        console.print(render_request(action))
    verb = "Reject" if isinstance(decision, Reject) else "Override" if decision.override else "Approve"
    if not (selection.yes or ask_yes_no(console, f"{verb} the {len(actions)} shown?")):
        raise StateError("nothing was decided; answer y, or pass --yes")
    receipts = client.decide_many(actions, decision, by=acting.by, timeout=acting.timeout)
    decided = list(zip(actions, receipts, strict=True))
    if acting.as_json:
        print_json([{"request": action.id} | structs.asdict(receipt) for action, receipt in decided])
    else:
        for action, receipt in decided:
            _print(receipt, f"{action.id} ")
    return _exit(receipts)


def decide_in_turn(client: Client, actions: list[PendingAction], acting: options.Acting) -> None:
    """Shows each and asks about it, until the input ends."""
    console, receipts = open_console(stderr=True), []
    with suppress(EOFError):
        for action in actions:
            console.print(render_request(action))
            if "approve" not in offers(action):
                note(f"answer it with `interlock answer {action.id}`")
            elif decision := ask_decision(console, action):
                receipts += client.decide_many([action], decision, by=acting.by, timeout=acting.timeout)
                _print(receipts[-1], f"{action.id} ")
    _exit(receipts)


def _print(receipt: Receipt, prefix: str = "") -> None:
    line = prefix + (f"{receipt.outcome}: {receipt.message}" if receipt.message else receipt.outcome)
    if receipt.successor:
        line += f" (the new request is {receipt.successor})"
    if receipt.taken or receipt.outcome is Outcome.QUEUED:
        say(line, "green" if receipt.taken else "yellow")
    else:
        complain(line)


def _exit(receipts: list[Receipt]) -> None:
    """With the status of the worst."""
    if missed := {receipt.outcome for receipt in receipts if not receipt.taken}:
        raise typer.Exit(Exit.UNFINISHED if missed == {Outcome.QUEUED} else Exit.FAILED)
