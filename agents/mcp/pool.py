"""One worker's MCP connections that belong to a tenant. Each serves one tenant and one set of credentials."""

import asyncio
import gc
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from interlock.agents.mcp.declaration import MCPTools
from interlock.schemas.codec import fingerprint

IDLE_SECONDS = 60.0
MOST_IDLE = 100


@dataclass
class _Entry:
    server: MCPTools
    users: int = 0
    used_at: float = 0.0

    @property
    def is_idle(self) -> bool:
        """A call that has outlived its step may still bring a result."""
        return not self.users and not any(each.is_calling for each in self.server.connections.values())


class Pool:
    def __init__(self, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._spawn = spawn
        self._closed = 0
        self._entries: dict[str, _Entry] = {}
        self._unused: OrderedDict[str, _Entry] = OrderedDict()

    def lend(self, declared: MCPTools, tenant: str, headers: dict[str, str], until: ExitStack) -> MCPTools:
        options = declared.trusted, declared.prefix, declared.timeout, declared.approval and declared.approval.terms
        key = fingerprint(tenant, declared.identity, headers, options)
        entry = self._entries.get(key) or self._entries.setdefault(key, _Entry(declared.own_copy(headers)))
        entry.users += 1
        self._unused.pop(key, None)
        until.callback(self._take_back, key, entry)
        return entry.server

    async def close_idle(self) -> None:
        self._close(lambda entry: time.monotonic() - entry.used_at > IDLE_SECONDS)

    async def close(self) -> None:
        await asyncio.gather(*(entry.server.disconnect() for entry in self._entries.values()))

    def _take_back(self, key: str, entry: _Entry) -> None:
        entry.users -= 1
        if not entry.users:
            entry.used_at, self._unused[key] = time.monotonic(), entry
            if len(self._unused) > MOST_IDLE:
                self._close(lambda _: len(self._unused) > MOST_IDLE)

    def _close(self, is_due: Callable[[_Entry], bool]) -> None:
        for key, entry in list(self._unused.items()):
            if not is_due(entry):
                return
            if entry.is_idle:
                del self._entries[key], self._unused[key]
                self._spawn(self._disconnect(entry.server))

    async def _disconnect(self, server: MCPTools) -> None:
        await server.disconnect()
        self._closed += 1
        if self._closed % MOST_IDLE == 0:
            gc.collect()  # each leaves 40 KB in cycles, and a worker seldom collects what has lived so long
