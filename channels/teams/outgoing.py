"""Turning notices into messages."""

import logging

import msgspec
from microsoft_teams.cards import AdaptiveCard
from msgspec import Struct

from interlock.agents.channel import Deployment
from interlock.agents.people import TEAMS_PREFIX
from interlock.channels.teams import cards
from interlock.channels.teams.connector import Connector, TeamsError
from interlock.channels.teams.elements import card_of, remark, shortened, words
from interlock.channels.teams.messages import Messages, Posted
from interlock.channels.teams.routing import Place, Routing
from interlock.channels.teams.writing import answer_cards
from interlock.channels.view.contents import title
from interlock.channels.view.prose import readable
from interlock.channels.view.text import one_line
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.run import LIVE

log = logging.getLogger("interlock.teams")

_MOST_MENTIONS = 50
_MOST_LINES, _LINE_LENGTH, _NOTE_LENGTH = 20, 400, 2000
_NUDGES = {
    NoticeKind.REQUEST_REMINDED: "Still waiting.",
    NoticeKind.REQUEST_ESCALATED: "Escalated: more people may now decide.",
}
_TOLD = "told"  # holds the id of a notice that is through, but for the edits that follow it
_LINES = "lines of "


class Lines(Struct):
    """A run's progress, or its denials, in one place: the latest line of each call."""

    place: Place
    topic: str
    by_call: dict[str, str] = {}


class Outgoing:
    """The delivery of one notice."""

    def __init__(
        self, connector: Connector, routing: Routing, deployment: Deployment, notice: Notice, notes: dict[str, str]
    ) -> None:
        self._connector = connector
        self._routing = routing
        self._deployment = deployment
        self._notice = notice
        self._notes = notes
        self._messages = Messages(connector, notes)
        self._origin = Place.of_run(notice.run.scope, notice.run.metadata)

    async def deliver(self) -> None:
        notice, notes = self._notice, self._notes
        if notes.get(_TOLD) != notice.id:
            await self._tell()
            notes[_TOLD] = notice.id
        # Teams takes few messages a second, so a burst of progress is one edit, after the last.
        for key in [key for key in notes if key.startswith(_LINES) and not notice.more]:
            await self._show_lines(key)
            if notice.run.status not in LIVE:
                del notes[key]
        del notes[_TOLD]

    async def _tell(self) -> None:
        notice, origin, run = self._notice, self._origin, self._notice.run
        thread = self._thread_of(notice.tool, notice.call_id)
        if notice.request is not None:
            await (self._override if notice.kind is NoticeKind.REQUEST_OVERRIDDEN else self._request)(notice.request)
        elif notice.kind is NoticeKind.RUN_PROGRESS:
            agents = run.agent, run.speaker
            if place := self._routing.place_for_progress(run.scope.tenant, agents, notice.tool, thread, origin):
                await self._report(place, "Progress")
        elif notice.kind is NoticeKind.CALL_DENIED:
            for place in dict.fromkeys(filter(None, (origin, thread))):
                await self._report(place, "Denied")
        elif origin is None or run.parent_run_id is not None:
            return
        elif notice.kind is NoticeKind.RUN_ENDED:
            sent = int(self._notes.get(notice.id, 0))
            for count, card in enumerate(answer_cards(run)[sent:], sent + 1):
                await self._connector.post(origin, card, f"{run.agent}: {run.status}")
                self._notes[notice.id] = str(count)
        elif notice.hold and run.hold:
            await self._aside(origin, card_of(words(f"Held: {notice.hold}.")), f"{run.agent}: held")

    async def _request(self, state: RequestState) -> None:
        action, kind, origin = state.action, self._notice.kind, self._origin
        try:
            thread = (await self._show(state)).thread
        except TeamsError as error:
            # A card that is shut out makes one dead letter, which posts it when it is retried.
            if not error.closed or (kind is NoticeKind.REQUEST_OPENED and state.settlement is None):
                raise
            log.warning("the card of %s is not up to date: %s", action.id, error)
            return
        self._notes[_card_of_call(action.tool_name, action.call_id)] = dumps(thread)
        if state.settlement is not None:
            return
        if kind is NoticeKind.REQUEST_OPENED and origin and origin != thread:
            waiting = words(f"Waiting for a decision in the approvers' channel. {title(action)}")
            await self._aside(origin, card_of(waiting), title(action))
        elif kind in _NUDGES:
            nudge = card_of(words(f"{_NUDGES[kind]} {title(action)}"), mentioning=await self._yet_to_vote(action))
            await self._aside(thread, nudge, title(action))

    async def _show(self, state: RequestState) -> Posted:
        """Teams has no key for a post, and a bot cannot look for one. So a card is an edit, which is safe to repeat."""
        action, messages = state.action, self._messages
        summary = f"{title(action)} ({state.settlement.outcome if state.settlement else 'waiting'})"
        for _ in range(2):
            if messages.find(action.id) is None:
                await self._reserve(action, self._origin)
            if await messages.edit(action.id, cards.versions(state, self._deployment), summary):
                posted = messages.find(action.id)
                assert posted is not None
                return posted
        raise TeamsError(0, "it cannot find a message that was just posted")

    async def _reserve(self, action: PendingAction, origin: Place | None) -> None:
        place = self._routing.place_for(action, origin)
        try:
            await self._messages.post(action.id, place, cards.placeholder(action), title(action))
        except TeamsError as error:
            if not (error.closed and place == origin):
                raise
            await self._reserve(action, None)

    async def _override(self, state: RequestState) -> None:
        """An edit of the card would notify nobody, so the approvers who were passed over are mentioned."""
        action, settlement = state.action, state.settlement
        assert settlement is not None
        what = one_line(action.tool_name or action.agent)
        said = remark(shortened(f"{', '.join(settlement.by)} approved {what} alone: {settlement.note}", _NOTE_LENGTH))
        lead = words(f"Override of {action.id}.", weight="Bolder", color="Attention")
        place = self._thread_of(action.tool_name, action.call_id) or self._routing.place_for(action, self._origin)
        await self._aside(place, card_of(lead, said, mentioning=await self._yet_to_vote(action)), f"Override: {what}")

    async def _report(self, place: Place, topic: str) -> None:
        """A first line is posted at once, to keep its place in the thread. Later ones are only noted."""
        notice, key = self._notice, _LINES + fingerprint(place, topic)
        first = key not in self._notes
        lines = Lines(place, topic) if first else msgspec.json.decode(self._notes[key], type=Lines)
        line = shortened(readable(f"{notice.tool}: {notice.text}").replace("\n", " "), _LINE_LENGTH)
        lines.by_call[fingerprint(notice.tool, notice.call_id)] = line
        lines.by_call = dict(list(lines.by_call.items())[-_MOST_LINES:])
        self._notes[key] = dumps(lines)
        if first:
            await self._show_lines(key)

    async def _show_lines(self, key: str) -> None:
        lines, message = msgspec.json.decode(self._notes[key], type=Lines), key.removeprefix(_LINES)
        card = card_of(words(lines.topic, weight="Bolder"), remark("\n".join(lines.by_call.values()), is_subtle=True))
        summary = f"{lines.topic}: {self._notice.run.agent}"
        try:
            if not await self._messages.edit(message, [card], summary):
                await self._messages.post(message, lines.place, card, summary)
        except TeamsError as error:
            if not error.permanent:
                raise
            log.warning("a message of %s is not up to date: %s", self._notice.run.run_id, error)

    async def _aside(self, place: Place, card: AdaptiveCard, summary: str) -> None:
        try:
            await self._connector.post(place, card, summary)
        except TeamsError as error:
            if not error.closed:
                raise

    def _thread_of(self, tool: str | None, call_id: str | None) -> Place | None:
        noted = self._notes.get(_card_of_call(tool, call_id))
        return msgspec.json.decode(noted, type=Place) if noted else None

    async def _yet_to_vote(self, action: PendingAction) -> dict[str, str]:
        """Their names by object id. A group's members cannot be listed."""
        found = {}
        for name in action.approvers or ():
            if name.startswith(TEAMS_PREFIX) and name not in action.votes:
                found[name.removeprefix(TEAMS_PREFIX)] = name
            elif name not in (*action.votes, "*") and not name.startswith("group:"):
                person = await self._deployment.people.person(name)
                if person and person.teams:
                    found[person.teams] = name
        return dict(list(found.items())[:_MOST_MENTIONS])


def _card_of_call(tool: str | None, call_id: str | None) -> str:
    return f"call {fingerprint(tool, call_id)}"
