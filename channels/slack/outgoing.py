"""Turning notices into messages. A run's `notes` remember its messages, and how much of an answer has gone out."""

import asyncio

from interlock.agents.channel import DeliveryError, Deployment
from interlock.agents.people import SLACK_PREFIX
from interlock.channels.slack import rich_text
from interlock.channels.slack.answers import answer_messages
from interlock.channels.slack.blocks import SECTION_LENGTH, Block, markup, plain, section
from interlock.channels.slack.bulletins import Bulletins
from interlock.channels.slack.card_keeper import CardKeeper
from interlock.channels.slack.posted import CLOSED_TO_US, REFUSED_CONTENT
from interlock.channels.slack.posting import Posting
from interlock.channels.slack.routing import Place, Routing
from interlock.channels.slack.workspace import SlackError, Workspace
from interlock.channels.view.contents import title
from interlock.channels.view.text import one_line
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.requests import PendingAction, RequestState

_MOST_MENTIONS = 50
_TOLD = "told"  # holds the id of a notice that is through, but for the edits that follow it


class Outgoing:
    """The delivery of one notice."""

    def __init__(
        self, workspace: Workspace, routing: Routing, deployment: Deployment, notice: Notice, notes: dict[str, str]
    ) -> None:
        self._workspace = workspace
        self._routing = routing
        self._deployment = deployment
        self._notice = notice
        self._notes = notes
        self._origin = Place.of_run(notice.run.scope, notice.run.metadata)
        self._posting = Posting(workspace, notice, notes)
        self._cards = CardKeeper(self._posting, routing, deployment, notice, notes)
        self._bulletins = Bulletins(self._posting, notice, notes)

    async def deliver(self) -> None:
        try:
            if self._notes.get(_TOLD) != self._notice.id:
                await self._tell()
                self._notes[_TOLD] = self._notice.id
            if not self._notice.more:
                await self._bulletins.bring_up_to_date()
                self._posting.caught_up()
            del self._notes[_TOLD]
        except SlackError as error:
            # Retrying in order would hold up the run's messages to every other conversation.
            closed = error.reason in CLOSED_TO_US
            permanent = closed or error.reason in REFUSED_CONTENT
            hint = "; check the channel's id and /invite the bot to it" if closed else ""
            raise DeliveryError(f"{error}{hint}", retry_after=error.retry_after, permanent=permanent) from None

    async def _tell(self) -> None:
        notice, origin = self._notice, self._origin
        run, thread = notice.run, self._cards.thread_of(notice.tool, notice.call_id)
        if notice.request is not None:
            await (self._override if notice.kind is NoticeKind.REQUEST_OVERRIDDEN else self._request)(notice.request)
        elif notice.kind is NoticeKind.RUN_PROGRESS:
            if place := self._routing.place_for_progress(
                run.scope.tenant, (run.agent, run.speaker), notice.tool, thread, origin
            ):
                await self._bulletins.report(place, "Progress", notice.text)
        elif notice.kind is NoticeKind.CALL_DENIED:
            # Those who approved it must hear too, since its card may still say so.
            for place in dict.fromkeys(filter(None, (origin, thread))):
                await self._bulletins.report(place, "Denied", notice.text)
        elif notice.kind is NoticeKind.RUN_ENDED and origin and run.parent_run_id is None:
            await self._answer(origin)
        elif notice.hold and run.hold and origin and run.parent_run_id is None:
            await self._aside(origin, f"{run.agent}: held", [section(plain(f"Held: {notice.hold}."))], broadcast=False)

    async def _request(self, state: RequestState) -> None:
        action, kind, origin = state.action, self._notice.kind, self._origin
        thread = await self._cards.show(state)
        if thread is None or state.settlement is not None:
            return
        if kind is NoticeKind.REQUEST_OPENED and origin and origin != thread:
            await self._nudge(origin, action, f"Waiting for a decision in <#{thread.channel}>.")
        elif kind in (NoticeKind.REQUEST_REMINDED, NoticeKind.REQUEST_ESCALATED):
            news = "Still waiting." if kind is NoticeKind.REQUEST_REMINDED else "Escalated: more people may now decide."
            await self._nudge(thread, action, " ".join([news, *await self._mentions(action)]), broadcast=True)

    async def _nudge(self, place: Place, action: PendingAction, trusted: str, *, broadcast: bool = False) -> None:
        if self._cards.speaks_for_its_card(action, trusted):
            await self._aside(place, f"{title(action)} (waiting)", [section(markup(trusted))], broadcast=broadcast)

    async def _override(self, state: RequestState) -> None:
        """An edit of the card would notify nobody, so the approvers who were passed over are mentioned."""
        action, settlement = state.action, state.settlement
        assert settlement is not None
        what = one_line(action.tool_name or action.agent)
        lead = " ".join([f"*Override* of `{action.id}`.", *await self._mentions(action)])
        who = f"{', '.join(settlement.by)} approved {what} alone: "
        said = rich_text.brief(settlement.note, SECTION_LENGTH, lead=who)
        thread = self._cards.thread_of(action.tool_name, action.call_id)
        place = thread or self._routing.place_for(action, self._origin)
        await self._aside(place, f"Override: {what}", [section(markup(lead)), said], broadcast=True)

    async def _aside(self, place: Place, text: str, blocks: list[Block], *, broadcast: bool) -> None:
        try:
            await self._posting.post(self._notice.id, place, text, [blocks, blocks[:1]], broadcast=broadcast)
        except SlackError as error:
            if error.reason not in CLOSED_TO_US:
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

    async def _answer(self, origin: Place) -> None:
        notice, notes, run = self._notice, self._notes, self._notice.run
        key, said = f"parts of {notice.id}", f"{run.agent}: {run.status}"
        sent = int(notes.get(key, 0))
        messages = await asyncio.to_thread(answer_messages, run)  # dense Markdown can take a second or two
        for n, forms in enumerate(messages[sent:], sent):
            await self._posting.post(f"{key} {n}", origin, said, forms)
            notes[key] = str(n + 1)
