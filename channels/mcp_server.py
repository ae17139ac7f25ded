"""An MCP server through which any MCP client can reach a person. It needs the `mcp` extra."""

import asyncio
from collections.abc import Callable
from typing import Any

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from interlock.broker.asking import ask_and_wait
from interlock.broker.async_client import AsyncClient
from interlock.schemas.asks import Ask, AskResult
from interlock.schemas.codec import as_json
from interlock.schemas.errors import InterlockError
from interlock.schemas.scope import Scope


def mcp_server(client: AsyncClient, policy: str, scope: Scope, timeout: float | None) -> MCPServer:
    """The caller chooses what to ask, never under which policy or in whose name."""
    server = MCPServer("interlock", log_level="WARNING")

    async def put(compose: Callable[[], Ask]) -> AskResult:
        try:
            asking = asyncio.create_task(ask_and_wait(client, policy, compose(), scope=scope, timeout=timeout))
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


def _fields(result: AskResult, first: str) -> dict[str, Any]:
    return {name: as_json(getattr(result, name)) for name in (first, "status", "by", "note", "run_id")}
