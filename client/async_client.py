"""The client. It needs no agent code."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing
from typing import Any

from interlock.broker.stores.runs import read_hash
from interlock.client import asking, audit, forks, listing
from interlock.client.rules import AsyncRules
from interlock.client.run_client import RunClient, requesters_of
from interlock.schemas import ids
from interlock.schemas.asks import POLICY_PREFIX, Ask, AskResult
from interlock.schemas.checkpoints import Checkpoint
from interlock.schemas.counters import stats_from
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.files import File, digest_of, media_type_of
from interlock.schemas.listings import owned_by
from interlock.schemas.requests import PendingAction, RequestKind, Stats
from interlock.schemas.results import RunSummary
from interlock.schemas.run import RunStatus
from interlock.schemas.scope import Scope
from interlock.schemas.text import storable


class AsyncClient(RunClient):
    """Submits runs, reads them and decides their requests. Given a `tenant`, it can reach no other.

    A run's failure is reported in its `RunResult`, not raised. `channel` is the name under which decisions are audited.
    """

    @property
    def rules(self) -> AsyncRules:
        return AsyncRules(self)

    def confined_to(
        self, tenant: str, *, channel: str | None = None, only: Collection[str] | None = None
    ) -> "AsyncClient":
        """A client for one tenant that borrows this one's connection, and so needs no closing.

        With `only`, it reaches the runs of just those gateways, agents and policies.
        """
        view = AsyncClient(
            self.address.url, namespace=self.address.namespace, tenant=tenant, channel=channel or self.channel
        )
        view._lender = self
        view._only = (
            None if only is None else frozenset(prefix + name for name in only for prefix in ("", POLICY_PREFIX))
        )
        return view

    async def ask(
        self,
        policy: str,
        action: str,
        *,
        details: dict[str, Any] | None = None,
        scope: Scope | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
        by: str | None = None,
    ) -> AskResult:
        """Asks for approval under one of the app's `policies`, and waits. The result is true only when approved.

        After `timeout` seconds the request is withdrawn. A key that was used before joins that earlier request.
        """
        ask = Ask.to_approve(action, details)
        return await asking.ask_and_wait(
            self, policy, ask, scope=scope, idempotency_key=idempotency_key, timeout=timeout, by=by
        )

    async def history(self, run_id: str) -> list[Checkpoint]:
        """The run's checkpoints, oldest first."""
        return await forks.history(self.connection, (await self.connection.find(run_id)).run)

    async def fork(
        self, run_id: str, checkpoint: Checkpoint | int, *, edit: forks.Edit | None = None, by: str | None = None
    ) -> str:
        """Starts a run from a checkpoint and returns its id. `edit` is the new messages, or a function of the old.

        The fork has no session and inherits no approval. Its requesters are the original's and `by`.
        """
        checkpoint_id = checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint
        original = (await self.connection.find(run_id)).run
        return await forks.fork(self.connection, original, checkpoint_id, edit, requesters_of(by))

    async def file(self, run_id: str, file: File | str) -> File:
        """A file of the run or of its session, with its bytes. `file` is a reference to it, or its digest."""
        connection = self.connection
        run = (await connection.find(run_id)).run
        digest, name = (
            (file.digest or digest_of(file.data), file.name)
            if isinstance(file, File)
            else (storable(file).strip().lower(), None)
        )
        holders = [run.id, run.scope.key()] if run.in_session else [run.id]
        if data := await connection.files.read(ids.partition_of(run.id), run.scope.tenant, digest, holders):
            return File(data, media_type_of(data), name, digest, len(data))
        raise StateError(f"the run has no file {digest!r:.80}, or no longer", code=ErrorCode.UNKNOWN_FILE)

    async def stats(self, *, tenant: str | None = None) -> Stats:
        """Requests by kind, tool and outcome, and the latest."""
        connection = self.connection
        tenant = connection.confine(tenant)
        totals: Counter[str] = Counter()
        latest = ""
        for partition in await connection.directory.partitions(tenant):
            tallies = await read_hash(connection.runner, partition, "tallies_of" if tenant else "tallies", tenant)
            latest = max(latest, tallies.pop("latest", ""))
            totals.update({name: int(float(count)) for name, count in tallies.items()})
        return stats_from(totals, await self.request(latest.partition(" ")[2]))

    async def audit(self, run_id: str) -> list[dict[str, Any]]:
        """A run's audit records and the trailer that seals them, for `verify_audit`."""
        return [line async for line in self.export_audit(run_id)]

    async def export_audit(
        self, *run_ids: str, follow_while: Callable[[], bool] | None = None
    ) -> AsyncGenerator[dict[str, Any], None]:
        """The audit records of these runs, or of all. With `follow_while`, new ones too, until it returns False."""
        async with aclosing(audit.export(self.connection, run_ids, follow_while)) as lines:
            async for line in lines:
                yield line

    async def runs(
        self,
        *,
        tenant: str | None = None,
        status: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        after: str | None = None,
        limit: int | None = 100,
    ) -> list[RunSummary]:
        """Runs, newest first. `after` is the last id of the page before."""
        tenant = self.connection.confine(tenant)
        wanted = None if status is None else RunStatus(status.strip().lower())
        scope = owned_by(tenant, user)
        return await listing.runs(self.connection, tenant, scope, status=wanted, agent=agent, after=after, limit=limit)

    async def pending(
        self,
        *,
        tenant: str | None = None,
        agent: str | None = None,
        tool: str | None = None,
        kind: str | None = None,
        user: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[PendingAction]:
        """The open requests, oldest first. `after` is the last id of the page before, whether or not that is open."""
        tenant, last = self.connection.confine(tenant), None if after is None else await self.request(after)
        if after is not None and last is None:
            raise StateError(f"there is no request {after!r:.80}; list from the start", code=ErrorCode.UNKNOWN_REQUEST)
        action = last.action if last else None
        wanted = None if kind is None else RequestKind(kind.strip().lower())
        return await listing.pending(
            self.connection, tenant, agent=agent, tool=tool, kind=wanted, user=user, after=action, limit=limit
        )
