"""Keeping a run's cards true to its requests. Which requests share a card is fixed when the card is planned."""

import logging
from typing import NamedTuple

import msgspec
from msgspec import Struct

from interlock.agents.channel import Deployment
from interlock.channels.slack.blocks import Block
from interlock.channels.slack.cards import card, small_card
from interlock.channels.slack.posted import CLOSED_TO_US, GONE, Posted
from interlock.channels.slack.posting import Forms, Posting
from interlock.channels.slack.routing import Place, Routing
from interlock.channels.slack.turn_cards import Row, for_one_card, small_turn_card, turn_card
from interlock.channels.slack.workspace import SlackError
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.requests import PendingAction, RequestKind, RequestState

log = logging.getLogger("interlock.slack")


class Turn(Struct, omit_defaults=True):
    """A shared card. A notice brings no other settled request than its own, so their rows are kept until all are."""

    requests: list[str]
    settled: dict[str, Row] = {}
    speakers: dict[str, str] = {}  # by a fingerprint of what is said about the card, the request that says it


class Drawing(NamedTuple):
    """`key` is the note that has the card's address, and `action` any request on it."""

    key: str
    action: PendingAction
    waiting: bool
    text: str
    blocks: list[Block]
    small: list[Block]

    @property
    def forms(self) -> Forms:
        return self.blocks, self.small


class CardKeeper:
    def __init__(
        self, posting: Posting, routing: Routing, deployment: Deployment, notice: Notice, notes: dict[str, str]
    ) -> None:
        self._posting = posting
        self._routing = routing
        self._deployment = deployment
        self._notice = notice
        self._notes = notes
        self._origin = Place.of_run(notice.run.scope, notice.run.metadata)
        self._open = {each.id: each for each in notice.run.interrupt.pendings} if notice.run.interrupt else {}

    async def show(self, state: RequestState) -> Place | None:
        """Returns the thread under the request's card, if that is up."""
        action, notes = state.action, self._notes
        if shared := self._shared_card(state):
            posted = await self._show_turn(shared, state)
        else:
            waiting, (text, blocks) = state.settlement is None, card(state, self._deployment)
            posted = await self._show_if_let_in(Drawing(action.id, action, waiting, text, blocks, small_card(state)))
        if posted is not None:
            notes[_card_of_call(action.tool_name, action.call_id)] = dumps(posted.thread)
        if self._notice.kind is NoticeKind.REQUEST_SETTLED:
            notes.pop(action.id, None)
            if f"shut out {shared}" not in notes:  # or its dead letter, when retried, would post a card of its own
                notes.pop(f"card of {action.id}", None)
        return posted.thread if posted else None

    def thread_of(self, tool: str | None, call_id: str | None) -> Place | None:
        noted = self._notes.get(_card_of_call(tool, call_id))
        return msgspec.json.decode(noted, type=Place) if noted else None

    def speaks_for_its_card(self, action: PendingAction, words: str) -> bool:
        """Of the requests on a card that would each say the same, such as a reminder, one does."""
        key = self._notes.get(f"card of {action.id}", "")
        if (turn := self._turn(key)) is None:
            return True
        said = fingerprint(words)
        if turn.speakers.get(said) not in self._open:
            turn.speakers[said] = action.id
            self._notes[f"calls on {key}"] = dumps(turn)
        return turn.speakers[said] == action.id

    def _shared_card(self, state: RequestState) -> str | None:
        """Approvals that opened together and go to one place share a card, unless they have their own already."""
        action, notes = state.action, self._notes
        if state.settlement is None and self._is_unplaced(action):
            place = self._routing.place_for(action, self._origin)
            together = for_one_card(
                each
                for each in ({action.id: action} | self._open).values()
                if each.opened_at == action.opened_at
                and self._is_unplaced(each)
                and self._routing.place_for(each, self._origin) == place
            )
            if len(together) > 1:
                key = f"turn {action.id}"
                notes[f"calls on {key}"] = dumps(Turn(together))
                notes.update({f"card of {id}": key for id in together})
        return notes.get(f"card of {action.id}")

    def _is_unplaced(self, action: PendingAction) -> bool:
        keys = (action.id, f"card of {action.id}", f"shut out {action.id}")
        return action.kind is RequestKind.APPROVAL and not any(key in self._notes for key in keys)

    def _turn(self, key: str) -> Turn | None:
        noted = self._notes.get(f"calls on {key}")
        return msgspec.json.decode(noted, type=Turn) if noted else None

    def _posted(self, key: str) -> Posted | None:
        return msgspec.json.decode(self._notes[key], type=Posted) if key in self._notes else None

    async def _show_turn(self, key: str, state: RequestState) -> Posted | None:
        action, turn = state.action, self._turn(key)
        if turn is None:  # it is in its final state
            return self._posted(key)
        if state.settlement is not None:
            turn.settled[action.id] = Row.of(state)
            self._notes[f"calls on {key}"] = dumps(turn)
        if any(id not in turn.settled and id not in self._open for id in turn.requests):
            return self._posted(key)  # the notice that says how it closed is on its way, and one edit does for both
        rows = [turn.settled.get(id) or Row.of(RequestState(self._open[id])) for id in turn.requests]
        waiting = len(turn.settled) < len(rows)
        small = small_turn_card(action.agent, rows)
        posted = await self._show_if_let_in(Drawing(key, action, waiting, *turn_card(action.agent, rows), small))
        if not waiting:
            del self._notes[f"calls on {key}"]
        return posted

    async def _show_if_let_in(self, drawing: Drawing) -> Posted | None:
        """An open card that is shut out makes one dead letter, however many later notices try it again."""
        notes, notice_id = self._notes, self._notice.id
        shut_out = f"shut out {drawing.key}"  # holds the id of the notice that is the dead letter, until the card is up
        if not drawing.waiting and shut_out in notes and drawing.key not in notes:
            return None
        try:
            posted = await self._show(drawing)
        except SlackError as error:
            if error.reason not in CLOSED_TO_US:
                raise
            if drawing.waiting and notes.get(shut_out, "") in ("", notice_id):
                notes[shut_out] = notice_id
                raise
            log.warning("the card of %s is not posted: %s", drawing.action.id, error)
            return None
        if shut_out in notes:
            notes[shut_out] = ""
        return posted

    async def _show(self, drawing: Drawing) -> Posted | None:
        """Makes the card match the drawing, posting one if there is none or someone has deleted it."""
        shows, posted = fingerprint(drawing.blocks), self._posted(drawing.key)
        if posted is not None and posted.shows != shows:
            try:
                await self._posting.update(posted.thread.channel, posted.ts, drawing.text, drawing.forms)
                posted = Posted(posted.thread, posted.ts, shows)
            except SlackError as error:
                if error.reason not in GONE | CLOSED_TO_US:
                    raise
                if not drawing.waiting and error.reason in CLOSED_TO_US:
                    return None
                posted = None
        if posted is None:
            posted = await self._post(drawing, self._origin, shows)
        self._notes[drawing.key] = dumps(posted)
        return posted

    async def _post(self, drawing: Drawing, origin: Place | None, shows: str) -> Posted:
        action = drawing.action
        place = self._routing.place_for(action, origin)
        grants = action.question is None or not action.question.plain
        try:
            channel, ts = await self._posting.post(drawing.key, place, drawing.text, drawing.forms, broadcast=grants)
        except SlackError as error:
            if place.thread and error.reason in CLOSED_TO_US:
                return await self._post(drawing, None, shows)
            raise
        return Posted(Place(channel, place.thread or ts), ts, shows)


def _card_of_call(tool: str | None, call_id: str | None) -> str:
    """A model may use one call id twice, so the tool is part of the key."""
    return f"call {fingerprint(tool, call_id)}"
