import json
import os
import uuid
from unittest import mock

import httpx
import pytest

from interlock import ApprovalPolicy, Gateway
from interlock.channels.web import event_stream
from interlock.cli.process.web_server import WebServer
from tests.channels.chat import shop
from tests.channels.web.served import PLAIN_HTTP
from tests.conftest import Deployment
from tests.support.kit import PATIENCE


def asking_for(*calls):
    return json.dumps(calls)


class Site:
    def __init__(self, app, client, url):
        self.app, self.client, self.url = app, client, url

    def user(self, person=None, rights=("chat",), **options):
        """Fails the test if any answer holds what an end user must not see."""

        def look(response):
            if "event-stream" not in response.headers.get("content-type", ""):
                assert_nothing_inside(response.read().decode(errors="replace"))

        issued = self.client.tokens.create(person or f"user-{uuid.uuid4().hex[:8]}", rights=rights, **options)
        user = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {issued.secret}"},
            limits=httpx.Limits(max_keepalive_connections=0),  # nobody closes it
            event_hooks={"response": [look]},
            **PLAIN_HTTP,
        )
        user.issued, user.person = issued, issued.token.person
        return user

    def run(self, user, text, agent="shop", **fields):
        """The run at rest, as an operator sees it."""
        return self.rest(user.post("/v1/runs", json={"agent": agent, "input": text, **fields}).json()["run_id"])

    def rest(self, run_id):
        return self.client.wait(run_id, timeout=PATIENCE)


def assert_nothing_inside(text):
    assert "inside" not in text.lower() and str(shop.COST) not in text, text


def data_in(lines):
    for line in lines:
        assert_nothing_inside(line)
        if line.startswith("data:"):
            yield json.loads(line[5:])


@pytest.fixture(scope="package")
def served(redis_server):
    with (
        mock.patch.dict(os.environ, dramatiq_worker_timeout="20", INTERLOCK_CORS_ORIGINS=""),
        mock.patch.object(event_stream, "_HEARTBEAT", 0.05),
        Deployment(redis_server.url, f"chat-{uuid.uuid4().hex[:12]}") as deploy,
    ):
        client = deploy(
            *shop.agents(),
            gateways=[Gateway("gate")],
            policies={"own": ApprovalPolicy(**shop.BY_USER)},
            people=shop.PEOPLE,
        )
        server = WebServer(deploy.app, "127.0.0.1", 0)
        with server.running():
            yield Site(deploy.app, client, server.url)


@pytest.fixture
def site(served):
    shop.ran.clear()
    return served


@pytest.fixture
def user(site):
    return site.user()
