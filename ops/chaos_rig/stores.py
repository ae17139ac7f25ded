"""The three Redis set-ups, with the shipped config, and what can be done to them. Every method blocks."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random
from typing import Any

from redis.backoff import NoBackoff
from redis.exceptions import RedisError
from redis.retry import Retry

from tests.support.servers import RedisCluster, RedisServer, SentinelServer, cluster_command, in_sync
from tests.support.waiting import until

# Uncompressed, so that the files can be searched for secrets.
_OPTIONS = ("--repl-diskless-sync-delay", 0, "--rdbcompression", "no")
_DOWN_FOR = 0.3
_AGAIN = Retry(NoBackoff(), 3)


class Single:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.servers: list[RedisServer] = [stack.enter_context(RedisServer(folder / "redis", *_OPTIONS))]
        self.url: str = self.servers[0].url

    def crash(self, random: Random) -> None:
        self._restart(self.servers[0])

    def cut_connections(self) -> None:
        for server in self.servers:
            for kind in ("normal", "pubsub"):
                server.redis.client_kill_filter(_type=kind)

    def limit_memory(self, limit: int) -> None:
        for server in self.servers:
            server.redis.config_set("maxmemory", limit)

    def xadd(self, fields: dict[Any, Any]) -> None:
        """Sends a decision to whichever server takes it. In an outage none may, and then it is sent again later."""
        for server in self.servers:
            with suppress(RedisError):
                server.redis.xadd("interlock:decisions", fields)
                return

    def _restart(self, server: RedisServer) -> None:
        server.kill()
        time.sleep(_DOWN_FOR)
        server.start()


class Replicated(Single):
    """The last two servers are a primary and its replica."""

    def roles(self) -> tuple[RedisServer, RedisServer]:
        first, second = self.servers[-2:]
        return (first, second) if _leads(first) else (second, first)

    def crash(self, random: Random) -> None:
        """Spares the primary that has a replica, whose death is a failover."""
        self._restart(random.choice([*self.servers[:-2], self.roles()[1]]))
        self.settle()

    def settle(self) -> None:
        until(lambda: sum(map(_leads, self.servers[-2:])) == 1 and in_sync(self.roles()[0], 1), 60)

    def fail_over(self) -> None:
        primary, replica = self.roles()
        primary.kill()
        until(lambda: _leads(replica), 60)
        self._rejoin(primary, replica)
        self.settle()

    def split(self) -> None:
        """Promotes the replica while the primary still takes writes, which are then thrown away."""
        raise NotImplementedError

    def _rejoin(self, old: RedisServer, new: RedisServer) -> None:
        old.start()


class Watched(Replicated):
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.servers = [stack.enter_context(RedisServer(folder / name, *_OPTIONS)) for name in "ab"]
        primary, replica = self.servers
        self._follow(replica, primary)
        self.settle()
        quick = "sentinel failover-timeout main 3000"
        self._sentinel = stack.enter_context(SentinelServer(folder / "sentinel", primary.port, quick))
        self.url = self._sentinel.url

    def fail_over(self) -> None:
        until(self._knows_the_replica, 60)
        super().fail_over()

    def split(self) -> None:
        primary, replica = self.roles()
        until(self._knows_the_replica, 60)
        self._sentinel.redis.sentinel_failover("main")
        until(lambda: self._sentinel.redis.sentinel_master("main")["port"] == replica.port, 60)
        self._follow(primary, replica)
        self.settle()

    def _knows_the_replica(self) -> bool:
        replicas = self._sentinel.redis.sentinel_slaves("main")
        return any(each["master-link-status"] == "ok" and each["flags"] == "slave" for each in replicas)

    def _rejoin(self, old: RedisServer, new: RedisServer) -> None:
        self._start_as_replica_of(old, new)
        old.start()

    def _follow(self, replica: RedisServer, primary: RedisServer) -> None:
        self._start_as_replica_of(replica, primary)
        replica.redis.replicaof("127.0.0.1", primary.port)

    def _start_as_replica_of(self, replica: RedisServer, primary: RedisServer) -> None:
        if "--replicaof" not in replica.command:
            replica.command += ["--replicaof", "127.0.0.1", str(primary.port)]


class Clustered(Replicated):
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        cluster = stack.enter_context(RedisCluster(folder, *_OPTIONS, "--cluster-node-timeout", 2000, replica=True))
        self.servers, self.url = cluster.nodes, cluster.url

    def settle(self) -> None:
        super().settle()
        until(lambda: all(b"cluster_state:ok" in cluster_command(each, "INFO") for each in self.servers), 60)
        until(lambda: not any(b"fail" in cluster_command(each, "NODES") for each in self.servers), 60)

    def split(self) -> None:
        cluster_command(self.roles()[1], "FAILOVER", "TAKEOVER")
        self.settle()


def _leads(server: RedisServer) -> bool:
    # A sentinel closes the connections of a server whose role it changes.
    info = _AGAIN.call_with_retry(lambda: server.redis.info("replication"), lambda _: None)
    return bool(info["role"] == "master")


TOPOLOGIES: dict[str, type[Single]] = {"single": Single, "sentinel": Watched, "cluster": Clustered}
