import contextlib
import os
import uuid

import pytest

from interlock import App
from tests.support.fleet import Fleet
from tests.support.servers import RedisCluster, RedisServer


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """A developer's own Redis, keys and providers stay out of reach."""
    for name in list(os.environ):
        if name.startswith(("REDIS_URL", "INTERLOCK_", "SLACK_", "OPENAI_", "ANTHROPIC_")) and "_TEST_" not in name:
            monkeypatch.delenv(name)
    monkeypatch.setenv("dramatiq_worker_timeout", "20")  # so that workers stop at once


@pytest.fixture
def secret_key(no_outside_settings, monkeypatch):
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", "a key for these tests only")


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """One server, or with INTERLOCK_TEST_CLUSTER=1 a cluster of three."""
    kind = RedisCluster if os.environ.get("INTERLOCK_TEST_CLUSTER") == "1" else RedisServer
    with kind(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(params=["fakeredis", "redis"])
def redis_url(request, namespace):
    return f"memory://{namespace}" if request.param == "fakeredis" else request.getfixturevalue("redis_server").url


class Deployment:
    """Serves agents from a worker in this process. Calling it again is a deploy: the worker is replaced."""

    def __init__(self, url, namespace):
        self.url = url
        self.namespace = namespace
        self.app = None
        self.worker = None
        self.clients = contextlib.ExitStack()

    def __call__(self, *agents, worker=None, **app_options):
        self.stop()
        self.app = App(agents, redis_url=self.url, namespace=self.namespace, **app_options)
        client = self.clients.enter_context(self.app.client)
        client.pending(limit=1)  # a connection keeps an in-memory server alive between workers
        self.worker = self.app.worker(**{"drain_timeout": 1} | (worker or {}))
        self.worker.start()
        return client

    def stop(self):
        if self.worker is not None:
            self.worker.stop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.clients.close()


@pytest.fixture
def serve(redis_url, namespace):
    """`client = serve(agent, ...)`, on fakeredis and on real Redis."""
    with Deployment(redis_url, namespace) as deployment:
        yield deployment


@pytest.fixture
def serve_real(redis_server, namespace):
    """As `serve`, for tests that look inside Redis."""
    with Deployment(redis_server.url, namespace) as deployment:
        yield deployment


@pytest.fixture
def fleet(redis_server, namespace, tmp_path):
    with contextlib.closing(Fleet(redis_server.url, namespace, tmp_path)) as fleet:
        yield fleet
