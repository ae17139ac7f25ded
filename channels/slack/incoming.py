"""What Slack sends, whichever transport brought it. Nothing is acknowledged before its write is durable."""

import asyncio
import logging

import msgspec

from interlock.agents.channel import Deployment
from interlock.channels.slack import reading
from interlock.channels.slack.blocks import Block, markup, plain, section
from interlock.channels.slack.clicks import Clicks
from interlock.channels.slack.payloads import Click, Command, Event, Message, Payload, Submission
from interlock.channels.slack.replies import Replies
from interlock.channels.slack.routing import METADATA_KEY, SCOPE_APP, Place, Routing
from interlock.channels.slack.workspace import REFUSED_TOKEN, SlackError, Workspace
from interlock.channels.view.contents import inbox_url, title
from interlock.client import threads
from interlock.client.async_client import AsyncClient
from interlock.schemas.errors import ErrorCode, InterlockError
from interlock.schemas.files import with_notes
from interlock.schemas.idempotency import EventKey
from interlock.schemas.requests import PendingAction
from interlock.schemas.scope import Scope

log = logging.getLogger("interlock.slack")

# Slack allows three seconds, of which the network needs some.
ACK_WITHIN = 2.4
_RETRIED_FOR = 400.0
_MOST_LISTED = 20
_SAID_BY_A_PERSON = (None, "file_share", "me_message", "thread_broadcast")
_FINAL_REFUSALS = (ErrorCode.SESSION_BUSY, ErrorCode.TOO_LARGE, ErrorCode.UNKNOWN_AGENT, ErrorCode.BACKLOG_FULL)


class NotTaken(Exception):
    """Nothing may be acknowledged, so that Slack sends it again or shows the person an error."""


def ack_deadline() -> float:
    return asyncio.get_running_loop().time() + ACK_WITHIN


class Incoming:
    def __init__(self, workspace: Workspace, routing: Routing, deployment: Deployment) -> None:
        self._workspace = workspace
        self._routing = routing
        self._agents = deployment.agents
        self._people = deployment.people
        self._client = AsyncClient(deployment.address.url, namespace=deployment.address.namespace, channel="slack")
        self._replies = Replies(workspace)
        self._clicks = Clicks(workspace, routing, deployment, self._client, self._replies)

    async def owns(self, payload: Payload, deadline: float) -> bool:
        """One Slack app may be installed in several workspaces, so a good signature does not say which this is."""
        try:
            async with asyncio.timeout_at(deadline):
                return payload.installed_in == (await self._workspace.identity()).team
        except (SlackError, TimeoutError) as error:
            if isinstance(error, SlackError) and error.reason in REFUSED_TOKEN:
                log.error("%s; check the bot token", error)
                return False
            raise NotTaken(repr(error)) from error

    async def handle(self, payload: Payload, deadline: float) -> Block | None:
        """Returns the acknowledgement's body, if it has one."""
        if isinstance(payload, Click):
            await self._clicks.click(payload, deadline)
            return None
        if isinstance(payload, Submission):
            return await self._clicks.submit(payload, deadline)
        try:
            async with asyncio.timeout_at(deadline):
                if isinstance(payload, Command):
                    return await self._list_waiting(payload.user_id)
                await self._start_run(payload.event)
                return None
        except Exception as error:  # the app's people lookup may raise anything
            if isinstance(payload, Event):
                raise NotTaken(repr(error)) from error
            log.warning("could not list what is waiting: %r", error)
            return _private([section(plain("Interlock cannot list what is waiting just now. Try again."))])

    async def close(self) -> None:
        await self._replies.drain()
        await self._client.close()

    async def _start_run(self, message: Message) -> None:
        addressed = message.type == "app_mention" or message.channel_type == "im"
        if not addressed or not message.user or message.bot_id or message.subtype not in _SAID_BY_A_PERSON:
            return
        if message.uploads:
            # Downloads may outlast the acknowledgement's time. They go on, and Slack's next try finds the outcome.
            key = f"{message.channel}:{message.ts}"
            refusal = await self._workspace.remembered(key, _RETRIED_FOR, lambda: self._submit(message))
        else:
            refusal = await self._submit(message)
        if refusal:
            thread = message.thread_ts if message.thread_ts != message.ts else None  # where they wrote it
            self._replies.tell([Place(message.channel, thread)], message.user, refusal)

    async def _submit(self, message: Message) -> str | None:
        """Returns why no run starts now, if none does."""
        tenant, agent = self._routing.addressee(message.channel)
        if tenant not in await self._tenants_of(message.user):
            return "Refused: only members may start a run here."
        if agent is None:
            return "No agent listens here. The app has several, so its Slack(...) needs agent= or a Route."
        text, spec = reading.text_of(message, (await self._workspace.identity()).bot_user), self._agents[agent]
        taken = spec.takes_files
        files, unread = await reading.files_of(message, self._workspace, taken=taken)
        if not text and not files:
            return "\n".join([f"Say what {agent} should do.", *unread])
        thread = Place(message.channel, message.thread_ts or message.ts)
        scope = await self._scope(message, tenant, thread)
        ahead = await threads.waiting_runs(self._client, scope) if message.thread_ts else []
        try:
            run_id = await self._client.submit(
                agent,
                with_notes(text, unread),
                files=files,
                scope=scope,
                # Not the event's id: one message can arrive as two events, or again when it is edited.
                idempotency_key=EventKey(f"slack:{message.channel}:{message.ts}"),
                metadata={METADATA_KEY: msgspec.to_builtins(thread)},
            )
        except InterlockError as error:
            if error.code not in _FINAL_REFUSALS:
                raise
            return f"Not started: {error}"
        if ahead and ahead[0].run_id != run_id and spec.on_busy == "enqueue":
            return f"An earlier message in this thread waits for a decision. {agent} will read yours after that."
        return None

    async def _scope(self, message: Message, tenant: str, thread: Place) -> Scope:
        """People in a channel share the thread's session, unless they have one there from before that was so."""
        own = Scope(tenant, await self._people.name_of_slack_user(message.user), thread.session, app=SCOPE_APP)
        if message.channel.startswith("D") or (message.thread_ts and await threads.has_begun(self._client, own)):
            return own
        return msgspec.structs.replace(own, shared=True)

    async def _tenants_of(self, user: str) -> list[str]:
        voter = await self._workspace.voter(user)
        recognise = self._people.recognise
        return [tenant for tenant in self._routing.tenants if (await recognise(voter, tenant)).standing == "member"]

    async def _list_waiting(self, user: str) -> Block:
        """It names no arguments, since the asker may not be in the channel that shows them."""
        tenants = await self._tenants_of(user)
        if not tenants:
            return _private([section(plain("Refused: only members may see what is waiting."))])
        found = await asyncio.gather(*(self._client.pending(tenant=name, limit=_MOST_LISTED + 1) for name in tenants))
        waiting = sorted((action for actions in found for action in actions), key=lambda action: action.opened_at)
        blocks = [self._listed(action) for action in waiting[:_MOST_LISTED]]
        if len(waiting) > _MOST_LISTED:
            blocks.append(section(plain(f"These are the oldest {_MOST_LISTED}. The inbox lists them all.")))
        return _private(blocks or [section(plain("Nothing is waiting."))])

    def _listed(self, action: PendingAction) -> Block:
        what = f"{title(action)}, from {action.agent} for {action.scope.user or 'a program'}"
        link = inbox_url(action)
        where = f"<{link}|{action.id}>" if link else f"`{action.id}`"
        if not (action.question and action.question.plain):
            where += f" in <#{self._routing.channel_for(action)}>, {len(action.votes)} of {action.quorum} votes"
        return {"type": "section", "fields": [plain(what, 300), markup(where)]}


def _private(blocks: list[Block]) -> Block:
    return {"response_type": "ephemeral", "text": "What is waiting", "blocks": blocks}
