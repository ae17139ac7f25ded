"""Finds out, from another thread, whose code an event loop is running."""

import asyncio
import inspect
import linecache
import sys
import traceback
from typing import Any
from weakref import WeakKeyDictionary

from interlock.broker.transport.loop_thread import LoopThread

# What the name of the task that runs a tool's body starts with.
_TOOL = "tool "


class Culprits:
    def __init__(self, loop_thread: LoopThread) -> None:
        self._loop_thread = loop_thread
        self._started_by: WeakKeyDictionary[asyncio.Task[Any], str] = WeakKeyDictionary()
        loop_thread.loop.call_soon_threadsafe(loop_thread.loop.set_task_factory, self._create_task)

    def current(self) -> tuple[str, str]:
        """Who has the loop, and the line that they are at."""
        tool = self._tool_of(asyncio.current_task(self._loop_thread.loop))
        stack = list(traceback.walk_stack(sys._current_frames()[self._loop_thread.thread.ident or 0]))
        # The innermost coroutine made the blocking call. What lies deeper is only how that call works.
        frame, line = next((each for each in stack if each[0].f_code.co_flags & inspect.CO_COROUTINE), stack[0])
        code = frame.f_code
        source = linecache.getline(code.co_filename, line).strip()
        return tool or "async code", f"{code.co_filename}:{line} in {code.co_name}: {source}"

    def _create_task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        # Before Python 3.12 a task's context cannot be read from outside, so its origin is noted here.
        task = asyncio.Task(work, loop=loop, **options)
        if tool := self._tool_of(asyncio.current_task(loop)):
            self._started_by[task] = tool
        return task

    def _tool_of(self, task: asyncio.Task[Any] | None) -> str | None:
        if task is None:
            return None
        name = task.get_name()
        return name if name.startswith(_TOOL) else self._started_by.get(task)
