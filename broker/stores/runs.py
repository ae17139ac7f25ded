"""Typed calls to the scripts that store and read runs."""

from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from interlock.broker.stores.idempotency import conflict
from interlock.broker.transport.replicas import Proof, Replicas
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import ids
from interlock.schemas.codec import dumps
from interlock.schemas.commit import Commit, NewRun
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.events import Delta
from interlock.schemas.journal import Kind, Record, decode_record
from interlock.schemas.request_history import RequestHistory
from interlock.schemas.requests import PendingAction
from interlock.schemas.run import Run, decode_run

PAGE = 200


class Head(NamedTuple):
    version: int
    run: Run
    held: bytes = b""


class Committed(NamedTuple):
    """`detail` is the next step's entry if this worker keeps it, or why a start was refused. A conflict has `head`."""

    outcome: Literal["ok", "conflict", "lost", "gone", "refused"]
    detail: str = ""
    head: Head | None = None
    version: int = 0


class Queued(NamedTuple):
    """`detail` is a sent ballot's receipt, empty until it is decided, or the digest with which a ballot conflicts.

    `state` is the run's, as the ballot found it, unless Redis is on its own.
    """

    outcome: Literal["sent", "conflict", "unknown"]
    detail: bytes = b""
    state: bytes = b""


def given(**fields: object) -> dict[str, object]:
    """A script's input without its Nones, which Lua would read as true."""
    return {name: value for name, value in fields.items() if value is not None}


class RunStore:
    def __init__(self, runner: ScriptRunner) -> None:
        self._runner = runner
        self.replicas = Replicas(runner)

    async def submit(self, new: NewRun, *, digest: str | None = None) -> str:
        """Returns once a failover would keep the run. `digest` stands for all that its idempotency key covers."""
        return await self.replicas.secure(ids.partition_of(new.run), "the run", lambda: self._submit(new, digest))

    async def _submit(self, new: NewRun, digest: str | None) -> tuple[str, Proof | None]:
        outcome, *rest = await self._runner.call("submit", ids.partition_of(new.run), given(new=new, digest=digest))
        if outcome == b"conflict":
            raise conflict("agent, input, scope, metadata, limit or requester")
        detail = rest[0].decode()
        if outcome == b"full":
            message = f"tenant {new.tenant!r} has {detail} runs queued, which is its max_queued; try later"
            raise StateError(message, code=ErrorCode.BACKLOG_FULL)
        if outcome == b"busy":
            raise StateError(f"the session is busy with {detail}", code=ErrorCode.SESSION_BUSY)
        return detail, {"sent": new.run} if rest[1] else None

    async def commit(self, partition: int, commit: Commit) -> Committed:
        outcome, *rest = await self._runner.call("commit", partition, commit)
        if outcome == b"ok":
            return Committed("ok", rest[1].decode(), version=int(rest[0]))
        if len(rest) == 1:
            return Committed(outcome.decode(), rest[0].decode())
        return Committed(outcome.decode(), head=Head(int(rest[0]), decode_run(rest[1]), rest[2]) if rest else None)

    async def load(self, run_id: str, *, tenant: str | None = None, watcher: str | None = None) -> Head | None:
        found = await self._runner.call(
            "load", ids.partition_of(run_id), given(run=run_id, tenant=tenant, watcher=watcher)
        )
        return Head(int(found[0]), decode_run(found[1])) if found else None

    async def journal(self, run_id: str, *, after: int = 0, first_page: int = 16) -> AsyncIterator[Record]:
        count = first_page
        while True:
            input = {"run": run_id, "after": after, "count": count}
            page = await self._runner.call("read_journal", ids.partition_of(run_id), input)
            for stored in page:
                yield decode_record(stored)
            if len(page) < count:
                return
            after, count = after + count, min(count * 2, PAGE)

    async def request_history(self, request_id: str) -> RequestHistory | None:
        run_id, seq = ids.locate_request(request_id)
        history = None
        async for record in self.journal(run_id, after=max(seq - 1, 0)):
            if history is not None:
                history.add(record)
                if history.settlement is not None:
                    break
            elif record.kind is Kind.REQUEST_OPENED and record.seq == seq:
                history = RequestHistory(record)
            else:
                break
        return history

    async def queue_decision(
        self, *, run_id: str, ballot: str, body: str, keep: int, tenant: str | None, digest: str | None
    ) -> Queued:
        input = given(run=run_id, ballot=ballot, body=body, keep=keep, tenant=tenant, digest=digest)
        outcome, *rest = await self._runner.call("decide", ids.partition_of(run_id), input)
        return Queued(outcome.decode(), *rest)

    async def publish_delta(self, run_id: str, delta: Delta) -> bytes:
        """Returns a value that changes when the run's followers do, and is empty while it has none."""
        input = {"run": run_id, "delta": dumps(delta)}
        return bytes(await self._runner.call("publish_delta", ids.partition_of(run_id), input))

    async def tallies(self, partition: int, *, tenant: str | None) -> dict[str, str]:
        flat = [each.decode() for each in await self._runner.call("read_tallies", partition, given(tenant=tenant))]
        return dict(zip(flat[::2], flat[1::2], strict=True))

    async def newest_first(self, partition: int, *, tenant: str | None) -> AsyncIterator[Run]:
        before = None
        while True:
            page = await self._runner.call("list_runs", partition, given(tenant=tenant, before=before, count=PAGE))
            for stored in page:
                run = decode_run(stored)
                before = run.id
                yield run
            if len(page) < PAGE:
                return

    async def pending(
        self, partition: int, *, tenant: str | None, after: str | None = None, limit: int | None = None
    ) -> AsyncIterator[PendingAction]:
        count = min(limit or PAGE, PAGE)
        while True:
            page = await self._runner.call("list_pending", partition, given(tenant=tenant, after=after, count=count))
            actions: dict[str, PendingAction] = {}
            for listing, stored in page:
                if stored:
                    run = decode_run(stored)
                    actions |= {each.id: run.show(each) for each in run.requests}
                after = listing.decode()
                yield actions[after.partition(" ")[2]]
            if len(page) < count:
                return
