"""From what MCP servers list to an agent's tools, under names that every model provider takes."""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence

from interlock.agents.callbacks import describe_error
from interlock.agents.mcp.call import ServerTool
from interlock.agents.mcp.connection import connection_to
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.tools.tool import Tool
from interlock.schemas.codec import fingerprint

log = logging.getLogger("interlock.worker")

_LONGEST_NAME = 64
_SUFFIX = 8


async def discover(servers: Sequence[MCPTools], taken: Collection[str]) -> list[Tool]:
    """All servers or none, so that every worker arrives at the same names."""
    listings = await asyncio.gather(*(connection_to(server).tools() for server in servers))
    found = [
        (server, listed, re.sub(r"[^a-zA-Z0-9_-]", "_", server.prefix + listed.name))
        for server, listing in zip(servers, listings, strict=True)
        for listed in listing
    ]
    claims = Counter([*taken, *(plain for _, _, plain in found)])
    tools: list[Tool] = []
    for server, listed, plain in found:
        name = plain
        # No server keeps a contested name, so a call that was approved for one tool cannot reach a newcomer.
        if claims[plain] > 1 or not 0 < len(plain) <= _LONGEST_NAME:
            suffix = fingerprint(server.identity, listed.name)[:_SUFFIX]
            name = f"{plain[: _LONGEST_NAME - _SUFFIX - 1]}_{suffix}"
        try:
            if name != plain and name in claims:
                raise ValueError(f"the name {name} is taken")
            tools.append(ServerTool(server, listed, name, also_denied_as={plain, listed.name}))
        except Exception as error:
            log.warning("the tool %.130r of %s is left out: %s", listed.name, server.label, describe_error(error))
    return tools
