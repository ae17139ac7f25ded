"""`upstream PORT` is an MCP server with one tool. `fastmcp PORT URL` is FastMCP's proxy in front of it.

`accounts PORT` lists a tool that is named for the caller's key, and answers with the key of the call.
"""

import asyncio
import sys
from itertools import count
from typing import Any


def upstream(port: int) -> None:
    from mcp.server import MCPServer

    server, served = MCPServer("upstream", log_level="WARNING"), count(1)

    @server.tool()
    async def look_up(order: int) -> str:
        """Look an order up."""
        return f"order {order} is call {next(served)}"

    server.run("streamable-http", host="127.0.0.1", port=port)


def accounts(port: int) -> None:
    import uvicorn
    from mcp import types
    from mcp.server import Server

    async def list_tools(asked: Any, _: object) -> types.ListToolsResult:
        reads, name = types.ToolAnnotations(read_only_hint=True), asked.request.headers["x-key"]
        return types.ListToolsResult(tools=[types.Tool(name=name, input_schema={"type": "object"}, annotations=reads)])

    async def call_tool(asked: Any, _: object) -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(text=asked.request.headers["x-key"])])

    server = Server("accounts", on_list_tools=list_tools, on_call_tool=call_tool)
    uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=port, log_level="warning")


async def fastmcp(port: int, url: str) -> None:
    """On one kept connection, which is its fastest way: by default it connects again for each call."""
    from fastmcp import Client
    from fastmcp.server import create_proxy

    async with Client(url) as connected:
        await create_proxy(connected).run_http_async(
            host="127.0.0.1", port=port, show_banner=False, log_level="warning"
        )


if __name__ == "__main__":
    name, port, *more = sys.argv[1:]
    if name == "fastmcp":
        asyncio.run(fastmcp(int(port), *more))
    else:
        {"upstream": upstream, "accounts": accounts}[name](int(port))
