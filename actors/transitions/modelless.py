"""Runs that are one call: how they end, and how they wait for a gateway's caller."""

from msgspec import structs

from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, complete, end
from interlock.schemas.asks import policy_of
from interlock.schemas.codec import encode
from interlock.schemas.errors import ErrorCode
from interlock.schemas.journal import Kind, Record
from interlock.schemas.requests import Settled
from interlock.schemas.run import Op, RunStatus
from interlock.schemas.steps import Step

_SHORT_DATA = 512
_UNAPPROVED_ASKS: dict[str, tuple[ErrorCode, str]] = {
    Settled.REJECTED: (ErrorCode.APPROVAL_DENIED, "a person rejected it"),
    Settled.EXPIRED: (ErrorCode.HUMAN_INPUT_TIMEOUT, "nobody decided in time"),
}


def conclude(change: Change, record: Record | None = None) -> None:
    """With the call's result, which is this change's unless it is given."""
    run = change.run
    record = record or next(
        each for each in reversed(change.records) if each.kind in (Kind.CALL_FINISHED, Kind.CALL_DENIED)
    )
    payload, code = record.payload or {}, ErrorCode(record.facts.get("code", ErrorCode.TOOL_ERROR))
    text, failed = payload["text"], record.facts["status"] == "error"
    if record.kind is Kind.CALL_DENIED or code in (ErrorCode.GUARDRAIL_TRIPPED, ErrorCode.TOOL_GAVE_UP):
        end(change, Ending(RunStatus.BLOCKED, code, text))
    elif run.caller is None and failed:
        end(change, Ending(RunStatus.FAILED, code, text))
    elif policy_of(run.agent) is not None and text in _UNAPPROVED_ASKS:
        end(change, Ending(RunStatus.BLOCKED, *_UNAPPROVED_ASKS[text], stop_reason=text))
    else:
        if "files" in payload or len(encode(payload.get("data"))) > _SHORT_DATA:
            note_details(change, record)
        elif run.caller is not None:
            run.caller = structs.replace(run.caller, data=payload.get("data"))
        run.output, run.stop_reason = text, code.value if failed else None
        complete(change)


def note_details(change: Change, record: Record) -> None:
    caller = change.run.caller
    if caller is not None and not caller.details_from:
        change.run.caller = structs.replace(caller, details_from=record.seq)


def caller_is_away(change: Change) -> bool:
    caller = change.run.caller
    return caller is not None and change.now > caller.until


def await_caller(change: Change, until: int) -> None:
    assert change.run.caller is not None
    change.run.caller = structs.replace(change.run.caller, timed=True)
    change.set_timer(Step(Op.LAPSE, change.run.id), until)
