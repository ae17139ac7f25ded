"""Real Redis servers on loopback."""

import asyncio
import contextlib
import itertools
import os
import secrets
import shutil
import socket
import subprocess
from pathlib import Path

import fakeredis
import redis

from interlock.broker.transport.topology import _memory_servers
from tests import ROOT
from tests.support.waiting import until

CONFIG = ROOT / "ops" / "redis.conf"
PROGRAM = os.environ.get("INTERLOCK_TEST_REDIS_SERVER", "redis-server")


def own_ports():
    """Below those that the kernel hands out, and apart for each xdist process, so nobody takes one that is promised."""
    process = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(20000 + process, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return itertools.islice(itertools.cycle(ports), secrets.randbelow(len(ports)), None)


PORTS = own_ports()


def unused_port():
    while True:
        port = next(PORTS)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


class RedisServer:
    """Runs with the shipped config. It can be killed and started again on the same port and data."""

    def __init__(self, folder, *options, program=PROGRAM):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = unused_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        config = shutil.copy(CONFIG, self.folder / "shipped.conf")  # a sentinel makes its servers rewrite theirs
        self.command = [program, config, "--port", str(self.port), "--dir", self.folder, *map(str, options)]
        self.redis = redis.Redis.from_url(self.url, protocol=2)
        self.process = None
        self.ready = "Ready to accept"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.redis.close()

    def start(self):
        log = self.folder / "redis.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=subprocess.STDOUT)
        until(lambda: self.ready in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class RedisCluster:
    """Three primaries with a third of the slots each, and a replica of the last if asked."""

    def __init__(self, folder, *options, replica=False, tls=False):
        self.nodes = [
            RedisServer(
                Path(folder, f"node-{n}"), "--cluster-enabled", "yes", "--cluster-port", unused_port(), *options
            )
            for n in range(3 + replica)
        ]
        for node in self.nodes if tls else ():
            node.tls_port = unused_port()
            node.command += ["--tls-port", str(node.tls_port)]
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes[:3])

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for n, node in enumerate(self.nodes):
                stack.enter_context(node)
                node.id = cluster_command(node, "MYID").decode()
                cluster_command(node, "SET-CONFIG-EPOCH", n + 1)
                if n < 3:
                    cluster_command(node, "ADDSLOTSRANGE", 16384 * n // 3, 16384 * (n + 1) // 3 - 1)
                for other in self.nodes[:n]:
                    bus = other.redis.config_get("cluster-port")["cluster-port"]
                    cluster_command(node, "MEET", "127.0.0.1", other.port, bus)
            until(lambda: all(is_whole(cluster_command(node, "INFO")) for node in self.nodes))
            for node in self.nodes[3:]:
                cluster_command(node, "REPLICATE", self.nodes[2].id)
                until(lambda: in_sync(self.nodes[2], 1))
                until(lambda: all(b"slave" in cluster_command(each, "NODES") for each in self.nodes))
            self.redis = stack.enter_context(raw_client(self.url))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def owner(self, slot):
        ranges = cluster_command(self.nodes[0], "SLOTS")
        (port,) = [primary[1] for first, last, primary, *_ in ranges if first <= slot <= last]
        return next(node for node in self.nodes if node.port == port)

    def migrate(self, slot):
        """Moves a slot to the next node a few keys at a time, as resharding does. Returns how many keys moved."""
        source, moved = self.owner(slot), 0
        target = self.nodes[(self.nodes.index(source) + 1) % 3]
        cluster_command(target, "SETSLOT", slot, "IMPORTING", source.id)
        cluster_command(source, "SETSLOT", slot, "MIGRATING", target.id)
        while keys := cluster_command(source, "GETKEYSINSLOT", slot, 3):
            source.redis.migrate("127.0.0.1", target.port, keys, 0, 5000)
            moved += len(keys)
        for node in dict.fromkeys([target, source, *self.nodes[:3]]):
            cluster_command(node, "SETSLOT", slot, "NODE", target.id)
        return moved


class SentinelServer(RedisServer):
    """A lone sentinel, which watches `primary` as the service "main"."""

    def __init__(self, folder, primary, *lines):
        super().__init__(folder)
        config = self.folder / "sentinel.conf"
        watch = [f"sentinel monitor main 127.0.0.1 {primary} 1", "sentinel down-after-milliseconds main 1000"]
        config.write_text("\n".join(["bind 127.0.0.1", f"port {self.port}", f"dir {self.folder}", *watch, *lines, ""]))
        self.command = [PROGRAM, config, "--sentinel"]
        self.url = f"redis+sentinel://127.0.0.1:{self.port}/main"
        self.ready = "+monitor"


def is_whole(info):
    """With the shipped config, a node is "ok" before it has heard of every slot."""
    return b"cluster_state:ok" in info and b"cluster_slots_ok:16384" in info


def cluster_command(node, *words):
    return node.redis.execute_command("CLUSTER", *words)


def in_sync(primary, replicas):
    """Whether so many replicas follow the primary's writes."""
    with primary.redis.client() as connection:
        connection.publish("in-sync", "")
        return connection.wait(replicas, 100) >= replicas


def raw_client(url, **options):
    """redis-py's own client, as another program would connect."""
    if url.startswith("memory://"):
        server = _memory_servers.setdefault(url, fakeredis.FakeServer(version=(7,)))
        return fakeredis.FakeRedis(server=server, **options)
    if url.startswith("redis+cluster://"):
        return redis.RedisCluster.from_url(url.replace("+cluster", "").split(",")[0], protocol=2, **options)
    return redis.Redis.from_url(url, **options)


def stored_values(connection, namespace):
    """Everything that Redis holds for a namespace, by key."""
    readers = {
        b"string": connection.get,
        b"hash": connection.hgetall,
        b"stream": connection.xrange,
        b"set": connection.smembers,
        b"list": lambda key: connection.lrange(key, 0, -1),
        b"zset": lambda key: connection.zrange(key, 0, -1),
        b"none": lambda key: None,
    }
    keys = connection.scan_iter(f"{namespace}:*", count=1000)
    return {key.decode(): readers[connection.type(key)](key) for key in keys}


async def drop_connections():
    """For a server that has stopped listening. A worker may still be sending, and a socket left open is a warning."""
    loop = asyncio.get_running_loop()
    for _ in range(3):  # the turns in which a connection that was just accepted gets its transport
        await asyncio.sleep(0)
    for transport in list(loop._transports.values()):
        transport.abort()
    await asyncio.sleep(0)
