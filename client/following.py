"""Following a run's journal and its model's text as they are written."""

import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing

import msgspec

from interlock.broker.stores.connection import Connection
from interlock.client.waiting import POLL, heard_in, rests
from interlock.schemas import ids
from interlock.schemas.damage import reading
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.events import DELTA, Delta, Event
from interlock.schemas.journal import REMOVED, Kind, Record
from interlock.schemas.parts import Head
from interlock.schemas.request_history import opened_request
from interlock.schemas.run import Run, RunStatus

_decode_records = msgspec.json.Decoder(list[Record]).decode
_decode_delta = msgspec.json.Decoder(Delta).decode


async def follow(
    connection: Connection,
    run_id: str,
    after: int,
    start: Callable[[str], Awaitable[object]] | None = None,
    *,
    to_rest: bool = False,
) -> AsyncGenerator[Event, None]:
    """Ends with the run. `start(watcher)` submits it once the subscription is in place, so that no delta is missed.

    If that gives an earlier run's id, that one is followed. With `to_rest`, it also ends when the run needs a person.
    """
    topic, watcher = ids.parse_run_id(run_id) or "", f"+{connection.listener.name}"
    await connection.listener.ready(ids.partition_of(topic) if topic else 0)
    with connection.listener.mailbox(topic, f"{topic}:delta") as mailbox:
        if start is not None and (earlier := await start(watcher)) not in (None, run_id):
            async with aclosing(follow(connection, str(earlier), after, to_rest=to_rest)) as events:
                async for event in events:
                    yield event
            return
        # A run that this client has just started tells it of each commit, so there is no need to look before that.
        is_new = start is not None and connection.listener.hears(ids.partition_of(topic))
        head = None if is_new else await connection.find(run_id, watcher=watcher)
        follower, notices = _Follower(connection, after), await mailbox.take(POLL if is_new else 0)
        stale = is_new and not notices
        while True:
            try:
                heard, look = follower.take_in(notices)
                has_failed = heard is not None and heard.run.status is RunStatus.FAILED  # and may have been retried
                if stale or look or has_failed or (head is None and heard is None):
                    head = await connection.find(run_id, watcher=watcher)
                    # A reply's text is published before its record, so look again now that the head has been read.
                    heard, look = follower.take_in(await mailbox.take(0))
                head = heard if head is None or (heard and heard.version > head.version) else head
                assert head is not None
                async for event in follower.catch_up(head.run):
                    yield event
                if head.run.ended or (to_rest and rests(await connection.lineage(head.run))):
                    return
                notices = [] if look else await mailbox.take(POLL)
                stale = not notices
            except RedisUnavailableError:
                notices, stale = [], True


class _Follower:
    def __init__(self, connection: Connection, after: int) -> None:
        self._connection = connection
        self._seq = after
        self._text = ("", 0)
        self._deltas: deque[Delta] = deque()
        self._published: dict[int, Record] = {}
        self._from_children: set[str] = set()

    def take_in(self, notices: list[bytes]) -> tuple[Head | None, bool]:
        """The newest head among them, and whether Redis has to be asked for it."""
        heads = []
        for notice in notices:
            if notice.startswith(b"{"):
                self._deltas.append(_decode_delta(notice))
            elif notice.startswith(b"["):
                self._published |= {record.seq: record for record in _decode_records(notice)}
            else:
                heads.append(notice)
        heard = heard_in(heads) if heads else None
        return heard, bool(heads) and heard is None

    async def catch_up(self, run: Run) -> AsyncIterator[Event]:
        deltas = self._deltas
        newest = max(run.seq, deltas[-1].seq) if deltas else run.seq
        if newest > self._seq:
            async for record in self._records(run, newest):
                while deltas and deltas[0].seq < record.seq:
                    for event in self._new_text(run, deltas.popleft()):
                        yield event
                if record.seq > newest:
                    break
                self._seq = record.seq
                if not (record.kind is Kind.RUN_ENDED and run.went_on_after(record.seq)):
                    yield _event(run, record)
        while deltas:
            for event in self._new_text(run, deltas.popleft()):
                yield event
        for child in (await self._connection.lineage(run))[1:] if run.child else ():
            for request in (request for request in child.requests if request.id not in self._from_children):
                self._from_children.add(request.id)
                action, data = child.show(request), {"request": request.id, "request_kind": request.kind.value}
                yield Event(
                    self._seq, child.id, Kind.REQUEST_OPENED.value, action.opened_at, action.prompt, data, action
                )

    async def _records(self, run: Run, newest: int) -> AsyncIterator[Record]:
        published, self._published = self._published, {}
        while self._seq + 1 in published and self._seq < newest:
            yield published[self._seq + 1]
        if self._seq < newest:
            async for record in self._connection.runs.journal(run.id, after=self._seq):
                yield record

    def _new_text(self, run: Run, delta: Delta) -> list[Event]:
        have = self._text[1] if self._text[0] == delta.attempt else 0
        if delta.seq < self._seq or not delta.offset <= have < delta.offset + len(delta.text):
            return []
        self._text = delta.attempt, delta.offset + len(delta.text)
        return [Event(self._seq, run.id, DELTA, time.time(), delta.text[have - delta.offset :], {"offset": have})]


def _event(run: Run, record: Record) -> Event:
    data = (record.payload or {}) | record.facts
    with reading(run.id, record.seq):
        request = run.show(opened_request(record)) if record.kind is Kind.REQUEST_OPENED else None
    text = request.prompt if request else data.get("text") or data.get("message") or REMOVED * record.text_removed
    return Event(record.seq, run.id, record.kind.value, record.at / 1000, text, data, request)
