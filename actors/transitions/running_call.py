"""What a running tool records: steps, progress and questions."""

from typing import Any

from msgspec import structs

from interlock.actors.transitions.calls import attempted, held_by
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.flow import advance
from interlock.actors.transitions.requests import open_request, settle
from interlock.schemas.journal import Kind
from interlock.schemas.requests import Request, Settled


def open_step(change: Change, index: int, attempt: str, step: str) -> bool:
    """False if the call is no longer this attempt's to run, in which case the step must not start."""
    call = held_by(change.run, index, attempt)
    if call is not None and step not in call.open_steps:
        call.open_steps += (step,)
        call.replays = True
        change.record(Kind.STEP_STARTED, {"call": index, "tool": call.tool, "step": step})
    return call is not None


def record_step(
    change: Change, index: int, attempt: str, step: str, payload: dict[str, Any], secrets: dict[str, str]
) -> None:
    call = attempted(change.run, index, attempt)
    if call is not None and step in call.open_steps:
        call.open_steps = tuple(each for each in call.open_steps if each != step)
        change.keep_secrets(secrets)
        change.record(Kind.STEP_FINISHED, {"call": index, "tool": call.tool, "step": step}, payload)


def progress(change: Change, index: int, attempt: str, text: str) -> None:
    if call := attempted(change.run, index, attempt):
        change.record(Kind.PROGRESS, {"call": index, "tool": call.tool}, {"text": text, "call_id": call.id})


def ask(change: Change, index: int, attempt: str, request: Request) -> None:
    """The tool has left its body to wait for an answer. Entering it again is not a restart."""
    call = attempted(change.run, index, attempt)
    if call is None or call.started is None:
        return
    for doubt in [other for other in change.run.requests if other.call == index]:
        settle(change, doubt, Settled.RESOLVED)
    call.attempt, call.starts, call.replays = None, 0, True
    arguments = call.started.arguments
    open_request(change, structs.replace(request, call=index, call_id=call.id, tool=call.tool, arguments=arguments))
    advance(change)
