"""An MCP server through which any MCP client can reach a person. It needs the `mcp` extra."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, cast

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import INVALID_PARAMS, ErrorData, JSONRPCError

from interlock.channels.view.typed_values import meant_as_json
from interlock.client.asking import Asking, see_through
from interlock.schemas.asks import Ask, AskResult
from interlock.schemas.codec import as_json
from interlock.schemas.errors import InterlockError
from interlock.schemas.exact import read_exactly


def mcp_server(asking_for: Callable[[Ask], Asking], timeout: float | None) -> MCPServer:
    """The caller chooses what to ask, never under which policy or in whose name."""
    server = MCPServer("interlock", log_level="WARNING")

    async def put(compose: Callable[[], Ask]) -> AskResult:
        try:
            asking = asyncio.create_task(see_through(asking_for(compose()), timeout))
            try:
                return await asyncio.shield(asking)
            finally:
                # The SDK cancels every await of a cancelled call, which would cut the withdrawal short.
                asking.cancel()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([asking])
        except (InterlockError, ValueError) as error:
            raise ToolError(str(error)) from error

    @server.tool()
    async def ask_human(question: str, options: list[str] | None = None) -> dict[str, Any]:
        """Ask a person for a fact or a choice, and wait for the answer. Give `options` if there are only a few.

        `answer` is null if nobody answered. An answer is not permission: for that, use request_authorization.
        """
        return _fields(await put(lambda: Ask.to_answer(question, options)), "answer")

    @server.tool()
    async def request_authorization(action: str, details: dict[str, Any] | None = None) -> dict[str, Any]:
        """Ask for permission to take an action, and wait for the decision. People see only `action` and `details`.

        Go ahead only if `approved` is true, and do exactly what you described.
        """
        return _fields(await put(lambda: Ask.to_approve(action, details)), "approved")

    return server


async def serve_stdio(server: MCPServer) -> None:
    """As `run_stdio_async`, but each line is read here first: the SDK would keep a repeated key's last value."""

    async def unambiguous() -> AsyncIterator[str]:
        async for raw in anyio.wrap_file(sys.stdin.buffer):
            line = raw.decode(errors="replace")
            if refusal := _refusal(line):
                await replies.send(SessionMessage(refusal))
            else:
                yield line

    async with stdio_server(cast("anyio.AsyncFile[str]", unambiguous())) as (requests, replies):
        protocol = server._lowlevel_server
        await protocol.run(requests, replies, protocol.create_initialization_options())


def _refusal(line: str) -> JSONRPCError | None:
    """None also for whatever is no call of a tool, which the SDK answers itself."""
    with suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
        request = json.loads(line)
        details = request["params"]["arguments"].get("details")
        try:
            read_exactly(line)
            if isinstance(details, str) and meant_as_json(details):  # some clients send an object as text
                read_exactly(details)
        except ValueError as error:
            problem = ErrorData(code=INVALID_PARAMS, message=f"the call is not usable JSON: {error}")
            return JSONRPCError(jsonrpc="2.0", id=request["id"], error=problem)
    return None


def _fields(result: AskResult, first: str) -> dict[str, Any]:
    return {name: as_json(getattr(result, name)) for name in (first, "status", "by", "note", "run_id")}
