"""Every store, on one event loop."""

import asyncio
import copy
from collections.abc import Callable

from interlock.broker.cold.reader import Cold
from interlock.broker.stores.calls import CallStore
from interlock.broker.stores.claims import Claims
from interlock.broker.stores.directory import Directory
from interlock.broker.stores.files import FileStore
from interlock.broker.stores.lanes import LaneStore
from interlock.broker.stores.listings import ListStore
from interlock.broker.stores.outboxes import OutboxStore
from interlock.broker.stores.removals import RemovalStore
from interlock.broker.stores.rules import GrantStore, RuleStore
from interlock.broker.stores.runs import RunStore
from interlock.broker.stores.sessions import SessionStore
from interlock.broker.stores.settings import SettingsStore
from interlock.broker.stores.spending import SpendingStore
from interlock.broker.stores.workers import WorkerStore
from interlock.broker.transport.listener import Listener
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import ids
from interlock.schemas.codec import UNREADABLE
from interlock.schemas.damage import DamagedError
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.parts import Head
from interlock.schemas.run import Run
from interlock.schemas.scope import DEFAULT_TENANT, Scope
from interlock.schemas.vault import Vault


class Connection:
    """With a `tenant`, it reaches no other tenant's data. With `only`, just the runs of those agents."""

    def __init__(self, runner: ScriptRunner, tenant: str | None = None) -> None:
        self.loop = asyncio.get_running_loop()
        self.tenant = tenant
        self.only: frozenset[str] | None = None
        self.runner = runner
        self.cold = cold = Cold(runner)
        self.runs = RunStore(cold)
        self.replicas = self.runs.replicas
        self.lists = ListStore(cold, self.runs)
        self.lanes = LaneStore(runner)
        self.sessions = SessionStore(cold)
        self.files = FileStore(cold)
        self.outboxes = OutboxStore(runner)
        self.removals = RemovalStore(cold)
        self.settings = SettingsStore(runner)
        self.directory = Directory(runner)
        self.claims = Claims(runner, self.runs, self.directory)
        self.spending = SpendingStore(runner, self.directory)
        self.rules = RuleStore(runner, self.replicas)
        self.grants = GrantStore(runner, self.replicas)
        self.calls = CallStore(cold)
        self.workers = WorkerStore(runner)
        self.listener = Listener(runner, ids.new_token())
        self.vault = Vault.for_url(runner.address.url)

    def confined_to(self, tenant: str, only: frozenset[str] | None = None) -> "Connection":
        """A view that shares this connection's sockets."""
        view = copy.copy(self)
        view.tenant, view.only = self.confine(tenant), only if self.only is None else self.only & (only or self.only)
        return view

    async def close(self) -> None:
        self.cold.close()
        await self.listener.close()
        await self.runner.close()

    def reaches(self, agent: str) -> bool:
        return self.only is None or agent in self.only

    async def load(self, run_id: str, *, watcher: str | None = None) -> Head | None:
        """None also for a run that is out of reach. A sub-agent's run is within that of its root."""
        head = await self._head(run_id, tenant=self.tenant, watcher=watcher)
        root = head.run.ancestors[0] if head and head.run.ancestors else None
        return head if head and (self.reaches(head.run.agent) or (root and self.reaches(root.agent))) else None

    async def find(self, run_id: str, *, watcher: str | None = None) -> Head:
        parsed = ids.parse_run_id(run_id)
        head = await self.load(parsed, watcher=watcher) if parsed else None
        if head is None:
            raise StateError(f"there is no run {run_id!r:.80}; `interlock runs` lists them", code=ErrorCode.UNKNOWN_RUN)
        return head

    async def lineage(self, run: Run) -> list[Run]:
        """The run, the child that it waits for, that one's child, and so on."""
        runs = [run]
        while (child := runs[-1].child) and (head := await self._head(child.id)):
            runs.append(head.run)
        return runs

    async def _head(self, run_id: str, *, tenant: str | None = None, watcher: str | None = None) -> Head | None:
        try:
            return await self.runs.load(run_id, tenant=tenant, watcher=watcher)
        except UNREADABLE as error:
            raise DamagedError.of(run_id) from error

    def confine(self, tenant: str | None) -> str | None:
        """The tenant that a call is about: the one asked for, which must be this client's if it has one."""
        if self.tenant is not None and tenant not in (None, self.tenant):
            raise StateError(f"this client is confined to tenant {self.tenant!r}", code=ErrorCode.FORBIDDEN)
        return self.tenant if tenant is None else tenant

    def unconfined(self, what: str) -> "Connection":
        if self.tenant is not None:
            raise StateError(f"a client that is confined to a tenant {what}", code=ErrorCode.FORBIDDEN)
        return self

    def own_scope(self, scope: Scope | None) -> Scope:
        """A confined client reads a scope that names no tenant as one of its own."""
        if scope is not None and not isinstance(scope, Scope):
            raise TypeError(f"scope must be a Scope, not {type(scope).__name__}")
        scope = scope or Scope()
        tenant = self.confine(None if scope.tenant == DEFAULT_TENANT else scope.tenant) or scope.tenant
        return Scope(tenant, scope.user, scope.session, scope.agent, scope.app, scope.shared)


class Facet:
    """A group of a client's calls, such as `client.tokens`. It uses the client's connection for the running loop."""

    def __init__(self, connection: Callable[[], Connection]) -> None:
        self._connection = connection
