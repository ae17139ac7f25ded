"""The client for code that is not async."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from interlock.broker.async_client import AsyncClient
from interlock.broker.portal import client_portal

P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A")


class Blocking(Generic[A]):
    """Wraps `aio`, an object with async methods."""

    def __init__(self, aio: A) -> None:
        self.aio = aio


def blocking(method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Blocking[A], P], T]:
    @functools.wraps(method)
    def call(self: Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client_portal().run(method(self.aio, *args, **kwargs))

    return call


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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = blocking(AsyncClient.close)
    submit = blocking(AsyncClient.submit)
    get = blocking(AsyncClient.get)
    wait = blocking(AsyncClient.wait)
    decide = blocking(AsyncClient.decide)
    cancel = blocking(AsyncClient.cancel)
    pending = blocking(AsyncClient.pending)
    request = blocking(AsyncClient.request)
    runs = blocking(AsyncClient.runs)
    journal = blocking(AsyncClient.journal)
