"""Calling users' functions, sync or async, without stalling the event loop."""

import asyncio
import contextvars
import inspect
import os
import queue
import re
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from types import CodeType
from typing import Any

from interlock.schemas.text import abridged, storable, without_passwords

running_run: contextvars.ContextVar[str | None] = contextvars.ContextVar("interlock_run", default=None)
running_tenant: contextvars.ContextVar[str | None] = contextvars.ContextVar("interlock_tenant", default=None)

# Masks the secrets of that run.
running_scrubber: contextvars.ContextVar[Callable[[str], str]] = contextvars.ContextVar("interlock_scrub", default=str)

_IDLE_SECONDS = 30
# It would stand between the lines of a secret.
_GROUP_MARGIN = re.compile(r"^ +\| ", re.MULTILINE)


class Unwind(BaseException):
    """Interlock leaving a user's function. Not an Exception, so that `except Exception` cannot swallow it."""


def current_run_id() -> str | None:
    """The id of the run for which a tool, guardrail, hook or `cancel` callback is being called."""
    return running_run.get()


class _Threads:
    """Grows on demand, so that no call queues behind hung ones. The standard pool would hold up exit for those."""

    def __init__(self) -> None:
        self._work: queue.Queue[tuple[Future[Any], Callable[[], Any]]] = queue.Queue()
        self._idle = threading.Semaphore(0)

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="interlock-call", daemon=True).start()
        self._work.put((future, work))
        return future

    def _serve(self) -> None:
        while True:
            try:
                _fulfil(*self._work.get(timeout=_IDLE_SECONDS))
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


def _fulfil(future: Future[Any], work: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except (StopIteration, GeneratorExit) as error:  # which cannot be raised through a coroutine
            future.set_exception(RuntimeError(describe_error(error)))
        except BaseException as error:
            future.set_exception(error)


_threads = _Threads()
os.register_at_fork(after_in_child=_threads.__init__)  # type: ignore[misc]


class _ExitsAsErrors:
    """Around users' code, where `sys.exit()` or a cancellation that nobody asked for is an error like any other."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None or isinstance(error, Exception | GeneratorExit | Unwind):
            return
        if isinstance(error, BaseExceptionGroup) and error.subgroup(Unwind):  # from a task group
            return
        task = asyncio.current_task()
        if not (isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling()):
            raise RuntimeError(describe_error(error)) from error


EXITS_AS_ERRORS = _ExitsAsErrors()


async def call_user(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Awaits an async function, and runs any other in a thread."""
    with EXITS_AS_ERRORS:
        code = getattr(fn, "__code__", None)  # a short way to the usual answer
        if (type(code) is CodeType and code.co_flags & inspect.CO_COROUTINE) or inspect.iscoroutinefunction(fn):
            return await fn(*args, **kwargs)
        context = contextvars.copy_context()
        result = await asyncio.wrap_future(_threads.submit(lambda: context.run(fn, *args, **kwargs)))
        return await result if inspect.isawaitable(result) else result


async def call_within(seconds: float, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    async with asyncio.timeout(seconds):
        return await call_user(fn, *args, **kwargs)


def takes_second(fn: Callable[..., Any], *, named: tuple[str, ...]) -> bool:
    """A second parameter with a default, as in `lambda arguments, limit=100:`, keeps it unless it is so `named`."""
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except ValueError:  # a built-in
        return False
    second = parameters[1] if len(parameters) > 1 else None
    if second is None or second.kind not in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD):
        return False
    return second.default is second.empty or second.name in named


def masked(text: str) -> str:
    """For an error or a log line. The run's secrets go first, while each is still whole and can be recognised."""
    return without_passwords(running_scrubber.get()(storable(text)))


def describe_error(error: BaseException) -> str:
    try:
        text = abridged(masked(str(error)), 2000)
    except Exception:  # its own `__str__` is broken
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def traceback_of(error: BaseException, *, messages: bool) -> str:
    """An exception's message may quote anything that its code has seen, and its frames cannot."""
    if messages:
        return masked(_GROUP_MARGIN.sub("", "".join(traceback.format_exception(error))).rstrip())
    frames = "".join(traceback.format_tb(error.__traceback__))
    return masked(f"Traceback (most recent call last):\n{frames}{type(error).__name__}")
