"""`upstream PORT` is an MCP server with one tool. `fastmcp PORT URL` is FastMCP's proxy in front of it."""

import asyncio
import sys
from itertools import count


def upstream(port: int) -> None:
    from mcp.server import MCPServer

    server, served = MCPServer("upstream", log_level="WARNING"), count(1)

    @server.tool()
    async def look_up(order: int) -> str:
        """Look an order up."""
        return f"order {order} is call {next(served)}"

    server.run("streamable-http", host="127.0.0.1", port=port)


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
    upstream(int(port)) if name == "upstream" else asyncio.run(fastmcp(int(port), *more))
