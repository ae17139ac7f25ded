"""Serving a gateway from an in-memory Redis, for a test of code that uses a `Gate`."""

from collections.abc import Iterator
from contextlib import contextmanager

from interlock.agents.gateway.declaration import Gateway
from interlock.app import App
from interlock.cli.process.serving import LOOPBACK
from interlock.cli.process.web_server import WebServer
from interlock.client.blocking import Client
from interlock.embedded import memory_url
from interlock.gate import Gate


@contextmanager
def gate_in_memory(gateway: Gateway) -> Iterator[tuple[Gate, Client]]:
    """A `Gate` to this gateway, over loopback, whose person is `caller`; and a client with which to decide."""
    app = App(gateways=[gateway], redis_url=memory_url())
    server = WebServer(app, LOOPBACK, 0)
    with app.worker(), app.client as client, server.running():
        token = client.tokens.create("caller", rights=["call"], only=[gateway.name])
        yield Gate(gateway.name, url=server.url, token=token.secret), client
