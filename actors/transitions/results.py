"""Giving a call its one result. Providers refuse a transcript in which a call has none."""

from typing import Any, NamedTuple

from interlock.actors.transitions.change import Change
from interlock.schemas.codec import as_json
from interlock.schemas.errors import ErrorCode
from interlock.schemas.files import File, in_payload
from interlock.schemas.journal import Kind
from interlock.schemas.rules import Cause
from interlock.schemas.run import CallState


class Denied(NamedTuple):
    """A gate's no. The model reads `text`."""

    gate: str
    code: ErrorCode
    text: str
    causes: tuple[Cause, ...] = ()
    arguments: dict[str, Any] | None = None  # as the rules saw them


class Result(NamedTuple):
    text: str
    status: str = "success"
    data: Any = None
    code: ErrorCode | None = None
    files: tuple[File, ...] = ()


def deny(change: Change, index: int, denial: Denied) -> None:
    facts: dict[str, Any] = {"status": "denied", "gate": denial.gate, "code": denial.code.value}
    text = f"Not run ({denial.code}): {denial.text}"
    if change.run.calls[index].started is not None:
        text = f"Started earlier, which may have taken effect, and not run again ({denial.code}): {denial.text}"
    payload: dict[str, Any] = {"text": text}
    if denial.causes:
        facts["causes"], payload["arguments"] = as_json(denial.causes), denial.arguments
    _conclude(change, index, Kind.CALL_DENIED, facts, payload)


def give_result(change: Change, index: int, result: Result) -> None:
    facts = {"status": result.status} | ({"code": result.code.value} if result.code else {})
    payload = {"text": result.text} | ({} if result.data is None else {"data": result.data})
    change.keep_files(result.files)
    _conclude(change, index, Kind.CALL_FINISHED, facts, payload | in_payload(result.files))


def _conclude(change: Change, index: int, kind: Kind, facts: dict[str, Any], payload: dict[str, Any]) -> None:
    call = change.run.calls[index]
    # A name that the model made up is free text, which facts do not hold.
    tool = {} if facts.get("code") == ErrorCode.UNKNOWN_TOOL else {"tool": call.tool}
    change.record(kind, {"call": index} | tool | facts, {"call_id": call.id} | payload)
    if call.started is not None and call.tool in change.setup.after:
        change.run.owed += (f"after {call.tool}",)
    if call.lock is not None:
        change.effects.unlocks += (call.lock,)
    call.state, call.defaults, call.version = CallState.DONE, (), ""
    call.arguments = call.sealed = call.approval = call.started = call.lock = None
