import pytest

from interlock import Gateway
from interlock.cli.process.web_server import WebServer
from tests.gateway.hooks.kit import STARTER_RULES, Desk


@pytest.fixture
def desk(serve, tmp_path):
    client = serve(gateways=[Gateway("dev")])
    client.rules.apply(STARTER_RULES, by="ann")
    server = WebServer(serve.app, "127.0.0.1", 0)
    with server.running(), Desk(client, server.url, tmp_path) as desk:
        yield desk
