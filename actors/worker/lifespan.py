"""An app's `lifespan`, held open on the worker's event loop."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from interlock.agents.callbacks import describe_error, traceback_of
from interlock.schemas.errors import ConfigurationError

log = logging.getLogger("interlock.worker")

Lifespan = Callable[[], Any] | AbstractAsyncContextManager[Any]
_TO_CLOSE = 10.0


def checked_lifespan(given: object) -> Callable[[], AbstractAsyncContextManager[Any]]:
    if isinstance(given, AbstractAsyncContextManager) and not isinstance(given, type):
        return lambda: given
    if not callable(given) or any(
        each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        for each in inspect.signature(given).parameters.values()
    ):
        raise TypeError("App.lifespan takes an async context manager, or a function of no arguments that returns one")
    return asynccontextmanager(given) if inspect.isasyncgenfunction(given) else given


class OpenLifespan:
    """One task enters and leaves it, as task groups and many clients demand."""

    def __init__(self, lifespan: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        self.deps: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(lifespan))

    async def close(self) -> None:
        self._closing.set()
        if (await asyncio.wait([self._holder], timeout=_TO_CLOSE))[1]:
            log.error("the app's lifespan did not close within %g seconds", _TO_CLOSE)
            self._holder.cancel()

    async def _hold(self, lifespan: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        try:
            async with lifespan() as deps:
                self.deps.set_result(deps)
                await self._closing.wait()
        except (Exception, SystemExit) as error:
            log.error("the app's lifespan raised\n%s", traceback_of(error, messages=True))
            if not self.deps.done():
                self.deps.set_exception(ConfigurationError(f"the app's lifespan raised {describe_error(error)}"))
