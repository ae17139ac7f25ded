import contextlib
import gc
import os
import uuid

import pytest

from interlock import App
from tests.support.fleet import Fleet
from tests.support.in_memory import scripts_answered
from tests.support.scheduling import Scheduling, turn_of
from tests.support.servers import RedisCluster, RedisServer


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and tests last as long as the process, and each full collection would spend 0.2 s on them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=turn_of)


def pytest_xdist_make_scheduler(config, log):
    return Scheduling(config, log) if config.getvalue("dist") == "loadfile" else None


def pytest_generate_tests(metafunc):
    if "redis_url" in metafunc.fixturenames and metafunc.definition.get_closest_marker("also_in_memory"):
        metafunc.parametrize("redis_url", ["fakeredis", "redis"], indirect=True)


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
    """One server, or with INTERLOCK_TEST_CLUSTER=1 a cluster of three. No test kills it, so it need not sync."""
    kind = RedisCluster if os.environ.get("INTERLOCK_TEST_CLUSTER") == "1" else RedisServer
    refused = [f"-{command}" for command in os.environ.get("INTERLOCK_TEST_REFUSE", "").split()]
    refusing = ["--user", "default", "on", "nopass", "~*", "&*", "+@all", *refused] if refused else []
    with kind(tmp_path_factory.mktemp("redis"), "--appendfsync", "no", *refusing) as server:
        yield server


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def redis_url(request, namespace):
    """Real Redis. A test marked `also_in_memory(*scripts)` gets fakeredis too, and must run those Lua scripts there."""
    if getattr(request, "param", "redis") == "redis":
        yield request.getfixturevalue("redis_server").url
        return
    with scripts_answered() as answered:
        yield f"memory://{namespace}"
    missed = {script for mark in request.node.iter_markers("also_in_memory") for script in mark.args} - answered
    assert not missed, f"the test's mark names scripts that it did not run on fakeredis: {sorted(missed)}"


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
    """`client = serve(agent, ...)`, on the Redis at `redis_url`."""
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
