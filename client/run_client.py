"""The heart of the client: submitting a run, following it, and deciding its requests."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Protocol, Self

from msgspec import structs

from interlock.broker.stores import ballots
from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import Misplaced
from interlock.broker.transport.replicas import Proof
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.client import retries
from interlock.client.accounts import AsyncAccounts
from interlock.client.calls import AsyncCalls
from interlock.client.dead_letters import AsyncDeadLetters
from interlock.client.following import follow
from interlock.client.grants import AsyncGrants
from interlock.client.new_runs import checked_metadata, current_trace
from interlock.client.sessions import AsyncSessions
from interlock.client.tenants import AsyncTenants
from interlock.client.tokens import AsyncTokens
from interlock.client.waiting import has_ended, rests, wait_until
from interlock.schemas import ids
from interlock.schemas.address import Address
from interlock.schemas.asks import policy_of
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.commit import NewRun
from interlock.schemas.decisions import Approve, Ballot, Decision, Receipt, Voter, as_decision
from interlock.schemas.errors import ErrorCode, InterlockError, StateError
from interlock.schemas.events import Event
from interlock.schemas.files import File, checked_files, references
from interlock.schemas.idempotency import body_digest
from interlock.schemas.journal import Record
from interlock.schemas.limits import MAX_DECIDED_AT_ONCE, MAX_INPUT_BYTES, check_size
from interlock.schemas.messages import Message
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.results import RunResult
from interlock.schemas.run import FORMAT, NO_LIMITS, Limits, Op, Run
from interlock.schemas.scope import Scope, check_agent_name, check_name, checked_person
from interlock.schemas.steps import ANY_AGENT, Stage, cancellation_of
from interlock.schemas.text import storable

RECEIPT_TIMEOUT = 10.0

Submit = Callable[[NewRun], Awaitable[str]]


class HasLimits(Protocol):
    """A `RunPolicy`."""

    def portable_limits(self) -> Limits: ...


class RunClient:
    """The calls about one run or one request. The rest of `AsyncClient` is built on them."""

    def __init__(
        self,
        redis_url: str | None = None,
        *,
        namespace: str = "interlock",
        tenant: str | None = None,
        channel: str = "client",
    ) -> None:
        if tenant is not None:
            check_name("tenant", tenant)
        self.address = Address(redis_url, namespace)
        self.tenant = tenant
        self.channel = channel
        self.sessions = AsyncSessions(lambda: self.connection)
        self.tokens = AsyncTokens(lambda: self.connection)
        self.accounts = AsyncAccounts(lambda: self.connection)
        self.tenants = AsyncTenants(lambda: self.connection)
        self.grants = AsyncGrants(lambda: self.connection, channel)
        self.calls = AsyncCalls(lambda: self.connection)
        self.dead_letters = AsyncDeadLetters(lambda: self.connection)
        self._connection: Connection | None = None
        self._lender: RunClient | None = None
        self._view: Connection | None = None
        self._only: frozenset[str] | None = None

    @property
    def connection(self) -> Connection:
        """Made on first use in each event loop, since sockets belong to one."""
        if self._lender is not None and self.tenant is not None:
            lent = self._lender.connection
            if self._view is None or self._view.runner is not lent.runner:
                self._view = lent.confined_to(self.tenant, self._only)
            return self._view
        if self._connection is None or self._connection.loop is not asyncio.get_running_loop():
            self._connection = Connection(ScriptRunner(self.address), self.tenant)
        return self._connection

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None and connection.loop is asyncio.get_running_loop():
            await connection.close()

    async def submit(
        self,
        agent: str,
        input: str,
        *,
        files: Sequence[File] = (),
        scope: Scope | None = None,
        idempotency_key: str | None = None,
        metadata: dict[str, Any] | None = None,
        run_policy: HasLimits | None = None,
        by: str | None = None,
    ) -> str:
        """Stores a run and returns its id. `by` started it, and so counts as its user when requests are decided.

        A key that the tenant has used before returns that earlier run's id, or raises if anything else differs.
        """
        while True:
            new, store = await self._new_run(agent, input, files, scope, by, idempotency_key, metadata, run_policy)
            if idempotency_key is None:  # with a key, it may be another run that is watched by nobody
                self.connection.listener.expect(new.run.encode())
            with suppress(Misplaced):
                return await store(new)

    async def get(self, run_id: str) -> RunResult:
        """Where the run stands now."""
        connection = self.connection
        return RunResult.of(*await connection.lineage((await connection.find(run_id)).run))

    async def wait(self, run_id: str, *, timeout: float | None = None) -> RunResult:
        """Returns when the run ends or needs a person. Raises `TimeoutError` after `timeout` seconds."""
        return RunResult.of(*await wait_until(self.connection, run_id, rests, timeout))

    def events(self, run_id: str, *, after: int | None = None) -> AsyncGenerator[Event, None]:
        """The run's journal from its start, or `after` an event's id, and its model's text; until the run ends."""
        if after is not None and (type(after) is not int or after < 0):
            raise ValueError(f"after must be an event's id, not {after!r}")
        return self._follow(run_id, after or 0, None)

    async def stream(
        self, agent: str, input: str, *, files: Sequence[File] = (), scope: Scope | None = None, by: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """Submits a run and follows it. Unlike `events` after `submit`, this cannot miss the model's first words."""
        while True:
            new, store = await self._new_run(agent, input, files, scope, by)
            with suppress(Misplaced):
                async with aclosing(self._follow(new.run, 0, partial(start_watched, new, store))) as events:
                    async for event in events:
                        yield event
                return

    async def decide(
        self,
        request_id: str,
        decision: bool | Decision,
        *,
        by: str | Voter,
        digest: str | None = None,
        timeout: float = RECEIPT_TIMEOUT,
        idempotency_key: str | None = None,
    ) -> Receipt:
        """Queues a decision and returns its receipt. With `digest` it counts only for a request with that digest.

        Sent again with the same `idempotency_key` within ten minutes, it is one decision with one receipt.
        Another decision under that key raises `StateError`.
        """
        voter = self._voter(by)
        ballot_id = ballots.id_for(request_id, voter, idempotency_key)
        ballot = Ballot.of(ballot_id, request_id, as_decision(decision), voter, digest)
        return await ballots.cast(self.connection, ballot, timeout=timeout, idempotency_key=idempotency_key)

    async def decide_many(
        self,
        request_ids: Iterable[str | PendingAction] | Mapping[str, str],
        decision: bool | Decision,
        *,
        by: str | Voter,
        timeout: float = RECEIPT_TIMEOUT,
        idempotency_key: str | None = None,
    ) -> list[Receipt]:
        """One decision for each of these requests and no other, with a receipt for each, in order.

        A `PendingAction`, or a mapping from ids to digests, binds each to the digest that was shown.
        The same decision with the same `idempotency_key`, within ten minutes, gets the first receipts.
        """
        if isinstance(request_ids, str):
            raise TypeError("decide_many takes a list of requests; for one, use decide")
        if isinstance(decision := as_decision(decision), Approve) and decision.arguments is not None:
            raise ValueError("an edit is of one call's arguments; use decide")
        digests = request_ids if isinstance(request_ids, Mapping) else {}
        shown = [(each, digests.get(each)) if isinstance(each, str) else (each.id, each.digest) for each in request_ids]
        if len(shown) > MAX_DECIDED_AT_ONCE:
            message = f"these are {len(shown):,} requests; the limit is {MAX_DECIDED_AT_ONCE:,}"
            raise InterlockError(message, code=ErrorCode.TOO_LARGE)

        async def decide(request_id: str, digest: str | None) -> Receipt:
            # The key cannot conflict, since raising for one request would lose the receipts of the others.
            key = None if idempotency_key is None else fingerprint(idempotency_key, repr(decision), digest)
            return await self.decide(request_id, decision, by=by, digest=digest, timeout=timeout, idempotency_key=key)

        return await asyncio.gather(*(decide(*each) for each in shown))

    async def cancel(
        self, run_id: str, *, by: str | Voter | None = None, reason: str = "", timeout: float = RECEIPT_TIMEOUT
    ) -> RunResult:
        """Ends a run and closes its requests. If no worker acts within `timeout`, the cancellation stays queued."""
        connection = self.connection
        run = (await connection.find(run_id)).run
        if run.ended:
            return RunResult.of(run)
        lineage = await connection.lineage(run)
        voter = None if by is None else self._voter(by)
        # A run whose agent is no longer deployed can still be cancelled.
        agent = run.agent if await connection.workers.serves(Stage.APPROVAL, run.agent) else ANY_AGENT
        send = cancellation_of(run.id, agent, by=voter, note=storable(reason)[:2000])
        partition = ids.partition_of(run.id)

        async def write() -> tuple[None, Proof]:
            await connection.lanes.send(partition, send)
            return None, {"cancelled": run.id}

        await connection.replicas.secure(partition, "the cancellation", write)
        with suppress(TimeoutError):
            for each in lineage:
                await wait_until(connection, each.id, has_ended, timeout)
        return await self.get(run.id)

    async def retry(self, run_id: str, *, by: str | Voter | None = None, dry_run: bool = False) -> str:
        """Queues a failed run to go on from its last record, and returns its id. No finished call runs again.

        Raises `StateError`, which says why, if the run has not failed or cannot go on. `dry_run` only checks that.
        """
        return await retries.retry(self.connection, run_id, None if by is None else self._voter(by), dry_run=dry_run)

    async def request(self, request_id: str) -> RequestState | None:
        """A request, with how it closed if it has. None if there is no such request."""
        connection = self.connection
        parsed = ids.parse_request_id(request_id)
        if parsed is None:
            return None
        head = await connection.load(ids.locate_request(parsed)[0])
        if head is None:
            return None
        run = head.run
        if request := run.request(parsed):
            return RequestState(run.show(request))
        history = await connection.runs.request_history(parsed)
        if history is None:
            return None
        return RequestState(run.show(history.request), history.settlement)

    async def journal(self, run_id: str) -> list[Record]:
        """Every record of a run."""
        run = (await self.connection.find(run_id)).run
        records = [record async for record in self.connection.runs.journal(run.id)]
        for record in records:
            record.opaque = None
        return records

    async def _new_run(
        self,
        agent: str,
        input: str,
        files: Sequence[File],
        scope: Scope | None,
        by: str | None,
        idempotency_key: str | None = None,
        metadata: dict[str, Any] | None = None,
        run_policy: HasLimits | None = None,
    ) -> tuple[NewRun, Submit]:
        """The run, and what stores it. After `Misplaced` it has to be made again."""
        check_agent_name(agent)
        requesters = requesters_of(by)
        if not isinstance(input, str):
            raise TypeError(f"input must be text, not {type(input).__name__}")
        input = storable(input)
        check_size("the input", len(input.encode()), MAX_INPUT_BYTES)
        if files := checked_files(files) if files else ():
            input = dumps(Message("user", input, files=references(files)))
        if idempotency_key is not None:
            check_name("idempotency_key", idempotency_key)
        connection = self.connection
        scope = connection.own_scope(scope)
        if not connection.reaches(agent):
            raise StateError(f"this token does not reach {agent}", code=ErrorCode.FORBIDDEN)
        card = await connection.directory.card(agent)
        if card.lapse is not None:
            raise StateError(f"{agent} is a gateway, which takes calls and not text", code=ErrorCode.UNKNOWN_AGENT)
        idempotency = None if idempotency_key is None else fingerprint(scope.tenant, str(idempotency_key))
        session = None if scope.session is None else scope.key()
        partition, shards = await connection.directory.place(scope.tenant, session, idempotency)
        run = Run(
            format=FORMAT,
            id=ids.new_run_id(partition),
            agent=agent,
            scope=scope,
            created_at=connection.runner.now(partition),
            metadata=checked_metadata(metadata),
            requesters=requesters,
            has_input_files=bool(files),
            trace=current_trace(),
            limits=NO_LIMITS if run_policy is None else run_policy.portable_limits(),
        )
        op = Op.CHECK_INPUT if policy_of(agent) is None else Op.RUN_TOOLS
        new = NewRun.of(
            run,
            input,
            op=op,
            watcher=connection.listener.name,
            idempotency=idempotency,
            on_busy=card.on_busy,
            files=files,
        )
        digest = body_digest(idempotency_key, agent, input, scope, run.metadata, run.limits, requesters, *new.files)

        async def store(new: NewRun) -> str:
            try:
                return await connection.runs.submit(new, digest=digest, shards=shards)
            except Misplaced:
                connection.directory.forget(new.tenant)
                connection.listener.unheard.discard(new.run.encode())
                raise

        return new, store

    async def _follow(
        self, run_id: str, after: int, start: Callable[[str], Awaitable[object]] | None
    ) -> AsyncGenerator[Event, None]:
        def respond(request_id: str, decision: bool | Decision, *, by: str) -> asyncio.Future[Receipt]:
            # A task, so that the decision is sent even if nobody awaits its receipt.
            return asyncio.ensure_future(self.decide(request_id, as_decision(decision), by=by))

        async with aclosing(follow(self.connection, run_id, after, start)) as events:
            async for event in events:
                yield event.answer_through(respond)

    def _voter(self, by: str | Voter) -> Voter:
        if isinstance(by, Voter):
            checked_person("by", by.name)
            return by
        return Voter(checked_person("by", by), self.channel)


async def start_watched(new: NewRun, store: Submit, watcher: str) -> str:
    return await store(structs.replace(new, watcher=watcher))


def requesters_of(by: str | None) -> tuple[str, ...]:
    return () if by is None else (checked_person("by", by),)
