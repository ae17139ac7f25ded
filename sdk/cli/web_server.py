"""The HTTP server, on a thread of its own so that a worker can share the process."""

import socket
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING

import uvicorn

from interlock.broker.portal import Portal
from interlock.channels.web.hosted import Listens, TakesHttp
from interlock.channels.web.metrics import metrics_are_open
from interlock.channels.web.server import create_server
from interlock.schemas.errors import ConfigurationError, InterlockError

if TYPE_CHECKING:
    from interlock import App

_GRACE = 5


class WebServer:
    """Takes its port when it is made. Port 0 is any free one."""

    def __init__(self, app: "App", host: str, port: int) -> None:
        for channel in app.channels.values():
            if isinstance(channel, TakesHttp):
                channel.check()
        self._socket = _bind(host, port)
        open_metrics = metrics_are_open(self._socket.getsockname()[0])
        self._asgi = create_server(app.deployment, app.channels.values(), open_metrics=open_metrics)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        self.portal = Portal("interlock-http")
        self._work: list[Future[None]] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        # No access log: a sign-in link holds a secret.
        config = uvicorn.Config(
            self._asgi, lifespan="on", log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE
        )
        server = uvicorn.Server(config)
        serving = self.portal.start(server.serve([self._socket]))
        self._work.append(serving)
        while not server.started:
            self.check()
            time.sleep(0.01)
        try:
            yield
        finally:
            for listening in self._work[1:]:
                listening.cancel()
            self._asgi.state.access.stopping = server.should_exit = True
            wait([serving], timeout=2 * _GRACE)

    def listen(self, channels: Iterable[object]) -> None:
        self._work += [self.portal.start(channel.listen()) for channel in channels if isinstance(channel, Listens)]

    def check(self) -> None:
        """Raises if the server or a listening channel has ended."""
        for work in self._work:
            if work.done():
                work.result()
                raise InterlockError("the HTTP server or a channel's listener ended; the log says why")


def _bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise ConfigurationError(f"cannot listen on {host} port {port}; change --host or --port ({error})") from None
