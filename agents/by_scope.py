"""Settings that are functions of a run's scope."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from interlock.agents.callbacks import call_user, takes_second
from interlock.agents.guardrail import Guardrail
from interlock.agents.tools.tool import Tool
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.scope import Scope

ByScope = Callable[..., Any]

# What the app's lifespan has yielded in this worker.
running_deps: ContextVar[Any] = ContextVar("interlock_deps", default=None)


def is_by_scope(setting: str, value: object) -> bool:
    """A tool or a guardrail that lacks its list is callable too, but is no such function."""
    if not callable(value) or isinstance(value, type | Tool | Guardrail | Iterable):
        return False
    try:
        inspect.signature(value).bind(*[None] * (1 + takes_deps(value)))
    except TypeError:
        raise TypeError(f"a function for {setting} takes (scope) or (scope, deps)") from None
    except ValueError:  # a built-in
        pass
    return True


def takes_deps(fn: ByScope) -> bool:
    return takes_second(fn, named=("deps",))


async def value_for(scope: Scope, fn: ByScope) -> Any:
    try:
        async with asyncio.timeout(CHECK_TIMEOUT) as limit:
            return await call_user(fn, scope, *([running_deps.get()] if takes_deps(fn) else []))
    except TimeoutError:
        if not limit.expired():
            raise
        raise TimeoutError(f"it gave no answer within {CHECK_TIMEOUT:g} seconds") from None
