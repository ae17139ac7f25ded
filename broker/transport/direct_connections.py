"""The short way to a partition's server: a connection that is kept in hand, and a command that is packed in C.

It takes a third of the CPU that a command takes through redis-py's pool. It handles no trouble of any kind. After the
first, a partition's commands go through redis-py until one of those gets through.
"""

import asyncio
from collections import defaultdict
from typing import Any

from hiredis import pack_command
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from interlock.broker.transport.topology import SOCKET_TIMEOUT, Cluster, Server

_MOST_KEPT = 32


class DirectConnections:
    def __init__(self, topology: Server | Cluster) -> None:
        self._topology = topology
        self._idle: defaultdict[str, list[AbstractConnection]] = defaultdict(list)
        self._kept = 0
        self._clear: set[str] = set()

    async def execute(self, key: str, command: tuple[Any, ...]) -> Any:
        """The command must be safe to send twice."""
        if key in self._clear:
            try:
                return await self._directly(key, command)
            except (exceptions.RedisError, OSError) as error:
                self._clear.discard(key)
                await self._let_go(key)
                if isinstance(error, TimeoutError):
                    raise
        reply = await self._topology.execute(*command)
        self._clear.add(key)
        return reply

    async def start_afresh(self, key: str) -> None:
        """Closes the idle connections, so that the next command finds the primary anew."""
        self._clear.discard(key)
        await self._let_go(key)
        await self._topology.disconnect_idle()

    async def _directly(self, key: str, command: tuple[Any, ...]) -> Any:
        if self._idle[key]:
            connection = self._idle[key].pop()
            self._kept -= 1
        else:
            connection = await self._topology.borrow(key)
        # One deadline for the exchange. redis-py's own timeout costs a task for each write.
        timeout, connection.socket_timeout = connection.socket_timeout, None
        try:
            if not connection.is_connected:  # sending would connect to its last server, without asking the sentinels
                raise exceptions.ConnectionError("the connection was closed")
            async with asyncio.timeout(timeout or SOCKET_TIMEOUT):
                await connection.send_packed_command(pack_command(command), check_health=False)
                reply = await connection.read_response()
        except BaseException:
            connection.socket_timeout = timeout
            await connection.disconnect(nowait=True)
            await self._topology.release(connection)
            raise
        connection.socket_timeout = timeout
        if self._kept < _MOST_KEPT:
            self._kept += 1
            self._idle[key].append(connection)
        else:
            await self._topology.release(connection)
        return reply

    async def _let_go(self, key: str) -> None:
        connections = self._idle.pop(key, [])
        self._kept -= len(connections)
        for connection in connections:
            await self._topology.release(connection)
