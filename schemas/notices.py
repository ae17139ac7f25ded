"""What a channel is told. Each notice stands for one journal record."""

from enum import StrEnum

from msgspec import Struct

from interlock.schemas.errors import ErrorCode
from interlock.schemas.holds import Hold
from interlock.schemas.journal import Kind, Record
from interlock.schemas.requests import RequestState
from interlock.schemas.results import RunResult
from interlock.schemas.rules import Cause


class NoticeKind(StrEnum):
    """What a notice tells a channel."""

    REQUEST_OPENED = "request.opened"
    REQUEST_VOTED = "request.voted"
    REQUEST_REMINDED = "request.reminded"
    REQUEST_ESCALATED = "request.escalated"
    REQUEST_SETTLED = "request.settled"
    REQUEST_OVERRIDDEN = "request.overridden"
    CALL_DENIED = "call.denied"
    RUN_PROGRESS = "run.progress"
    RUN_HELD = "run.held"
    RUN_RELEASED = "run.released"
    RUN_ENDED = "run.ended"


_OF_RECORD = {
    Kind.REQUEST_OPENED: NoticeKind.REQUEST_OPENED,
    Kind.REQUEST_REMINDED: NoticeKind.REQUEST_REMINDED,
    Kind.REQUEST_ESCALATED: NoticeKind.REQUEST_ESCALATED,
    Kind.REQUEST_SETTLED: NoticeKind.REQUEST_SETTLED,
    Kind.BREAK_GLASS: NoticeKind.REQUEST_OVERRIDDEN,
    Kind.PROGRESS: NoticeKind.RUN_PROGRESS,
    Kind.RUN_HELD: NoticeKind.RUN_HELD,
    Kind.RUN_RELEASED: NoticeKind.RUN_RELEASED,
    Kind.RUN_ENDED: NoticeKind.RUN_ENDED,
}


def notice_kind(record: Record) -> NoticeKind | None:
    if record.kind is Kind.DECISION and "vote" in record.facts:
        return NoticeKind.REQUEST_VOTED
    if record.kind is Kind.CALL_DENIED and record.facts.get("code") == ErrorCode.RULE_DENIED:
        return NoticeKind.CALL_DENIED
    return _OF_RECORD.get(record.kind)


class Notice(Struct, frozen=True, kw_only=True):
    """`run` and `request` are as they stand now, which may be later than `at`. `id` is the same at each attempt."""

    id: str
    kind: NoticeKind
    at: float
    attempt: int
    run: RunResult
    request: RequestState | None = None
    text: str = ""
    tool: str | None = None  # with `call_id`, the call whose progress or denial `text` is
    call_id: str | None = None
    causes: tuple[Cause, ...] = ()  # the rules that denied it
    hold: Hold | None = None  # for `run.held`
    more: bool = False  # another notice is waiting behind this one, so an edit may be left to that
    taken_over: bool = False  # from a worker that died, and may have delivered it without storing its notes


class Outbox(Struct, omit_defaults=True):
    """How far one channel has got in one run's journal, and what it has noted on the way."""

    seq: int = 0
    failures: int = 0
    notes: dict[str, str] = {}
