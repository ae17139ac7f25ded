"""From what MCP servers list to an agent's tools."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping

from interlock.agents.callbacks import describe_error
from interlock.agents.gateway.declaration import Gateway
from interlock.agents.mcp.call import ServerTool
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.listing import Listing
from interlock.agents.mcp.naming import LONGEST_NAME, plain_name, suffixed_name
from interlock.agents.tools.tool import Tool

log = logging.getLogger("interlock.worker")


def tools_of(
    listings: Mapping[MCPTools, Listing],
    taken: Collection[str],
    gateway: Gateway | None = None,
) -> list[Tool]:
    """Of all servers at once, so that every worker arrives at the same names. Unchanged tools are not made again."""
    found = [
        (server, remote, listed, plain_name(server.prefix + remote))
        for server, listing in listings.items()
        for remote, listed in listing.items()
    ]
    claims = Counter([*taken, *(plain for *_, plain in found)])
    before = {server: server.made.get(gateway, {}) for server in listings}
    for server in listings:
        server.made[gateway] = {}
    tools: list[Tool] = []
    for server, remote, listed, plain in found:
        # No server keeps a contested name, so a call that was approved for one tool cannot reach a newcomer.
        name = plain if claims[plain] == 1 and 0 < len(plain) <= LONGEST_NAME else suffixed_name(server, remote)
        try:
            if name != plain and name in claims:
                raise ValueError(f"the name {name} is taken")
            known = before[server].get(name)
            if not isinstance(known, ServerTool) or known.source != (server, remote, listed):
                known = ServerTool(name, server, remote, listed, gateway)
            server.made[gateway][name] = known
            tools.append(known)
        except Exception as error:
            log.warning("the tool %.130r of %s is left out: %s", remote, server.label, describe_error(error))
    return tools
