"""The durable redis-server of `interlock dev`."""

import fcntl
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from interlock.cli.process import data_folder
from interlock.cli.process.data_folder import DataFolder
from interlock.schemas.errors import ConfigurationError, RedisUnavailableError

_PATIENCE = 30.0
_POLL = 0.02
_CONFIG = """\
bind 127.0.0.1
port {port}
requirepass {password}
appendonly yes
appendfsync always
maxmemory-policy noeviction
save ""
"""


class LocalRedis:
    """Port and password stay the same across restarts where possible, so an exported REDIS_URL keeps working.

    The password keeps out the machine's other users, and commands from another folder that once had this port.
    """

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self.url = ""
        self.port = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        program = shutil.which("redis-server")
        if program is None:
            raise ConfigurationError(
                "redis-server is not on the PATH; install it (`apt install redis-server` or `brew install redis`)"
            )
        self._folder.create()
        with (self._folder.path / "dev.lock").open("w") as lock:
            if not _take(lock):
                raise ConfigurationError("`interlock dev` already runs in this folder; stop that one first")
            try:
                self._start(program)
                yield
            finally:
                self.stop()

    def check(self) -> None:
        if self._process is not None and self._process.poll() is not None:
            raise RedisUnavailableError(
                f"redis-server ended with status {self._process.returncode}; see {self._folder.path / 'redis.log'}"
            )

    def stop(self) -> None:
        if self._process is None:
            return
        self._process.terminate()
        try:
            self._process.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()  # every acknowledged write is on disk already

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()

    def _start(self, program: str) -> None:
        path = self._folder.path
        previous = self._folder.read(data_folder.REDIS_URL)
        with (path / "redis.lock").open("w") as lock, (path / "redis.log").open("w") as log:
            self._end_leftover(lock, previous)
            kept = urlsplit(previous or "")
            self.port = _free_port(kept.port or 0)
            password = kept.password or secrets.token_hex(24)
            self.url = f"redis://default:{password}@127.0.0.1:{self.port}/0"
            self._folder.write("redis.conf", _CONFIG.format(port=self.port, password=password))
            self._folder.write(data_folder.REDIS_URL, self.url)
            # The server inherits the lock, so two never write one log. In a session of its own it does not get the
            # terminal's Ctrl-C, and so outlasts the worker's drain.
            self._process = subprocess.Popen(
                [program, str(path / "redis.conf")],
                cwd=path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self._wait_until_loaded()

    def _end_leftover(self, lock: IO[str], url: str | None) -> None:
        """A `dev` that was killed leaves its server behind."""
        deadline = time.monotonic() + _PATIENCE
        while not _take(lock):
            if url is None or time.monotonic() > deadline:
                raise ConfigurationError(f"an earlier redis-server still uses {self._folder.path}; stop it first")
            with suppress(redis.RedisError), _client(url) as client:
                client.shutdown()
            time.sleep(_POLL)

    def _wait_until_loaded(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        with _client(self.url) as client:
            while time.monotonic() < deadline:
                self.check()
                try:
                    client.ping()
                    return
                except redis.BusyLoadingError:
                    deadline = time.monotonic() + _PATIENCE
                except redis.RedisError:
                    pass
                time.sleep(_POLL)
        raise RedisUnavailableError(f"redis-server does not answer; see {self._folder.path / 'redis.log'}")


def _client(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_timeout=2, retry=Retry(NoBackoff(), 0))


def _take(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _free_port(preferred: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
