"""Sending a notice's messages, each once, and in the fullest form that Slack takes.

Slack has no idempotency key. So a message carries a mark, and once a post's outcome is unknown, later tries look for
their mark before they post.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from interlock.agents.channel import Postponed
from interlock.channels.slack.blocks import Block
from interlock.channels.slack.posted import MAY_HAVE_WORKED, REFUSED_CONTENT
from interlock.channels.slack.routing import Place
from interlock.channels.slack.workspace import SlackError, Workspace
from interlock.schemas.codec import fingerprint
from interlock.schemas.notices import Notice

log = logging.getLogger("interlock.slack")

T = TypeVar("T")
Forms = Sequence[list[Block]]  # the blocks of one message, and those to try if they are refused

_TAKEN_OVER = "taken over at"
_CLOCK_SKEW = 300


class Posting:
    def __init__(self, workspace: Workspace, notice: Notice, notes: dict[str, str]) -> None:
        self._workspace = workspace
        self._run_id = notice.run.run_id
        self._notes = notes
        if notice.taken_over:  # what the last worker had noted is lost
            notes.setdefault(_TAKEN_OVER, str(notice.at))

    async def post(
        self, key: str, place: Place, text: str, forms: Forms, *, broadcast: bool = False
    ) -> tuple[str, str]:
        """`key` names the message within its run. Returns its channel and `ts`."""
        notes, mark = self._notes, fingerprint(self._run_id, key)
        doubt = f"unsure of {mark}"
        unsure = notes.get(doubt) or notes.get(_TAKEN_OVER)
        since = float(unsure) - _CLOCK_SKEW if unsure else None

        def send(blocks: list[Block]) -> Awaitable[tuple[str, str]]:
            marked = [blocks[0] | {"block_id": mark}, *blocks[1:]]
            return self._workspace.post(place, text, marked, broadcast=broadcast, unless_since=since)

        notes[doubt] = unsure or str(time.time())  # it stays if the delivery is cut short
        try:
            sent = await _first_taken(forms, send)
        except (Postponed, SlackError) as error:
            if not unsure and not (isinstance(error, SlackError) and error.reason in MAY_HAVE_WORKED):
                del notes[doubt]
            raise
        del notes[doubt]
        return sent

    async def update(self, channel: str, ts: str, text: str, forms: Forms) -> None:
        await _first_taken(forms, lambda blocks: self._workspace.update(channel, ts, text, blocks))

    def caught_up(self) -> None:
        """No notice is left that a dead worker might have delivered."""
        self._notes.pop(_TAKEN_OVER, None)


async def _first_taken(forms: Forms, send: Callable[[list[Block]], Awaitable[T]]) -> T:
    for blocks in forms[:-1]:
        try:
            return await send(blocks)
        except SlackError as error:
            if error.reason not in REFUSED_CONTENT:
                raise
            log.warning("%s; sending a smaller form", error)
    return await send(forms[-1])
