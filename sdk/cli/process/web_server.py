"""The HTTP server, on a thread of its own so that a worker can share the process."""

import socket
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

import uvicorn
from litestar import Litestar

from interlock import App
from interlock.broker.transport.loop_thread import LoopThread
from interlock.channels.web.inbox.oidc.register import register_in
from interlock.channels.web.server import Listens, TakesHttp, create_metrics_server, create_server
from interlock.cli.process.serving import LOOPBACK
from interlock.gateway.mcp.mounting import mcp_routes
from interlock.schemas.errors import ConfigurationError, InterlockError

_GRACE = 5


class _Port:
    """One application on one socket, which it takes when it is made. Port 0 is any free one."""

    def __init__(self, asgi: Litestar, host: str, port: int, options: str) -> None:
        try:
            self.socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, TypeError) as error:
            raise ConfigurationError(f"cannot listen on {host} port {port}; change {options} ({error})") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}"
        self._asgi = asgi
        # No access log: a sign-in link holds a secret.
        self.server = uvicorn.Server(
            uvicorn.Config(asgi, lifespan="on", log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE)
        )

    def stop(self) -> None:
        self._asgi.state.access.stopping = self.server.should_exit = True


class WebServer:
    """With a `metrics_port`, it also serves `/metrics` there, on loopback and without a token."""

    def __init__(self, app: App, host: str, port: int, metrics_port: int | None = None) -> None:
        for channel in app.channels.values():
            if isinstance(channel, TakesHttp):
                channel.check()
        if register := register_in(app.deployment):
            register.check_for_serving()
        public = create_server(app.deployment, app.channels.values(), mcp_routes(app.deployment), app.agents)
        self._ports = [_Port(public, host, port, "--host or --port")]
        self.url = self._ports[0].url
        self.metrics_url: str | None = None
        if metrics_port is not None:
            self._ports.append(_Port(create_metrics_server(app.deployment), LOOPBACK, metrics_port, "--metrics-port"))
            self.metrics_url = f"{self._ports[1].url}/metrics"
        self._serving: list[Future[None]] = []
        self._listening: list[Future[None]] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        self._thread = LoopThread("interlock-http")
        self._serving = [self._thread.start(port.server.serve([port.socket])) for port in self._ports]
        while not all(port.server.started for port in self._ports):
            self.check()
            time.sleep(0.01)
        try:
            yield
        finally:
            for listening in self._listening:
                listening.cancel()
            for port in self._ports:
                port.stop()
            wait(self._serving, timeout=2 * _GRACE)

    def listen(self, channels: Iterable[object]) -> None:
        self._listening += [self._thread.start(each.listen()) for each in channels if isinstance(each, Listens)]

    def check(self) -> None:
        """Raises if the server or a listening channel has ended."""
        for work in (*self._serving, *self._listening):
            if work.done():
                work.result()
                raise InterlockError("the HTTP server or a channel's listener ended; the log says why")
