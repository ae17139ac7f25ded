"""Making a call through a gateway, and staying with it. The gateway's doors all come through here."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import structs

from interlock.broker.stores.connection import Connection, Facet
from interlock.broker.stores.directory import AgentCard
from interlock.broker.stores.runs import Misplaced
from interlock.broker.transport.replicas import Proof
from interlock.client.attending import Attendance
from interlock.client.new_runs import checked_metadata, current_trace
from interlock.client.waiting import has_ended, wait_until
from interlock.schemas import ids
from interlock.schemas.calls import PRESENCE_MS, Caller, CallResult, CallStatus, Offer, Outcome, OutsideCall, Runner
from interlock.schemas.codec import dumps, encode, fingerprint
from interlock.schemas.commit import NewRun
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import ConfigurationError, ErrorCode, StateError
from interlock.schemas.exact import exactly
from interlock.schemas.limits import MAX_ARGUMENTS_BYTES, MAX_OUTCOME_BYTES, check_nesting, check_size
from interlock.schemas.run import FORMAT, Op, Run
from interlock.schemas.scope import Scope, check_name, check_outside_tool_name
from interlock.schemas.steps import Send, Step, addressed, cancellation_of
from interlock.schemas.text import storable

_LONGEST_PLACE = 1000
_WITHDRAW_TIMEOUT = 2.0
# A door says `delivered` after it has written the result, so the caller's next call may get here first.
_DELIVERY_GRACE = 0.25


class AsyncCalls(Facet):
    """`scope` has the tenant and the person of the caller's token. Nobody else reaches that person's calls here."""

    async def make(
        self,
        gateway: str,
        call: OutsideCall,
        *,
        scope: Scope,
        hold: float,
        on_progress: Callable[[str], Awaitable[object]] | None = None,
    ) -> CallResult:
        """Makes the call or joins the identical one, and waits up to `hold` seconds. Raises `ValueError` for bad input.

        An approved call starts only while someone is in here. Say `delivered` once the result has been sent on.
        """
        connection, call = self._connection(), _checked(call)
        deadline, card = connection.loop.time() + hold, await self._card_of(gateway)
        may_be_spent = call.key is None
        while True:
            partition, shards = await self._place(scope)
            await connection.listener.ready(partition)
            new = _new_run(connection, partition, gateway, call, scope, card)
            with connection.listener.mailbox(new.run) as mailbox:
                try:
                    run_id = await connection.runs.submit(new, shards=shards)
                except Misplaced:
                    connection.directory.forget(scope.tenant)
                    continue
                if run_id != new.run and may_be_spent and (head := await connection.load(run_id)) and head.run.ended:
                    may_be_spent = False
                    await asyncio.sleep(_DELIVERY_GRACE)
                    continue
                attendance = Attendance(connection, run_id, call, hold, deadline, on_progress)
                result = await (attendance.result(mailbox) if run_id == new.run else attendance.join())
            if result is not None:
                return result
            await connection.calls.release(run_id)

    async def delivered(self, call: OutsideCall, result: CallResult) -> None:
        """The caller has the result, so an identical call is a new one."""
        is_over = result.status is not CallStatus.PENDING and (result.status, call.runner) != _UNDER_WAY
        if is_over and call.key is None:
            await self._connection().calls.release(result.run_id, unless_hung_up=fingerprint(call.ticket))

    async def hang_up(self, ticket: str, *, scope: Scope) -> None:
        """The caller has stopped listening, though its connection, perhaps to another process, is still open."""
        connection = self._connection()
        await connection.calls.hang_up((await self._place(scope))[0], fingerprint(ticket))

    async def keep_alive(self, gateway: str, run_id: str, ticket: str, *, scope: Scope) -> None:
        """The caller is still running the call. After `CALLERS_LEASE_MS` without this, it is in doubt."""
        connection, run = self._connection(), await self._own(gateway, run_id, scope)
        partition = ids.partition_of(run.id)
        step = Step(Op.PROCEED, run.id, at=connection.runner.now(partition), note=fingerprint(ticket))
        await connection.lanes.send(partition, addressed(step, run))

    async def report(self, gateway: str, run_id: str, outcome: Outcome, *, scope: Scope) -> None:
        """Stores what came of a call that the caller ran."""
        run = await self._own(gateway, run_id, scope)
        check_nesting("the outcome", outcome.data)
        ticket, text, data = fingerprint(outcome.ticket), storable(outcome.text), exactly(outcome.data)
        outcome = structs.replace(outcome, ticket=ticket, text=text, data=data)
        check_size("the outcome", len(encode(outcome)), MAX_OUTCOME_BYTES)
        if run.caller is None or run.caller.runner is not Runner.CALLER or run.caller.ticket != ticket:
            raise StateError("this call was not handed to this ticket")
        await self._send(run, addressed(Step(Op.REPORT, run.id, outcome=outcome), run))
        if not (run.caller.keyed or outcome.unknown):
            await self._connection().calls.release(run.id)

    async def withdraw(self, gateway: str, run_id: str, *, scope: Scope) -> bool:
        """Closes the caller's request. False if the call has started, since only its outcome or a person ends that."""
        connection, run = self._connection(), await self._own(gateway, run_id, scope)
        if run.usage.tool_calls:
            return False
        if not run.ended:
            by = Voter(scope.user, "http", "member") if scope.user else None
            await self._send(run, cancellation_of(run.id, run.agent, by=by, note="the caller withdrew it"))
            with suppress(TimeoutError):
                await wait_until(connection, run.id, has_ended, _WITHDRAW_TIMEOUT)
            if (await connection.find(run.id)).run.usage.tool_calls:  # no call starts behind a queued cancellation
                return False
            await connection.calls.release(run.id)
        return True

    async def offers(self, gateway: str) -> list[Offer] | None:
        """The gateway's tools. None until a worker has published them."""
        await self._card_of(gateway)
        return await self._connection().calls.offers(gateway)

    async def _place(self, scope: Scope) -> tuple[int, int | None]:
        """Identical calls and a thread's have to meet, so those with no session stay in the first partition."""
        directory = self._connection().directory
        if scope.session is None:
            return await directory.home(scope.tenant), None
        return await directory.place(scope.tenant, scope.key())

    async def _card_of(self, gateway: str) -> AgentCard:
        connection = self._connection()
        with suppress(StateError):
            if connection.reaches(gateway) and (card := await connection.directory.card(gateway)).lapse:
                return card
        published = await connection.directory.read()
        known = [name for name in published.served if published.cards[name].lapse and connection.reaches(name)]
        fix = f"use one of: {', '.join(known)}" if known else "start a worker for an App that has it in gateways=[...]"
        raise StateError(
            f"there is no gateway named {gateway!r:.80} for this token; {fix}", code=ErrorCode.UNKNOWN_GATEWAY
        )

    async def _own(self, gateway: str, run_id: str, scope: Scope) -> Run:
        run = (await self._connection().find(run_id)).run
        if run.caller is None or (run.agent, run.scope) != (gateway, scope):
            raise StateError("there is no such call", code=ErrorCode.UNKNOWN_RUN)
        return run

    async def _send(self, run: Run, send: Send) -> None:
        connection, partition = self._connection(), ids.partition_of(run.id)

        async def write() -> tuple[None, Proof]:
            return None, {"sent": await connection.lanes.send(partition, send)}

        await connection.replicas.secure(partition, "the message", write)


_UNDER_WAY = CallStatus.ALLOWED, Runner.CALLER


def _checked(call: OutsideCall) -> OutsideCall:
    check_outside_tool_name(call.tool)
    check_name("ticket", call.ticket)
    if call.key is not None:
        check_name("key", call.key)
    if len(call.place) > _LONGEST_PLACE:
        raise ValueError(f"place has {len(call.place):,} characters; the limit is {_LONGEST_PLACE:,}")
    check_nesting("the arguments", call.arguments)
    arguments = exactly(call.arguments)
    check_size("the arguments", len(encode(arguments)), MAX_ARGUMENTS_BYTES)
    place, thread, metadata = storable(call.place), storable(call.thread), checked_metadata(call.metadata)
    return structs.replace(call, arguments=arguments, place=place, thread=thread, metadata=metadata)


def _new_run(
    connection: Connection, partition: int, gateway: str, call: OutsideCall, scope: Scope, card: AgentCard
) -> NewRun:
    now, whose = connection.runner.now(partition), (scope, gateway)
    caller = Caller(
        tool=call.tool,
        ticket=fingerprint(call.ticket),
        until=now + PRESENCE_MS,
        life=round((card.lapse or 0) * 1000),
        runner=call.runner,
        keyed=call.key is not None,
        place=call.place,
        thread=fingerprint(*whose, call.thread),
    )
    run = Run(
        format=FORMAT,
        id=ids.new_run_id(partition),
        agent=gateway,
        scope=scope,
        created_at=now,
        metadata=call.metadata or {},
        trace=current_trace(),
        caller=caller,
    )
    vault, has_secret = connection.vault, call.runner is Runner.GATEWAY and call.tool in card.secret_tools
    if has_secret and not vault.keyed:
        raise ConfigurationError(
            f"{call.tool} takes a secret, so `interlock serve` needs the workers' INTERLOCK_SECRET_KEY"
        )
    arguments = vault.digest(call.arguments) if has_secret else call.arguments
    what = call.runner, call.tool, arguments, call.place, call.metadata
    # A model may give two calls one id, so a key stands for a call only together with all the rest.
    idempotency = fingerprint("call", *whose, *what, call.key)
    held = dumps({"id": "call", "name": call.tool, "arguments": call.arguments})
    held = vault.seal(held) if has_secret else held
    return NewRun.of(run, held, watcher=connection.listener.name, idempotency=idempotency, op=Op.RUN_TOOLS)
