"""Answers that only one person sees. They follow the acknowledgement, which cannot wait for them."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from interlock.channels.slack.blocks import plain, section
from interlock.channels.slack.routing import Place
from interlock.channels.slack.workspace import SlackError, Workspace

log = logging.getLogger("interlock.slack")

_ATTEMPTS = 4
_PASSING = frozenset(
    {"unreachable", "internal_error", "fatal_error", "service_unavailable", "request_timeout", "ratelimited"}
)
_DRAIN_SECONDS = 3.0


class Replies:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tasks: set[asyncio.Task[None]] = set()

    def later(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def tell(self, place: Place, user: str, text: str) -> None:
        self.later(self.send(place, user, text))

    async def send(self, place: Place, user: str, text: str) -> None:
        for attempt in range(_ATTEMPTS):
            try:
                return await self._workspace.whisper(place, user, "A reply from Interlock", [section(plain(text))])
            except SlackError as error:
                log.warning("could not reply to %s: %s", user, error)
                if attempt == _ATTEMPTS - 1 or (error.retry_after is None and error.reason not in _PASSING):
                    break
                await asyncio.sleep(error.retry_after or 2**attempt)
        return None

    async def drain(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_DRAIN_SECONDS)
        for task in list(self._tasks):
            task.cancel()
