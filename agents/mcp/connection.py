"""One worker's connection to one MCP server. It tells a call that was never sent from one whose answer was lost."""

import asyncio
import contextvars
import logging
from contextlib import AsyncExitStack, suppress
from typing import Any

import httpx2
from mcp import Client, ClientSession, MCPError, StdioServerParameters, types
from mcp.client import MCPMessage, SendNext
from mcp.client.streamable_http import streamable_http_client

from interlock.agents.callbacks import describe_error
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.results import mended
from interlock.agents.values.validation import Validator
from interlock.schemas.errors import OutcomeUnknownError, SchemaError, ToolServerError

log = logging.getLogger("interlock.worker")

_CONNECT_TIMEOUT = 60.0  # a package runner may have to fetch the server first
_PROBE_TIMEOUT = 10.0
_MAX_PAGES = 1000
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
        self._listed: list[types.Tool] = []
        self._holder: asyncio.Task[None] | None = None
        self._reviving: asyncio.Task[ClientSession] | None = None
        self._hang_up = asyncio.Event()
        self._calls = 0

    async def tools(self) -> list[types.Tool]:
        await self._live()
        return self._listed

    async def call(
        self, name: str, arguments: dict[str, Any], responses: dict[str, Any] | None, state: str | None
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Raises `ToolServerError` if nothing was sent, and `MCPError` if the server refused."""
        session = await self._live()
        self._calls += 1
        try:
            return await session.call_tool(
                name, arguments, input_responses=responses, request_state=state, allow_input_required=True
            )
        except Exception as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout) and self._cannot_resume(
                session
            ):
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
        if self._calls and self._session is not None:
            return self._session
        if self._reviving is None or self._reviving.done():
            # Shared by all who wait, so it carries no one run's context.
            self._reviving = asyncio.create_task(self._revive(), context=contextvars.Context())
        return await asyncio.shield(self._reviving)

    async def _revive(self) -> ClientSession:
        """An idle connection is tried first: a call sent down a dead one would be in doubt for no reason."""
        if (session := self._session) is not None:
            with suppress(Exception):
                await asyncio.wait_for(session.list_tools(), _PROBE_TIMEOUT)
                return session
        await self._drop()
        opened: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._hang_up.clear()
        self._holder = asyncio.create_task(self._hold(opened))
        try:
            return await asyncio.wait_for(opened, _CONNECT_TIMEOUT)
        except Exception as error:
            await self._drop()
            raise self._unreachable(error) from error

    async def _drop(self) -> None:
        if (holder := self._holder) is not None:
            if self._session is None and not self._hang_up.is_set():
                holder.cancel()
            self._session = None
            self._hang_up.set()
            await asyncio.wait([holder])

    async def _hold(self, opened: asyncio.Future[ClientSession]) -> None:
        """The SDK's client must be entered and left by one task."""
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(await self._client(stack))
                try:
                    self._listed = await _all_pages(client.session)
                    opened.set_result(client.session)
                    self._session = client.session
                    await self._hang_up.wait()
                except asyncio.CancelledError:
                    return  # leaving in the ordinary way lets the SDK end the child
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
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(_PROBE_TIMEOUT, read=None))
            await stack.enter_async_context(http)
            target = streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
        return Client(
            target,
            elicitation_callback=self._cancel_question,
            middleware=[self._without_malformed_tools],
            validate_tool_results=False,  # that could only raise after the effect
            cache=None,
        )

    async def _without_malformed_tools(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        """The SDK would refuse a whole page for one of them."""
        result = await call_next(message)
        if message.method == "tools/call":
            return mended(result)
        if message.method != "tools/list":
            return result
        usable = []
        for tool in result["tools"]:
            tool.pop("outputSchema", None)
            try:
                schema = types.Tool.model_validate(tool).input_schema
                if schema.get("type") != "object":
                    raise SchemaError("its input schema does not describe an object")
                Validator(schema, what="its input schema")
                usable.append(tool)
            except (ValueError, SchemaError) as error:
                if self._session is None:  # and not again at each probe
                    log.warning("the tool %.130r of %s is left out: %s", tool.get("name"), self._server.label, error)
        return result | {"tools": usable}

    async def _cancel_question(self, context: object, params: object) -> types.ElicitResult:
        log.warning("%s asked a question in mid-call, as older servers do; that cannot wait", self._server.label)
        return types.ElicitResult(action="cancel")

    def _unreachable(self, error: Exception) -> ToolServerError:
        unreachable = ToolServerError(f"{self._server.label} cannot be reached ({_cause(error)})")
        unreachable.retryable = not isinstance(error, FileNotFoundError | PermissionError)
        return unreachable


async def _all_pages(session: ClientSession) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        tools |= {tool.name: tool for tool in page.tools}
        if (cursor := page.next_cursor) is None:
            return list(tools.values())
    raise ValueError(f"its list of tools does not end within {_MAX_PAGES} pages")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return describe_error(error)
