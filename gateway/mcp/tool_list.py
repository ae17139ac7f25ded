"""A gateway's tools as MCP lists them, and telling listeners when they change."""

import asyncio
import itertools
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from mcp import MCPError, types

from interlock.agents.gateway.declaration import Gateway
from interlock.agents.policies import ToolEffect
from interlock.channels.web.access import bearer_of
from interlock.gateway.mcp.exchange import TICK, TICKS_BETWEEN_SIGNS, Exchange
from interlock.schemas.calls import Offer
from interlock.schemas.errors import RedisUnavailableError, StateError

_WORKER_PATIENCE = 10.0  # a client that starts along with the workers may list only once
_WORKER_POLL = 0.1


class ToolList:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._offers: list[Offer] = []
        self._read_at = -math.inf
        self._reading = asyncio.Lock()

    async def listed_for(self, exchange: Exchange) -> list[types.Tool]:
        deadline = time.monotonic() + _WORKER_PATIENCE
        while (offers := await self._published(exchange)) is None:
            if exchange.stopping or time.monotonic() > deadline:
                raise MCPError(types.INTERNAL_ERROR, f"no worker serves the gateway {self._gateway.name}; start one")
            await asyncio.sleep(_WORKER_POLL)
        self._keep(offers)
        return [self._tool(offer) for offer in await self._gateway.offered_to(exchange.caller.scope, offers)]

    async def promises_structure(self, exchange: Exchange, tool: str) -> bool:
        if tool in self._gateway.own_tools:
            return False
        return any(each.name == tool and self._output_schema(each) for each in await self._recent(exchange))

    async def announce_changes(
        self, exchange: Exchange, begin: Callable[[], Awaitable[None]], params: dict[str, Any]
    ) -> None:
        """Until the server stops or the token ends. A change to a tool that this caller cannot see is none."""
        offers = await self._recent(exchange)
        seen = await self._gateway.offered_to(exchange.caller.scope, offers)
        await begin()
        for tick in itertools.count(1):
            await asyncio.sleep(TICK)
            if exchange.stopping:
                return
            if (latest := await self._recent(exchange)) is not offers:
                offers, before = latest, seen
                if (seen := await self._gateway.offered_to(exchange.caller.scope, offers)) != before:
                    await exchange.notify("notifications/tools/list_changed", params)
            if tick % TICKS_BETWEEN_SIGNS == 0:
                with suppress(RedisUnavailableError):
                    await bearer_of(exchange.request)
                await exchange.ping()

    async def _recent(self, exchange: Exchange) -> list[Offer]:
        """One read a tick serves the whole process. It is the same object for as long as nothing has changed."""
        async with self._reading:
            if time.monotonic() >= self._read_at + TICK:
                offers = None
                with suppress(RedisUnavailableError):
                    offers = await self._published(exchange)
                self._keep(self._offers if offers is None else offers)
        return self._offers

    def _keep(self, offers: list[Offer]) -> None:
        self._read_at = time.monotonic()
        if offers != self._offers:
            self._offers = offers

    async def _published(self, exchange: Exchange) -> list[Offer] | None:
        with suppress(StateError):  # no worker has started yet
            return await exchange.caller.client.calls.offers(self._gateway.name)
        return None

    def _tool(self, offer: Offer) -> types.Tool:
        hints = {"annotations": {"readOnlyHint": True}} if offer.effect == ToolEffect.READ else {}
        own = {
            "name": offer.name,
            "description": offer.description or None,
            "inputSchema": _without_headers(offer.parameters),
            "outputSchema": self._output_schema(offer),
        }
        return types.Tool.model_validate(hints | offer.more | own)

    def _output_schema(self, offer: Offer) -> dict[str, Any] | None:
        """A guarded result is only text."""
        return None if self._gateway.tool_result_guardrails else offer.more.get("outputSchema")


def _without_headers(schema: Any) -> Any:
    """`x-mcp-header` is for the hop to the tool's own server, which the worker makes."""
    if isinstance(schema, dict):
        return {k: _without_headers(v) for k, v in schema.items() if not (k == "x-mcp-header" and isinstance(v, str))}
    return [_without_headers(item) for item in schema] if isinstance(schema, list) else schema
