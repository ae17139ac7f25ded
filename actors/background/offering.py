"""Publishing a gateway's tools, so that no `serve` process needs to reach its MCP servers."""

import asyncio
import time

from interlock.actors.gates.discovery import adopt_listings
from interlock.actors.runtime.services import Services
from interlock.agents.gateway.declaration import Gateway
from interlock.schemas.codec import canonical

OFFER_EVERY = 0.25
_KEEP = 5.0  # seconds for which a list is kept whose server has not said that it changed


class Offering:
    def __init__(self, services: Services, gateway: Gateway) -> None:
        self._services = services
        self._gateway = gateway
        self._published: object = None
        self._published_at = 0.0

    async def keep_fresh(self) -> None:
        gateway, whole = self._gateway, True
        if gateway.mcp_servers:
            from interlock.agents.mcp.connection import connection_to  # needs the extra

            connections = [connection_to(server) for server in gateway.mcp_servers]
            await asyncio.gather(*(each.refresh(keep=_KEEP) for each in connections))
            adopt_listings(self._services, gateway)
            whole = all(each.listing is not None for each in connections)
        changed = gateway.tools is not self._published
        if changed or time.monotonic() - self._published_at > _KEEP:  # a failover may have lost it
            # A worker that cannot reach a server takes nothing away from another's list. Nor does an older worker.
            published = await self._services.calls.offers(gateway.name) if changed and not whole else None
            kept = [each for each in published or () if each.name not in gateway.tools and each.also_denied_as]
            self._published, self._published_at = gateway.tools, time.monotonic()
            await self._services.calls.offer(gateway.name, canonical([*gateway.offers(), *kept]), replace=changed)
