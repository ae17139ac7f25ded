"""Turning notices into messages. A run's `notes` remember its cards, and how much of an answer has gone out."""

import logging

import msgspec
from msgspec import Struct

from interlock.agents.channel import DeliveryError, Deployment
from interlock.agents.people import SLACK_PREFIX
from interlock.channels.slack.blocks import Block, context, markup, plain, section, sections
from interlock.channels.slack.cards import card
from interlock.channels.slack.routing import Place, Routing
from interlock.channels.slack.workspace import SlackError, Workspace
from interlock.channels.view.contents import title
from interlock.channels.view.narration import answer_of
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.results import RunResult

log = logging.getLogger("interlock.slack")

_SECTIONS_PER_MESSAGE = 3
_MOST_ANSWER_SECTIONS = 29
_MOST_MENTIONS = 50
_REFUSED_CONTENT = frozenset({"invalid_blocks", "msg_blocks_too_long", "msg_too_long"})
_CARD_IS_GONE = frozenset({"message_not_found", "cant_update_message", "edit_window_closed"})
# These last until a person acts, and concern one conversation.
_CLOSED_TO_US = frozenset(
    {
        "cannot_reply_to_message",
        "channel_not_found",
        "ekm_access_denied",
        "is_archived",
        "messages_tab_disabled",
        "no_permission",
        "not_in_channel",
        "restricted_action",
        "restricted_action_non_threadable_channel",
        "restricted_action_read_only_channel",
        "restricted_action_thread_locked",
        "restricted_action_thread_only_channel",
        "team_access_not_granted",
    }
)


class Posted(Struct, frozen=True):
    """Where a card is, the thread for replies to it, and a fingerprint of what it shows."""

    thread: Place
    ts: str
    shows: str


class Outgoing:
    def __init__(self, workspace: Workspace, routing: Routing, deployment: Deployment) -> None:
        self._workspace = workspace
        self._routing = routing
        self._deployment = deployment

    async def deliver(self, notice: Notice, notes: dict[str, str]) -> None:
        origin = Place.of_run(notice.run.scope, notice.run.metadata)
        try:
            if notice.request is not None:
                await self._request(notice, notice.request, origin, notes)
            elif notice.kind is NoticeKind.RUN_PROGRESS:
                await self._progress(notice, origin, notes)
            elif notice.kind is NoticeKind.RUN_ENDED and origin and notice.run.parent_run_id is None:
                await self._answer(notice, origin, notes)
        except SlackError as error:
            # Retrying in order would hold up the run's messages to every other conversation.
            closed = error.reason in _CLOSED_TO_US
            permanent = closed or error.reason in _REFUSED_CONTENT
            hint = "; check the channel's id and /invite the bot to it" if closed else ""
            raise DeliveryError(f"{error}{hint}", retry_after=error.retry_after, permanent=permanent) from None

    async def _progress(self, notice: Notice, origin: Place | None, notes: dict[str, str]) -> None:
        run, noted = notice.run, notes.get(_card_of_call(notice.tool, notice.call_id))
        thread = msgspec.json.decode(noted, type=Place) if noted else None
        if place := self._routing.place_for_progress(run.scope.tenant, run.agent, notice.tool, thread, origin):
            await self._workspace.post(place, f"{run.agent} is working", [context(plain(notice.text))])

    async def _request(self, notice: Notice, state: RequestState, origin: Place | None, notes: dict[str, str]) -> None:
        action, kind = state.action, notice.kind
        posted = await self._show_if_let_in(notice.id, state, origin, notes)
        if kind is NoticeKind.REQUEST_SETTLED:
            notes.pop(action.id, None)
        if posted is None or state.settlement is not None:
            return
        if kind is NoticeKind.REQUEST_OPENED and origin and origin != posted.thread:
            await self._aside(origin, action, f"Waiting for a decision in <#{posted.thread.channel}>.")
        elif kind in (NoticeKind.REQUEST_REMINDED, NoticeKind.REQUEST_ESCALATED):
            news = "Still waiting." if kind is NoticeKind.REQUEST_REMINDED else "Escalated: more people may now decide."
            await self._aside(posted.thread, action, " ".join([news, *await self._mentions(action)]), broadcast=True)

    async def _show_if_let_in(
        self, notice_id: str, state: RequestState, origin: Place | None, notes: dict[str, str]
    ) -> Posted | None:
        """An open card that is shut out makes one dead letter, however many later notices try it again."""
        action = state.action
        shut_out = f"shut out {action.id}"  # holds the id of the notice that is the dead letter, until the card is up
        if state.settlement is not None and shut_out in notes and action.id not in notes:
            return None
        try:
            posted = await self._show(state, origin, notes)
        except SlackError as error:
            if error.reason not in _CLOSED_TO_US:
                raise
            if state.settlement is None and notes.get(shut_out, "") in ("", notice_id):
                notes[shut_out] = notice_id
                raise
            log.warning("the card of %s is not posted: %s", action.id, error)
            return None
        if shut_out in notes:
            notes[shut_out] = ""
        return posted

    async def _show(self, state: RequestState, origin: Place | None, notes: dict[str, str]) -> Posted | None:
        """Makes the card match the request, posting one if there is none or someone has deleted it."""
        action = state.action
        text, blocks = card(state, self._deployment)
        shows = fingerprint(blocks)
        posted = msgspec.json.decode(notes[action.id], type=Posted) if action.id in notes else None
        if posted is not None and posted.shows != shows:
            try:
                await self._workspace.update(posted.thread.channel, posted.ts, text, blocks)
                posted = Posted(posted.thread, posted.ts, shows)
            except SlackError as error:
                if error.reason not in _CARD_IS_GONE | _CLOSED_TO_US:
                    raise
                if state.settlement is not None and error.reason in _CLOSED_TO_US:
                    return None
                posted = None
        if posted is None:
            posted = await self._post_card(action, origin, text, blocks, shows)
        notes[action.id] = dumps(posted)
        notes[_card_of_call(action.tool_name, action.call_id)] = dumps(posted.thread)
        return posted

    async def _post_card(
        self, action: PendingAction, origin: Place | None, text: str, blocks: list[Block], shows: str
    ) -> Posted:
        place = self._routing.place_for(action, origin)
        grants = action.question is None or not action.question.plain
        try:
            channel, ts = await self._workspace.post(place, text, blocks, broadcast=grants)
        except SlackError as error:
            if place.thread and error.reason in _CLOSED_TO_US:
                return await self._post_card(action, None, text, blocks, shows)
            raise
        return Posted(Place(channel, place.thread or ts), ts, shows)

    async def _aside(self, place: Place, action: PendingAction, trusted: str, *, broadcast: bool = False) -> None:
        try:
            blocks = [section(markup(trusted))]
            await self._workspace.post(place, f"{title(action)} (waiting)", blocks, broadcast=broadcast)
        except SlackError as error:
            if error.reason not in _CLOSED_TO_US:
                raise

    async def _mentions(self, action: PendingAction) -> list[str]:
        """The approvers who have yet to vote, where Slack knows them."""
        found = []
        for name in action.approvers or ():
            if name in action.votes or name == "*":
                continue
            if name.startswith("group:"):
                if group := self._workspace.user_groups.get(name.removeprefix("group:")):
                    found.append(f"<!subteam^{group}>")
                continue
            person = await self._deployment.people.person(name)
            user = name.removeprefix(SLACK_PREFIX) if name.startswith(SLACK_PREFIX) else person and person.slack
            if user and user.isalnum():
                found.append(f"<@{user.upper()}>")
        return found[:_MOST_MENTIONS]

    async def _answer(self, notice: Notice, origin: Place, notes: dict[str, str]) -> None:
        run = notice.run
        blocks = sections(_last_words(run))
        if len(blocks) > _MOST_ANSWER_SECTIONS:
            blocks[_MOST_ANSWER_SECTIONS:] = [section(markup(f"*The rest is cut.* See `interlock show {run.run_id}`."))]
        for at in range(int(notes.get(notice.id, 0)), len(blocks), _SECTIONS_PER_MESSAGE):
            await self._workspace.post(origin, f"{run.agent}: {run.status}", blocks[at : at + _SECTIONS_PER_MESSAGE])
            notes[notice.id] = str(at + _SECTIONS_PER_MESSAGE)


def _card_of_call(tool: str | None, call_id: str | None) -> str:
    """A model may use one call id twice, so the tool is part of the key."""
    return f"call {fingerprint(tool, call_id)}"


def _last_words(run: RunResult) -> str:
    if run.error is not None:
        return f"The run ended without an answer ({run.error.code}): {run.error.message}"
    return answer_of(run)
