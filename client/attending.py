"""One caller's wait for one gateway call, and what it is told at the end."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import structs

from interlock.broker.stores.connection import Connection
from interlock.broker.transport.listener import Mailbox
from interlock.client.waiting import POLL, heard_in
from interlock.schemas import ids
from interlock.schemas.calls import CallResult, CallStatus, OutsideCall, Runner
from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import ErrorCode, RedisUnavailableError
from interlock.schemas.journal import Kind
from interlock.schemas.parts import Head
from interlock.schemas.requests import RequestKind
from interlock.schemas.run import CallState, Op, Run, RunStatus
from interlock.schemas.steps import Step, addressed
from interlock.schemas.transcript import files_of

# Most calls are over by then, and are spared the reads that following their progress takes.
_QUICK = 0.1


class Attendance:
    def __init__(
        self,
        connection: Connection,
        run_id: str,
        call: OutsideCall,
        hold: float,
        deadline: float,
        on_progress: Callable[[str], Awaitable[object]] | None,
    ) -> None:
        self._connection = connection
        self._run_id = run_id
        self._partition = ids.partition_of(run_id)
        self._call = call
        self._ticket = fingerprint(call.ticket)
        self._hold, self._deadline = hold, deadline
        self._on_progress = on_progress
        self._watcher = "+" * bool(on_progress) + connection.listener.name
        self._told_up_to = 0

    async def join(self) -> CallResult | None:
        """None if that call is spent, and this one is to be a new call."""
        with self._connection.listener.mailbox(self._run_id) as mailbox:
            head = await self._connection.load(self._run_id, watcher=self._watcher)
            if head is None or self._has_lapsed(head.run):
                return None
            self._told_up_to = head.run.seq
            return await self.result(mailbox, head)

    async def result(self, mailbox: Mailbox, head: Head | None = None) -> CallResult | None:
        connection, hung_up = self._connection, False
        while not (head and self._is_settled(head.run)):
            left = self._deadline - connection.loop.time()
            if head and (left <= 0 or hung_up):
                return self._pending(head.run)
            try:
                hung_up = head is not None and await self._attend(head.run)
                heard = heard_in(await mailbox.take(0 if hung_up else min(left, POLL if head else _QUICK)))
                if heard is None or (head is None and not heard.run.ended):
                    head = await connection.find(self._run_id, watcher=self._watcher)
                elif head is None or heard.version > head.version:
                    head = heard
            except RedisUnavailableError:
                if left <= 0:
                    raise
        if self._on_progress and self._told_up_to:
            await self._tell_progress(head.run)
        return await self._settled(head.run)

    def _has_lapsed(self, run: Run) -> bool:
        caller = run.caller
        assert caller is not None
        is_old = self._connection.runner.now(self._partition) > run.updated_at + caller.life
        # A read is made again and not answered from the past, unless it is too slow ever to be answered in one go.
        is_stale = caller.repeatable and not self._holds(run) and run.updated_at - run.created_at < self._hold * 1000
        is_gone = run.error is not None and run.error.code is ErrorCode.CALLER_GONE
        return run.ended and (is_gone or (not caller.keyed and (is_old or is_stale)))

    def _is_settled(self, run: Run) -> bool:
        return run.ended or (run.awaits_caller and run.calls[0].state is CallState.RUNNING and self._holds(run))

    def _holds(self, run: Run) -> bool:
        return run.caller is not None and run.caller.ticket == self._ticket

    async def _attend(self, run: Run) -> bool:
        """Says that the caller is here, if the call waits for just that. True if the caller has hung up."""
        connection = self._connection
        if self._on_progress:
            await self._tell_progress(run)
        if not (run.awaits_caller and run.calls[0].state is CallState.READY):
            return False
        if await connection.calls.has_hung_up(self._partition, self._ticket):
            return True
        step = Step(Op.PROCEED, run.id, at=connection.runner.now(self._partition), note=self._ticket)
        await connection.lanes.send(self._partition, addressed(step, run))
        return False

    async def _tell_progress(self, run: Run) -> None:
        assert self._on_progress is not None
        if run.seq > self._told_up_to:
            async for record in self._connection.runs.journal(run.id, after=self._told_up_to):
                self._told_up_to = record.seq
                if record.kind is Kind.PROGRESS and record.payload:
                    await self._on_progress(record.payload["text"])
                elif record.kind is Kind.REQUEST_OPENED:
                    await self._on_progress(f"Waiting for a person ({record.facts['request']}).")

    def _pending(self, run: Run) -> CallResult:
        request = next(iter(run.requests), None)
        if request is None:
            state = "It is still running" if run.usage.tool_calls else "It has not run, and waits for its turn"
        elif request.kind is RequestKind.IN_DOUBT:
            state = (
                f"It was interrupted and may or may not have taken effect, so a person must settle it ({request.id})"
            )
        elif request.kind is RequestKind.QUESTION:
            state = f"It waits for a person's answer ({request.id})"
        else:
            state = f"It has not run, and waits for a person's approval ({request.id})"
        text = f"Pending. {state}. Make the same call again to go on waiting; it will not run twice."
        return CallResult(
            run_id=run.id, status=CallStatus.PENDING, text=text, request_id=request.id if request else None
        )

    async def _settled(self, run: Run) -> CallResult | None:
        assert run.caller is not None
        if run.error is not None:
            text = run.error.message if run.status is RunStatus.BLOCKED else _ended_early(run)
            return CallResult(run_id=run.id, status=CallStatus.BLOCKED, text=text, code=run.error.code, failed=True)
        if run.ended and run.caller.runner is not Runner.HOST:
            result = CallResult(
                run_id=run.id, status=CallStatus.DONE, text=run.output or "", failed=run.stop_reason != "completed"
            )
        elif not self._holds(run):
            return None
        elif await self._start_is_safe(run):
            result = CallResult(run_id=run.id, status=CallStatus.ALLOWED)
        else:
            return CallResult(run_id=run.id, status=CallStatus.PENDING, text="Pending. It has not run. Call again.")
        if run.bare_until:
            text = "The call has run, but its result is no longer kept."
            return structs.replace(result, status=CallStatus.BLOCKED, text=text, code=ErrorCode.INVALID_STATE)
        return await self._with_details(
            run, structs.replace(result, arguments=self._call.arguments, data=run.caller.data)
        )

    async def _start_is_safe(self, run: Run) -> bool:
        """A failover must not take back a start that the caller has acted on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL):
                replicated, safe = await self._connection.runs.safe_head(run.id)
            return not replicated or (
                safe is not None and self._is_settled(safe) and self._holds(safe) and not safe.error
            )
        return False

    async def _with_details(self, run: Run, result: CallResult) -> CallResult:
        assert run.caller is not None
        if not run.caller.details_from:
            return result
        connection = self._connection
        async for record in connection.runs.journal(run.id, after=run.caller.details_from - 1):
            payload = record.payload or {}
            if record.kind is Kind.CALL_STARTED:
                result = structs.replace(result, approved="approved_by" in record.facts)
                if record.facts.get("edited"):
                    result = structs.replace(result, arguments=payload["arguments"], edited=True)
            elif record.kind is Kind.CALL_FINISHED:
                files = []
                for file in files_of(payload):
                    data = await connection.files.read(self._partition, run.scope.tenant, file.digest, [run.id])
                    files.append(structs.replace(file, data=data))
                result = structs.replace(result, data=payload.get("data"), files=tuple(files))
        return result


def _ended_early(run: Run) -> str:
    assert run.error is not None
    fate = "It had started, and may have taken effect" if run.usage.tool_calls else "Not run"
    return f"{fate} ({run.error.code}): {run.error.message}."
