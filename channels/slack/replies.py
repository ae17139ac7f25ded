"""Answers to what a person did. They follow the acknowledgement, which cannot wait for them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from interlock.agents.channel import Postponed
from interlock.channels.slack.blocks import MESSAGE_LENGTH, cut, plain, sections
from interlock.channels.slack.posted import PASSING
from interlock.channels.slack.routing import Place
from interlock.channels.slack.workspace import SlackError, Workspace

log = logging.getLogger("interlock.slack")

_ATTEMPTS = 4
_DRAIN_SECONDS = 3.0


class Replies:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tasks: set[asyncio.Task[None]] = set()

    def later(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def tell(self, places: Sequence[Place], user: str, text: str, view_id: str | None = None) -> None:
        self.later(self.send(places, user, text, view_id))

    async def send(self, places: Sequence[Place], user: str, text: str, view_id: str | None = None) -> None:
        """A modal hides the conversation, so one that was clicked in gets the answer too."""
        blocks = sections(cut(text, MESSAGE_LENGTH))
        if view_id:
            view = {"type": "modal", "title": plain("Interlock"), "close": plain("Close"), "blocks": blocks}
            with suppress(SlackError):  # it may have been closed
                await self._workspace.replace(view_id, view)
        for place in places:
            await _persist(partial(self._workspace.whisper, place, user, "A reply from Interlock", blocks), user)

    def announce(self, place: Place, title: str, text: str) -> None:
        self.later(_persist(lambda: self._workspace.post(place, title, sections(text)), place.channel))

    async def drain(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_DRAIN_SECONDS)
        for task in list(self._tasks):
            task.cancel()


async def _persist(send: Callable[[], Awaitable[object]], to: str) -> None:
    for attempt in range(_ATTEMPTS):
        try:
            await send()
        except (SlackError, Postponed) as error:
            log.warning("could not reply to %s: %s", to, error)
            if attempt == _ATTEMPTS - 1 or (isinstance(error, SlackError) and error.reason not in PASSING):
                return
            await asyncio.sleep(error.retry_after or 2**attempt)
        else:
            return
