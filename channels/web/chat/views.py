"""What an end user is shown. Each field is named here, so one that is added elsewhere stays hidden."""

from typing import Any

from msgspec import Struct

from interlock.schemas.decisions import Outcome, Receipt
from interlock.schemas.errors import ErrorCode
from interlock.schemas.events import DELTA, Event
from interlock.schemas.journal import Kind
from interlock.schemas.requests import PendingAction, Question, RequestKind
from interlock.schemas.results import RunSummary
from interlock.schemas.run import RunError, RunStatus

_OF_A_CALL = ("call_id", "tool", "status")
# The events that are shown, and the parts of their data.
_EVENTS: dict[str, tuple[str, ...]] = {
    DELTA: ("offset",),
    Kind.RUN_STARTED: (),
    Kind.INPUT: ("text", "files"),
    Kind.MODEL_REPLY: ("text",),
    Kind.CALL_STARTED: _OF_A_CALL,
    Kind.CALL_FINISHED: _OF_A_CALL,
    Kind.CALL_DENIED: _OF_A_CALL,
    Kind.REQUEST_OPENED: ("request",),
    Kind.REQUEST_SETTLED: ("request", "outcome"),
    Kind.GUARDRAIL: ("outcome",),
    Kind.HANDOFF: ("to",),
    Kind.RUN_HELD: ("until",),
    Kind.RUN_RELEASED: (),
    Kind.RUN_ENDED: ("status", "code"),
}
_ENDINGS = {
    RunStatus.BLOCKED: "the message or its answer was not allowed",
    RunStatus.STOPPED: "the run reached a limit",
    RunStatus.CANCELLED: "the run was cancelled",
}
_RECEIPTS = {
    Outcome.ACCEPTED: "the decision is accepted",
    Outcome.COUNTED: "the decision is counted, and the request is not settled yet",
    Outcome.QUEUED: "the decision is stored, and will be acted on",
    Outcome.ALREADY_DECIDED: "the request is already closed",
    Outcome.EXPIRED: "the request has expired",
    Outcome.FORBIDDEN: "somebody else must decide this request",
    Outcome.INVALID: "the request does not take this decision: check its arguments, note and digest",
}


class Waiting(Struct, frozen=True):
    """A request that somebody else must decide."""

    id: str
    yours: bool = False


class OwnRequest(Struct, frozen=True, kw_only=True):
    """A request that the token's person may decide."""

    id: str
    yours: bool = True
    kind: RequestKind
    call_id: str | None
    tool_name: str | None
    arguments: dict[str, Any]
    prompt: str
    preview: str | None
    question: Question | None
    digest: str
    expires_at: float | None
    allow_edit: bool
    allow_always: bool
    require_note: bool

    @classmethod
    def of(cls, action: PendingAction) -> "OwnRequest":
        fields = {name: getattr(action, name) for name in cls.__struct_fields__ if name != "yours"}
        # A question is whole without the arguments of the call that asks it, which no guardrail has seen.
        fields["arguments"] = {} if action.question else action.arguments
        return cls(**fields)


ShownRequest = OwnRequest | Waiting


class Waits(Struct, frozen=True):
    pendings: list[ShownRequest]


class OwnRun(Struct, frozen=True, kw_only=True):
    """A list leaves `final_output` and `interrupt` empty."""

    run_id: str
    agent: str
    session: str | None
    status: RunStatus
    error: RunError | None
    created_at: float
    updated_at: float
    held: bool  # by its tenant's quota
    final_output: Any = None
    interrupt: Waits | None = None

    @classmethod
    def of(cls, run: RunSummary, **more: Any) -> "OwnRun":
        error = run.error and RunError(run.error.code, _ending(run.status, run.error.code))
        fields = {name: getattr(run, name) for name in ("run_id", "agent", "status", "created_at", "updated_at")}
        return cls(session=run.scope.session, error=error, held=run.hold is not None, **fields, **more)


class OwnEvent(Struct, frozen=True):
    id: int
    run_id: str
    kind: str
    at: float
    text: str
    data: dict[str, Any]
    request: ShownRequest | None

    @classmethod
    def of(cls, event: Event, run_id: str, request: ShownRequest | None) -> "OwnEvent | None":
        withdraws_text = event.data.get("stage") == "output" and event.data.get("outcome") != "rewrote"
        if event.kind not in _EVENTS or (event.kind == Kind.GUARDRAIL and not withdraws_text):
            return None
        data = {name: event.data[name] for name in _EVENTS[event.kind] if name in event.data}
        text = event.text if event.kind == DELTA else data.get("text", "")
        return cls(event.id, run_id, event.kind, event.at, text, data, request)


def plain_receipt(outcome: Outcome, *, problem: str = "", successor: str | None = None) -> Receipt:
    """A worker's own words name approvers, rules and settings."""
    return Receipt(outcome, problem or _RECEIPTS[outcome], successor=successor)


def _ending(status: RunStatus, code: ErrorCode) -> str:
    return "nobody decided in time" if code is ErrorCode.HUMAN_INPUT_TIMEOUT else _ENDINGS.get(status, "the run failed")
