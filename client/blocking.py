"""The client for code that is not async."""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from interlock.broker.transport.loop_thread import client_loop
from interlock.client.accounts import AsyncAccounts
from interlock.client.async_client import AsyncClient
from interlock.client.dead_letters import AsyncDeadLetters
from interlock.client.grants import AsyncGrants
from interlock.client.rules import AsyncRules
from interlock.client.sessions import AsyncSessions
from interlock.client.tenants import AsyncTenants
from interlock.client.tokens import AsyncTokens
from interlock.schemas.events import Event
from interlock.schemas.files import File
from interlock.schemas.periods import When
from interlock.schemas.scope import Scope
from interlock.schemas.spending import UsageReport
from interlock.schemas.tenants import TenantUsage

P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A", covariant=True)


class Blocking(Generic[A]):
    """Wraps `aio`, an object with async methods."""

    def __init__(self, aio: A) -> None:
        self.aio = aio


def blocking(method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Blocking[A], P], T]:
    @functools.wraps(method)
    def call(self: Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client_loop().run(method(self.aio, *args, **kwargs))

    return call


class Sessions(Blocking[AsyncSessions]):
    """`AsyncSessions`' methods, blocking."""

    append = blocking(AsyncSessions.append)
    append_many = blocking(AsyncSessions.append_many)
    load = blocking(AsyncSessions.load)
    clear = blocking(AsyncSessions.clear)
    prune = blocking(AsyncSessions.prune)
    list_scopes = blocking(AsyncSessions.list_scopes)


class Tokens(Blocking[AsyncTokens]):
    """`AsyncTokens`' methods, blocking."""

    create = blocking(AsyncTokens.create)
    verify = blocking(AsyncTokens.verify)
    get = blocking(AsyncTokens.get)
    revoke = blocking(AsyncTokens.revoke)
    list = blocking(AsyncTokens.list)


class Accounts(Blocking[AsyncAccounts]):
    """`AsyncAccounts`' methods, blocking."""

    get = blocking(AsyncAccounts.get)
    release = blocking(AsyncAccounts.release)


class Tenants(Blocking[AsyncTenants]):
    """`AsyncTenants`' methods, blocking."""

    set = blocking(AsyncTenants.set)
    reset = blocking(AsyncTenants.reset)
    pause = blocking(AsyncTenants.pause)
    unpause = blocking(AsyncTenants.unpause)
    erase = blocking(AsyncTenants.erase)
    known_tools = blocking(AsyncTenants.known_tools)
    all = blocking(AsyncTenants.all)
    busiest = blocking(AsyncTenants.busiest)
    pauses = blocking(AsyncTenants.pauses)

    if TYPE_CHECKING:  # `blocking` keeps only the first of several signatures

        @overload
        def usage(self, tenant: str | None = None) -> TenantUsage: ...
        @overload
        def usage(self, tenant: str | None = None, *, since: When, until: When | None = None) -> UsageReport: ...
        @overload
        def usage(self, tenant: str | None = None, *, until: When) -> UsageReport: ...
        def usage(self, tenant: str | None = None, **period: Any) -> Any: ...

    else:
        usage = blocking(AsyncTenants.usage)


class Rules(Blocking[AsyncRules]):
    """`AsyncRules`' methods, blocking."""

    apply = blocking(AsyncRules.apply)
    rollback = blocking(AsyncRules.rollback)
    get = blocking(AsyncRules.get)
    history = blocking(AsyncRules.history)
    replay = blocking(AsyncRules.replay)


class Grants(Blocking[AsyncGrants]):
    """`AsyncGrants`' methods, blocking."""

    revoke = blocking(AsyncGrants.revoke)
    list = blocking(AsyncGrants.list)


class DeadLetters(Blocking[AsyncDeadLetters]):
    """`AsyncDeadLetters`' methods, blocking."""

    retry = blocking(AsyncDeadLetters.retry)
    drop = blocking(AsyncDeadLetters.drop)
    list = blocking(AsyncDeadLetters.list)


class Client(Blocking[AsyncClient]):
    """`AsyncClient`'s methods, blocking. One client may be shared between threads."""

    def __init__(
        self,
        redis_url: str | None = None,
        *,
        namespace: str = "interlock",
        tenant: str | None = None,
        channel: str = "client",
    ) -> None:
        super().__init__(AsyncClient(redis_url, namespace=namespace, tenant=tenant, channel=channel))
        self.sessions = Sessions(self.aio.sessions)
        self.tokens = Tokens(self.aio.tokens)
        self.accounts = Accounts(self.aio.accounts)
        self.tenants = Tenants(self.aio.tenants)
        self.rules = Rules(self.aio.rules)
        self.grants = Grants(self.aio.grants)
        self.dead_letters = DeadLetters(self.aio.dead_letters)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def events(self, run_id: str, *, after: int | None = None) -> Iterator[Event]:
        """The run's journal from its start, or `after` an event's id, and its model's text; until the run ends."""
        return self._iterate(self.aio.events(run_id, after=after))

    def stream(
        self, agent: str, input: str, *, files: Sequence[File] = (), scope: Scope | None = None, by: str | None = None
    ) -> Iterator[Event]:
        """Submits a run and follows it."""
        return self._iterate(self.aio.stream(agent, input, files=files, scope=scope, by=by))

    def export_audit(self, *run_ids: str, follow_while: Callable[[], bool] | None = None) -> Iterator[dict[str, Any]]:
        """The audit records of these runs, or of all. With `follow_while`, new ones too, until it returns False."""
        return client_loop().iterate(self.aio.export_audit(*run_ids, follow_while=follow_while))

    def _iterate(self, events: AsyncGenerator[Event, None]) -> Iterator[Event]:
        return (event.answer_through(self.decide) for event in client_loop().iterate(events))

    close = blocking(AsyncClient.close)
    submit = blocking(AsyncClient.submit)
    ask = blocking(AsyncClient.ask)
    get = blocking(AsyncClient.get)
    wait = blocking(AsyncClient.wait)
    decide = blocking(AsyncClient.decide)
    decide_many = blocking(AsyncClient.decide_many)
    cancel = blocking(AsyncClient.cancel)
    retry = blocking(AsyncClient.retry)
    pending = blocking(AsyncClient.pending)
    request = blocking(AsyncClient.request)
    runs = blocking(AsyncClient.runs)
    journal = blocking(AsyncClient.journal)
    file = blocking(AsyncClient.file)
    audit = blocking(AsyncClient.audit)
    history = blocking(AsyncClient.history)
    fork = blocking(AsyncClient.fork)
    stats = blocking(AsyncClient.stats)
