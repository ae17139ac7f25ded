"""The gateway's `serve` processes, and the program that calls through them."""

import asyncio
import json

from interlock import AsyncClient
from ops.chaos_rig.processes import Process, Processes
from ops.chaos_rig.workers import APP
from tests.support.servers import unused_port


class Doors:
    def __init__(self, processes: Processes) -> None:
        self.servers: dict[int, Process | None] = {unused_port(): None, unused_port(): None}
        self.caller: Process | None = None
        self._processes = processes
        self._tokens: list[str] = []

    async def issue_tokens(self, client: AsyncClient, tenants: list[str]) -> None:
        self._tokens = [(await client.tokens.create("agent", rights=["call"], tenant=each)).secret for each in tenants]

    async def fill(self) -> None:
        if died := [each.pid for each in (*self.servers.values(), self.caller) if each and each.poll() is not None]:
            raise RuntimeError(f"processes {died} ended by themselves")
        await asyncio.gather(self._call(), *map(self._serve, self.servers))

    async def _serve(self, port: int) -> None:
        command = ("interlock.cli", "serve", APP, f"--port={port}")
        self.servers[port] = self.servers[port] or await self._processes.start("server", *command, CHAOS_VERSION="1")

    async def _call(self) -> None:
        settings = {"CHAOS_PORTS": json.dumps(list(self.servers)), "CHAOS_TOKENS": json.dumps(self._tokens)}
        self.caller = self.caller or await self._processes.start("caller", "ops.chaos_rig.caller", **settings)
