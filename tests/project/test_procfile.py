"""The Procfile, under honcho."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import redis

from interlock import Approve, Client
from tests import ROOT
from tests.channels.web.served import is_ready
from tests.support.servers import unused_port
from tests.support.waiting import until


@pytest.fixture
def http_port():
    return unused_port()


@pytest.fixture
def metrics_port():
    return unused_port()


@pytest.fixture
def honcho_redis_url(tmp_path, http_port, metrics_port):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "REDIS_PORT": str(port), "REDIS_DIR": str(tmp_path / "redis data")}
    env |= {"HTTP_PORT": str(http_port), "INTERLOCK_METRICS_PORT": str(metrics_port)}
    env.pop("INTERLOCK_APP", None)
    with subprocess.Popen(["honcho", "start", "--env", os.devnull], cwd=ROOT, env=env) as honcho:
        try:
            while subprocess.run(["redis-cli", "-p", str(port), "ping"], capture_output=True).stdout != b"PONG\n":
                assert honcho.poll() is None, "honcho stopped"
                time.sleep(0.05)
            yield f"redis://127.0.0.1:{port}"
        finally:
            honcho.terminate()


def test_a_gated_run_crosses_one_process_for_each_stage_on_a_durable_redis(honcho_redis_url, http_port, metrics_port):
    until(lambda: is_ready(f"http://127.0.0.1:{http_port}"), timeout=60)
    with redis.Redis.from_url(honcho_redis_url, decode_responses=True) as server:
        durable = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "bind": "127.0.0.1"}
        assert server.config_get(*durable) == durable
    with Client(honcho_redis_url) as client:
        run_id = client.submit("ops", "Billing is stuck")
        request = client.wait(run_id, timeout=60).interrupt.pending
        assert client.decide(request.id, Approve(), by="alice").outcome == "accepted"
        assert client.wait(run_id, timeout=30).final_output == "billing restarted"
    page = httpx.get(f"http://127.0.0.1:{metrics_port}/metrics", trust_env=False).text
    assert 'interlock_runs_total{status="completed"} 1' in page
