"""A fresh Redis or Postgres on loopback for each trial. Both sync to disk on every commit."""

import os
import shutil
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path

import redis

from .errors import BenchError
from .processes import Processes, Role

HOST = "127.0.0.1"
SYSTEMS = f"{__package__}.systems"
INTERLOCK = str(Path(sys.executable).with_name("interlock"))
REDIS_CONF = Path(__file__).resolve().parents[1] / "redis.conf"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Server(ABC):
    url: str

    def __init__(self) -> None:
        """Raises BenchError if the server is not installed."""
        self.port = free_port()

    def start(self, processes: Processes) -> None:
        self._launch(processes)
        processes.wait_until(f"{type(self).__name__} to start", self._is_up)

    def _is_up(self) -> bool:
        try:
            self._ping()
        except (redis.ConnectionError, ConnectionError):
            time.sleep(0.05)
            return False
        return True

    @abstractmethod
    def _launch(self, processes: Processes) -> None: ...

    @abstractmethod
    def _ping(self) -> None: ...

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def stored_bytes(self) -> int: ...


class Redis(Server):
    def __init__(self) -> None:
        super().__init__()
        if not shutil.which("redis-server"):
            raise BenchError("redis-server is not on PATH. Install it, for example: sudo apt-get install redis-server")
        self.url = f"redis://{HOST}:{self.port}"

    def _launch(self, processes: Processes) -> None:
        address = ["--bind", HOST, "--port", self.port]
        processes.start("server", ["redis-server", REDIS_CONF, *address, "--dir", processes.folder])

    def _ping(self) -> None:
        with redis.Redis.from_url(self.url) as client:
            client.ping()

    def version(self) -> str:
        return subprocess.check_output(["redis-server", "--version"], text=True).partition(" sha=")[0]

    def stored_bytes(self) -> int:
        """MEMORY USAGE of every key, unsampled."""
        with redis.Redis.from_url(self.url) as client, client.pipeline(transaction=False) as sizes:
            for key in set(client.scan_iter(count=1000)):
                sizes.memory_usage(key, samples=0)
            return sum(size or 0 for size in sizes.execute())


class Postgres(Server):
    def __init__(self) -> None:
        super().__init__()
        # Debian keeps the server's programs off PATH.
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not found:
            raise BenchError(
                "PostgreSQL's initdb was not found. Install it, for example: sudo apt-get install postgresql. "
                "Or leave out the peers that need it: --peers langgraph-memory,openai-agents"
            )
        self.programs = Path(found).resolve().parent
        self.url = f"postgresql://bench@{HOST}:{self.port}/postgres"

    def _launch(self, processes: Processes) -> None:
        data = processes.folder / "postgres"
        data.mkdir()
        user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
        if user:
            processes.folder.chmod(0o711)
            shutil.chown(data, user)
        initdb = [str(self.programs / "initdb"), "--no-sync", "--auth=trust", "--username=bench", "--encoding=UTF8"]
        made = subprocess.run([*initdb, str(data)], user=user, cwd=data, capture_output=True, text=True)
        if made.returncode:
            raise BenchError(f"initdb failed: {made.stderr.strip()}")
        settings = [f"--listen_addresses={HOST}", f"--port={self.port}", "--unix_socket_directories="]
        command = [self.programs / "postgres", "-D", data, *settings, "--shared_buffers=512MB"]
        processes.start("server", command, user=user)

    def _ping(self) -> None:
        import psycopg  # here, or it would count as memory of every worker

        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError as error:
            raise ConnectionError from error

    def version(self) -> str:
        return subprocess.check_output([self.programs / "postgres", "--version"], text=True).strip()

    def stored_bytes(self) -> int:
        """Tables, indexes and TOAST, compacted first so that dead rows do not count against the peer."""
        import psycopg
        from psycopg import sql

        with psycopg.connect(self.url, autocommit=True) as database:
            for schema, table in database.execute("SELECT schemaname, relname FROM pg_stat_user_tables").fetchall():
                database.execute(sql.SQL("VACUUM FULL {}").format(sql.Identifier(schema, table)))
            sizes = database.execute("SELECT pg_total_relation_size(relid) FROM pg_stat_user_tables")
            return sum(size for (size,) in sizes)


def listening(processes: Processes, port: int, command: list[object], role: Role = "server") -> None:
    def answers() -> bool:
        time.sleep(0.05)
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    processes.start(role, command)
    processes.wait_until(f"port {port}", answers)
