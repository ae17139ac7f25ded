"""A run's progress, and its denials: one message of each in a place, with the latest line of each call.

Slack allows an app about fifty edits a minute, which cards need too. So a bulletin is edited only once the run's
other notices are through, and not more often than `EDIT_EVERY`.
"""

import logging
import time

import msgspec
from msgspec import Struct

from interlock.agents.channel import Postponed
from interlock.channels.slack import rich_text
from interlock.channels.slack.blocks import MESSAGE_LENGTH, SECTION_LENGTH, Block, context, cut, plain
from interlock.channels.slack.posted import CLOSED_TO_US, GONE
from interlock.channels.slack.posting import Posting
from interlock.channels.slack.routing import Place
from interlock.channels.slack.workspace import SlackError
from interlock.channels.view.text import one_line
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.run import LIVE

log = logging.getLogger("interlock.slack")

EDIT_EVERY = 2.0
_MOST_LINES = 20
_SMALL_LENGTH = 1000
_KEY = "bulletin "


class Line(Struct, frozen=True):
    tool: str
    text: str
    at: float


class Bulletin(Struct, omit_defaults=True):
    """`lines` are by call. `stale` says that the message does not have them yet."""

    place: Place
    title: str
    names_tools: bool = False
    lines: dict[str, Line] = {}
    abridged: bool = False
    ts: str = ""
    sent_at: float = 0
    stale: bool = False

    def blocks(self, room: int) -> list[Block]:
        share = min(SECTION_LENGTH, room // len(self.lines))
        named = self.names_tools or len(self.lines) > 1
        lines = [rich_text.brief(each.text, share, lead=f"{each.tool}: " * named) for each in self.lines.values()]
        return [context(plain(f"These are the latest {_MOST_LINES} calls.")), *lines] if self.abridged else lines


class Bulletins:
    def __init__(self, posting: Posting, notice: Notice, notes: dict[str, str]) -> None:
        self._posting = posting
        self._notice = notice
        self._notes = notes

    async def report(self, place: Place, topic: str, text: str) -> None:
        """A first line is posted at once, to keep its place in the thread. Later ones are only noted."""
        notice, key = self._notice, _KEY + fingerprint(place, topic)
        if key in self._notes:
            bulletin = msgspec.json.decode(self._notes[key], type=Bulletin)
        else:
            bulletin = Bulletin(place, f"{topic}: {notice.run.agent}", notice.kind is NoticeKind.CALL_DENIED)
        call, lines = fingerprint(notice.tool, notice.call_id), bulletin.lines
        if call in lines and lines[call].at > notice.at:
            return  # a dead letter that is retried
        line = Line(one_line(notice.tool), cut(text, SECTION_LENGTH), notice.at)
        bulletin.stale |= call not in lines or lines[call].text != line.text
        lines[call] = line
        if len(lines) > _MOST_LINES:
            del lines[min(lines, key=lambda each: lines[each].at)]
            bulletin.abridged = True
        if not bulletin.ts:
            await self._send(bulletin)
        self._notes[key] = dumps(bulletin)

    async def bring_up_to_date(self) -> None:
        """Raises `Postponed` if it is too soon. Once the run is over, its bulletins' text is kept no longer."""
        run = self._notice.run
        over = run.status not in LIVE
        for key in [key for key in self._notes if key.startswith(_KEY)]:
            bulletin = msgspec.json.decode(self._notes[key], type=Bulletin)
            if bulletin.stale:
                # Another worker's clock may be ahead, so a time in the future is not waited for.
                if not over and 0 <= (since := time.time() - bulletin.sent_at) < EDIT_EVERY:
                    raise Postponed("a message was edited a moment ago", retry_after=EDIT_EVERY - since)
                await self._edit(bulletin)
                self._notes[key] = dumps(bulletin)
            if over:
                del self._notes[key]

    async def _edit(self, bulletin: Bulletin) -> None:
        try:
            await self._send(bulletin)
        except SlackError as error:
            if error.reason not in CLOSED_TO_US:
                raise
            log.warning("a message of %s is not updated: %s", self._notice.run.run_id, error)
            bulletin.stale = False

    async def _send(self, bulletin: Bulletin) -> None:
        place, title = bulletin.place, bulletin.title
        forms = bulletin.blocks(MESSAGE_LENGTH), bulletin.blocks(_SMALL_LENGTH)
        if bulletin.ts:
            try:
                await self._posting.update(place.channel, bulletin.ts, title, forms)
            except SlackError as error:
                if error.reason not in GONE:
                    raise
                bulletin.ts = ""
        if not bulletin.ts:
            channel, bulletin.ts = await self._posting.post(title, place, title, forms)
            bulletin.place = Place(channel, place.thread)
        bulletin.sent_at, bulletin.stale = time.time(), False
