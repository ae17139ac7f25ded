"""Real Redis servers on loopback."""

import socket
import subprocess
from pathlib import Path

import redis

from tests.support.waiting import until

CONFIG = Path(__file__).parents[2] / "ops" / "redis.conf"


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """Runs with the shipped config. It can be killed and started again on the same port and data."""

    def __init__(self, folder, *options, program="redis-server"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = unused_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = [program, CONFIG, "--port", str(self.port), "--dir", self.folder, *map(str, options)]
        self.redis = redis.Redis.from_url(self.url, protocol=2)
        self.process = None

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
        until(lambda: "Ready to accept" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


def stored_values(connection, namespace):
    """Everything that Redis holds for a namespace, as text by key."""
    readers = {
        b"string": connection.get,
        b"hash": connection.hgetall,
        b"stream": connection.xrange,
        b"set": connection.smembers,
        b"list": lambda key: connection.lrange(key, 0, -1),
        b"zset": lambda key: connection.zrange(key, 0, -1),
        b"none": lambda key: "",
    }
    keys = connection.scan_iter(f"{namespace}:*", count=1000)
    return {key.decode(): repr(readers[connection.type(key)](key)) for key in keys}
