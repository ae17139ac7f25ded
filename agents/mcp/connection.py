"""One worker's connection to one MCP server. It tells a call that was never sent from one whose answer was lost."""

import asyncio
import contextvars
import logging
import math
import time
from contextlib import AsyncExitStack, suppress
from typing import Any

import httpx2
from mcp import Client, ClientSession, MCPError, StdioServerParameters, types
from mcp.client import MCPMessage, SendNext
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.shared.dispatcher import ProgressFnT

from interlock.agents.callbacks import describe_error
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.listing import Listing, mended_page, read_listing
from interlock.agents.mcp.posting import NEVER_SENT, Poster, Result, certificates, explain_refusal
from interlock.agents.mcp.results import mended
from interlock.schemas.errors import OutcomeUnknownError, ToolServerError
from interlock.schemas.limits import MAX_MCP_EVENT_BYTES

log = logging.getLogger("interlock.worker")

_CONNECT_TIMEOUT = 60.0  # a package runner may have to fetch the server first
_PROBE_TIMEOUT = 10.0
_REFRESH_PATIENCE = 2.0  # how long a model call waits for a newer list
_REFRESH_PAUSE = 10.0  # and how long none does after that, or after a failure
_KNOWN_ALIVE = 1.0
_NO_ANSWER = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)


def connection_to(server: MCPTools) -> "Connection":
    """The running worker's own: a connection belongs to one event loop."""
    loop = asyncio.get_running_loop()
    connection: Connection = server.connections.get(loop) or server.connections.setdefault(loop, Connection(server))
    return connection


class Connection:
    def __init__(self, server: MCPTools) -> None:
        self._server = server
        self._session: ClientSession | None = None
        self._poster: Poster | None = None
        self.listing: Listing | None = None
        self.for_models: Listing = {}  # so that a new title changes nothing for an agent
        self.name = ""  # what the server calls itself
        # On the monotonic clock. A list is as old as the request for it, since it may change while it is read.
        self._listed_at = self._changed_at = self._heard_at = self._paused_until = -math.inf
        self._ttl = 0.0
        self._holder: asyncio.Task[None] | None = None
        self._reviving: asyncio.Task[ToolServerError | None] | None = None
        self._listener: asyncio.Task[None] | None = None
        self._hang_up = asyncio.Event()
        self._calls = 0

    @property
    def is_calling(self) -> bool:
        return self._calls > 0

    async def relist(self, since: float | None = None) -> None:
        """Gets a list that is no older than `since`, or than now. Raises `ToolServerError`, and keeps the old one."""
        since = time.monotonic() if since is None else since
        while self._listed_at < since:
            if self._reviving is None or self._reviving.done():
                # Shared by all who wait, so it carries no one run's context.
                self._reviving = asyncio.create_task(self._try_to_revive(), context=contextvars.Context())
            if failure := await asyncio.shield(self._reviving):
                raise failure

    async def refresh(self, *, keep: float = 0) -> None:
        """Replaces a list that has changed, or has expired and is older than `keep`, if the server is quick."""
        now = time.monotonic()
        since = max(self._changed_at, now - max(self._ttl, keep))
        if self._listed_at >= since or now < self._paused_until:
            return
        try:
            await asyncio.wait_for(self.relist(since), _REFRESH_PATIENCE)
        except (ToolServerError, TimeoutError) as error:
            if now >= self._paused_until:
                log.warning("the last list of %s is kept: %s", self._server.label, str(error) or "it is slow to answer")
            self._paused_until = time.monotonic() + _REFRESH_PAUSE

    async def call(
        self,
        name: str,
        arguments: dict[str, Any],
        responses: dict[str, Any] | None,
        state: str | None,
        *,
        free: bool,
        on_progress: ProgressFnT | None = None,
    ) -> Result:
        """Raises `ToolServerError` if nothing was sent, and `MCPError` if the server refused."""
        if free:
            await self.refresh(keep=math.inf)  # only if a change has been announced
        session = await self._live()
        # A `free` call has passed the gates unasked, perhaps on a list from before a reconnect.
        listed = (self.listing or {}).get(name)
        if free and not (listed and listed.read_only):
            raise ToolServerError(f"{self._server.label} no longer lists this tool as read-only")
        self._calls += 1
        try:
            if listed and self._poster and self._poster.is_usable:
                given = {"name": name, "arguments": arguments, "inputResponses": responses, "requestState": state}
                params = {key: value for key, value in given.items() if value is not None}
                result = await self._poster.call(params, listed.schema, on_progress)
            else:
                result = await session.call_tool(
                    name,
                    arguments,
                    progress_callback=on_progress,
                    input_responses=responses,
                    request_state=state,
                    allow_input_required=True,
                )
            self._heard_at = time.monotonic()
            return result
        except Exception as error:
            did_not_connect = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if isinstance(error, NEVER_SENT) or (did_not_connect and self._cannot_resume(session)):
                raise self._unreachable(error) from error
            if isinstance(error, MCPError) and self._is_refusal(error):
                raise
            raise OutcomeUnknownError(f"{self._server.label} gave no answer ({_cause(error)})") from error
        finally:
            self._calls -= 1

    async def close(self) -> None:
        if self._reviving is not None:
            self._reviving.cancel()
            await asyncio.wait([self._reviving])
        await self._drop()

    @staticmethod
    def _cannot_resume(session: ClientSession) -> bool:
        """With an older server, a failure to connect may come from resuming the stream of a call that was sent."""
        return session.discover_result is not None

    def _is_refusal(self, error: MCPError) -> bool:
        # The SDK reports a gateway's 502 or 504 as an internal error, and the call may have run behind it.
        return error.code not in _NO_ANSWER and not (self._server.url and error.code == types.INTERNAL_ERROR)

    async def _live(self) -> ClientSession:
        """An idle connection is tried first: a call sent down a dead one would be in doubt for no reason."""
        failure = ToolServerError(f"{self._server.label} has closed the connection")
        if self._session is None or not (self._calls or time.monotonic() < self._heard_at + _KNOWN_ALIVE):
            try:
                await self.relist()
            except ToolServerError as error:
                failure = error
        if self._session is None:
            raise failure
        return self._session

    async def _try_to_revive(self) -> ToolServerError | None:
        """The failure is returned, since all who waited may have left."""
        try:
            await self._revive()
        except Exception as error:
            return self._unreachable(error)
        return None

    async def _revive(self) -> None:
        if (session := self._session) is not None:
            try:
                return await asyncio.wait_for(self._list(session), _PROBE_TIMEOUT)
            except Exception as error:
                # Connecting again would cut calls short, or end a program that still answers and may hold state.
                answered = isinstance(error, ValueError) or (isinstance(error, MCPError) and self._is_refusal(error))
                if self._calls or (answered and self._server.url is None):
                    raise
        await self._drop()
        opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._hang_up.clear()
        self._holder = asyncio.create_task(self._hold(opened))
        try:
            await asyncio.wait_for(opened, _CONNECT_TIMEOUT)
        except Exception:
            await self._drop()
            raise

    async def _list(self, session: ClientSession) -> None:
        began = time.monotonic()
        listing, self._ttl = await read_listing(session)
        if listing != self.listing:  # in any order
            self.listing = listing
            self.for_models = {name: listed._replace(more={}) for name, listed in listing.items()}
        self._listed_at, self._heard_at = began, time.monotonic()
        offered = session.discover_result and session.discover_result.capabilities.tools
        if offered and offered.list_changed and (self._listener is None or self._listener.done()):
            self._listener = asyncio.create_task(self._listen(session))

    async def _listen(self, session: ClientSession) -> None:
        """Since 2026-07-28 changes are told only to those who ask. If the stream ends, the next listing asks again."""
        with suppress(Exception):
            async with listen(session, tools_list_changed=True) as changes:
                if changes.honored.tools_list_changed:
                    self._changed()  # nobody was listening before this, and nobody is after the loop
                    with suppress(SubscriptionLost):
                        async for _ in changes:
                            self._changed()
                    self._changed()

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()
            self._paused_until = -math.inf

    def _changed(self) -> None:
        self._changed_at = time.monotonic()

    async def _drop(self) -> None:
        if (holder := self._holder) is not None:
            if self._session is None and not self._hang_up.is_set():
                holder.cancel()
            self._session = None
            self._hang_up.set()
            await asyncio.wait([holder])

    async def _hold(self, opened: asyncio.Future[None]) -> None:
        """The SDK's client must be entered and left by one task."""
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(await self._client(stack))
                try:
                    await self._list(client.session)
                    self.name = client.session.server_info.name if client.session.server_info else ""
                    opened.set_result(None)
                    self._session = client.session
                    await self._hang_up.wait()
                except asyncio.CancelledError:
                    return  # leaving in the ordinary way lets the SDK end the child
                finally:
                    if self._listener is not None:
                        self._listener.cancel()
                        await asyncio.wait([self._listener])
        except Exception as error:
            if opened.done():
                log.warning("the connection to %s broke: %s", self._server.label, _cause(error))
            else:
                opened.set_exception(error)
        finally:
            self._session = None

    async def _client(self, stack: AsyncExitStack) -> Client:
        server = self._server
        target: Any
        if server.url is None:
            target = StdioServerParameters(command=server.command[0], args=server.command[1:], env=server.env)
        else:
            # The tool's own timeout bounds a call.
            self._poster = Poster(server.url, server.headers, _PROBE_TIMEOUT)
            await stack.enter_async_context(self._poster.http)
            http = httpx2.AsyncClient(
                headers=server.headers,
                timeout=httpx2.Timeout(_PROBE_TIMEOUT, read=None),
                verify=certificates(),
                event_hooks={"response": [self._poster.observe, explain_refusal]},
            )
            await stack.enter_async_context(http)
            target = streamable_http_client(
                server.url, http_client=http, max_sse_event_size=MAX_MCP_EVENT_BYTES, keep_open_on_network_error=True
            )
        return Client(
            target,
            elicitation_callback=self._cancel_question,
            message_handler=self._hear,
            middleware=[self._mend],
            validate_tool_results=False,  # that could only raise after the effect
            cache=None,
        )

    async def _mend(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        result = await call_next(message)
        if message.method == "tools/list":
            if self._poster is not None:
                self._poster.introduce_as(message.meta)
            return mended_page(result, self._server.label)
        return mended(result) if message.method == "tools/call" else result

    async def _cancel_question(self, context: object, params: object) -> types.ElicitResult:
        log.warning("%s asked a question in mid-call, as older servers do; that cannot wait", self._server.label)
        return types.ElicitResult(action="cancel")

    def _unreachable(self, error: Exception) -> ToolServerError:
        unreachable = ToolServerError(f"{self._server.label} cannot be reached ({_cause(error)})")
        unreachable.retryable = not isinstance(error, FileNotFoundError | PermissionError)
        return unreachable


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return describe_error(error)
