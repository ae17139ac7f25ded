"""`connect`: a gateway for MCP clients that start a program."""

import asyncio
from typing import Annotated

import typer

from interlock.cli import options

commands = options.Commands("Gate another agent")


@commands.command()
def connect(
    gateway: Annotated[str, typer.Argument(metavar="GATEWAY", callback=options.name, help="The gateway's name.")],
    url: Annotated[str | None, typer.Option(help="Of `interlock serve`. Default: INTERLOCK_URL.")] = None,
    token: Annotated[str | None, typer.Option(help="With the call right. Default: INTERLOCK_TOKEN.")] = None,
) -> None:
    """Serve a gateway's tools over MCP on standard input and output."""
    from interlock.gateway.mcp.relay import relay
    from interlock.gateway.wire import Server

    asyncio.run(relay(Server.at(url, token), gateway))
