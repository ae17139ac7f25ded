"""One workspace's Web API: sending messages, and finding out who people are."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from typing import Any, NamedTuple, TypeVar

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from interlock.agents.people import SLACK_PREFIX
from interlock.channels.slack.blocks import Block
from interlock.channels.slack.posted import PASSING
from interlock.channels.slack.routing import Place
from interlock.channels.waits import Waits
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import InterlockError
from interlock.schemas.text import unquoted

log = logging.getLogger("interlock.slack")

T = TypeVar("T")

# How long someone who has left a group or the workspace may still count.
FRESH_FOR = 30.0
REFUSED_TOKEN = frozenset({"invalid_auth", "not_authed", "account_inactive", "token_revoked", "not_allowed_token_type"})
_TIMEOUT = 10
_DOWNLOAD_TIMEOUT = 60
_FILE_HOSTS = ("https://files.slack.com", "https://files.slack-gov.com")
_HISTORY_SCOPES = "the scopes channels:history, groups:history and im:history"
_NOT_FULL_MEMBER = ("deleted", "is_bot", "is_restricted", "is_ultra_restricted", "is_stranger")
# `chat.update` forgets `parse` unless it is sent again.
_INERT = {"parse": "none", "link_names": False}


class SlackError(InterlockError):
    """A call failed. `reason` is Slack's error code, or `unreachable`."""

    def __init__(self, method: str, reason: str, retry_after: float | None = None) -> None:
        super().__init__(f"Slack's {method} failed: {reason}")
        self.reason = reason
        self.retry_after = retry_after


class Identity(NamedTuple):
    team: str
    bot_user: str


def web_client(token: str | None = None) -> AsyncWebClient:
    url = unquoted(os.environ.get("SLACK_API_URL", "")) or AsyncWebClient.BASE_URL
    return AsyncWebClient(token, base_url=url, timeout=_TIMEOUT, retry_handlers=[])


async def call(client: AsyncWebClient, method: str, **request: Any) -> Any:
    try:
        return (await client.api_call(method, **request)).data
    except SlackApiError as error:
        answer = getattr(error.response, "data", None)
        reason = answer.get("error") if isinstance(answer, dict) else None
        wait = error.response.headers.get("Retry-After", "")
        raise SlackError(method, reason or "unreachable", float(wait) if wait.isdecimal() else None) from None
    except (aiohttp.ClientError, OSError) as error:
        raise SlackError(method, "unreachable") from error


def _wait_asked_for(error: Exception) -> float | None:
    shared = isinstance(error, SlackError) and error.reason in PASSING | REFUSED_TOKEN
    return (getattr(error, "retry_after", None) or 0) if shared else None


class Workspace:
    """Posts to a conversation share a wait, as do its edits, which Slack counts apart. Both raise `Postponed` in it."""

    def __init__(self, token: str, user_groups: Mapping[str, str]) -> None:
        self.user_groups = user_groups
        self._client = web_client(token)
        self._lookups: dict[str, tuple[float, asyncio.Task[Any]]] = {}
        self._waits = Waits(_wait_asked_for)

    async def post(
        self,
        place: Place,
        text: str,
        blocks: list[Block],
        *,
        broadcast: bool = False,
        unless_since: float | None = None,
    ) -> tuple[str, str]:
        """Returns the message's channel and `ts`. One since `unless_since` with the same first block id is reused."""
        options = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        if broadcast and place.thread:
            options["reply_broadcast"] = True
        async with self._waits.turn(f"posts to {place.channel}"):
            if not (ts := unless_since and await self._find(place, blocks[0]["block_id"], unless_since)):
                sent = await self._send("chat.postMessage", place, text, blocks, **options)
                return sent["channel"], sent["ts"]
        await self.update(place.channel, ts, text, blocks)  # it shows what was so at the earlier try
        return place.channel, ts

    async def update(self, channel: str, ts: str, text: str, blocks: list[Block]) -> None:
        async with self._waits.turn(f"edits in {channel}"):
            await self._send("chat.update", Place(channel), text, blocks, ts=ts)

    async def whisper(self, place: Place, user: str, text: str, blocks: list[Block]) -> None:
        await self._send("chat.postEphemeral", place, text, blocks, user=user)

    async def open(self, trigger_id: str, view: Block) -> None:
        await call(self._client, "views.open", json={"trigger_id": trigger_id, "view": view})

    async def replace(self, view_id: str, view: Block) -> None:
        await call(self._client, "views.update", json={"view_id": view_id, "view": view})

    async def identity(self) -> Identity:
        found = await self.remembered("identity", float("inf"), lambda: call(self._client, "auth.test"))
        return Identity(found["team_id"], found["user_id"])

    async def voter(self, user: str, approvers: Collection[str] = ()) -> Voter:
        """Only groups among `approvers` are looked up, since Slack allows few such calls."""
        if not await self.remembered(user, FRESH_FOR, lambda: self._is_member(user)):
            return Voter(SLACK_PREFIX + user, "slack", "guest")
        named = [name for name in self.user_groups if f"group:{name}" in approvers]
        members = await asyncio.gather(*(self._group(self.user_groups[name]) for name in named))
        groups = tuple(name for name, users in zip(named, members, strict=True) if user in users)
        return Voter(SLACK_PREFIX + user, "slack", "member", groups)

    async def file_info(self, file_id: str) -> Any:
        return (await call(self._client, "files.info", params={"file": file_id}))["file"]

    async def download(self, address: str, most: int) -> bytes:
        """Stops soon after `most` bytes. The token goes only to Slack, so no redirection is followed."""
        url, client, data = URL(address), self._client, bytearray()
        if str(url.origin()) not in (*_FILE_HOSTS, str(URL(client.base_url).origin())):
            raise SlackError("download", "the file is kept outside Slack")
        headers, timeout = {"Authorization": f"Bearer {client.token}"}, aiohttp.ClientTimeout(_DOWNLOAD_TIMEOUT)
        try:
            async with aiohttp.request(
                "GET", url, headers=headers, allow_redirects=False, timeout=timeout, proxy=client.proxy
            ) as response:
                # Without the scope, Slack gives its sign-in page or the way there.
                if response.status in (302, 401, 403) or (response.ok and response.content_type == "text/html"):
                    raise SlackError("download", "refused; the app needs the scope files:read")
                if response.status != 200:
                    raise SlackError("download", f"status {response.status}")
                while len(data) <= most and (chunk := await response.content.readany()):
                    data += chunk
        except (aiohttp.ClientError, OSError) as error:
            raise SlackError("download", "unreachable") from error
        return bytes(data)

    async def _send(self, method: str, place: Place, text: str, blocks: list[Block], **more: Any) -> Any:
        thread = {"thread_ts": place.thread} if place.thread else {}
        message = {"channel": place.channel, "text": text, "blocks": blocks}
        return await call(self._client, method, json=message | thread | _INERT | more)

    async def _find(self, place: Place, block_id: str, since: float) -> str | None:
        """If Slack will not let the app look, a second card is better than none."""
        method = "conversations.replies" if place.thread else "conversations.history"
        query = {"channel": place.channel, "oldest": f"{since:.6f}", "limit": "200"}
        query |= {"ts": place.thread} if place.thread else {}
        bot = (await self.identity()).bot_user
        while True:
            try:
                page = await call(self._client, method, params=query)
            except SlackError as error:
                if _wait_asked_for(error) is not None:
                    raise
                log.warning("%s, so a message may be repeated; the app needs %s", error, _HISTORY_SCOPES)
                return None
            for message in page["messages"]:
                if message.get("user") == bot and (message.get("blocks") or [{}])[0].get("block_id") == block_id:
                    return str(message["ts"])
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return None
            query["cursor"] = cursor

    async def _is_member(self, user_id: str) -> bool:
        try:
            user = (await call(self._client, "users.info", params={"user": user_id}))["user"]
        except SlackError as error:
            if error.reason in ("user_not_found", "user_not_visible"):
                return False
            raise
        # On Enterprise Grid a member's own team may be another of the organisation's.
        teams = {user.get("team_id"), *user.get("enterprise_user", {}).get("teams", ())}
        return (await self.identity()).team in teams and not any(user.get(flag) for flag in _NOT_FULL_MEMBER)

    async def _group(self, group: str) -> list[str]:
        async def members() -> list[str]:
            try:
                return list((await call(self._client, "usergroups.users.list", params={"usergroup": group}))["users"])
            except SlackError as error:
                if error.reason not in ("no_such_subteam", "plan_upgrade_required", "missing_scope"):
                    raise
                log.error("user group %s counts as empty: %s", group, error)
                return []

        return await self.remembered(group, FRESH_FOR, members)

    async def remembered(self, key: str, seconds: float, look_up: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Simultaneous askers share one call. It outlives an asker who runs out of time, for their next try."""
        now = time.monotonic()
        self._lookups = {
            name: (until, task)
            for name, (until, task) in self._lookups.items()
            if not task.done() or (not task.cancelled() and task.exception() is None and now < until)
        }
        if key not in self._lookups:
            self._lookups[key] = now + seconds, asyncio.create_task(look_up())
        found: T = await asyncio.shield(self._lookups[key][1])
        return found
