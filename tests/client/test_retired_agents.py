"""An agent that nobody will serve takes no runs. One that is only restarting does."""

import re

import pytest

from interlock import Agent, ApprovalPolicy, Client, StateError
from tests.conftest import Deployment
from tests.support.kit import StrictModel, run

MINUTE = 60_000


def agents(*names):
    return [Agent(name, StrictModel()) for name in names]


@pytest.fixture
def apps(redis_server, namespace):
    with Deployment(redis_server.url, namespace) as first, Deployment(redis_server.url, namespace) as second:
        yield first, second


def accepts(deployment, agent):
    """Asks as a new process would, with nothing cached."""
    with Client(deployment.url, namespace=deployment.namespace) as client:
        try:
            return bool(client.submit(agent, "go"))
        except StateError as error:
            assert error.code == "unknown_agent"
            return False


def let_time_pass(server, namespace, ms):
    """Moves back all that the directory has dated, and has a worker come and go so that it looks again."""
    for key in (f"{namespace}:{{directory}}:{name}" for name in ("agents-seen", "workers")):
        for field, value in server.redis.hgetall(key).items():
            server.redis.hset(key, field, re.sub(rb"\b\d{13}\b", lambda time: b"%d" % (int(time[0]) - ms), value))
    with Deployment(server.url, namespace) as passer_by:
        passer_by()


def test_an_agent_that_a_deploy_removed_is_refused_until_it_comes_back(serve):
    client = serve(*agents("ops", "kept"), policies={"old": ApprovalPolicy()})
    done = run(client)
    serve(*agents("kept"), policies={"new": ApprovalPolicy()})
    client.pending()  # reads the directory, which is otherwise cached for a moment
    for start in (lambda: client.submit("ops", "go"), lambda: client.fork(done.run_id, client.history(done.run_id)[0])):
        with pytest.raises(StateError, match="'ops' any more; start one that does, or use one of: kept") as refusal:
            start()
        assert refusal.value.code == "unknown_agent"
    with pytest.raises(StateError, match=r"use one of: new$"):
        client.ask("old", "Deploy", timeout=0.1)
    serve(*agents("ops"))
    assert run(client).status == "completed"


def test_a_fleet_that_is_down_refuses_nothing(serve_real):
    serve_real(*agents("ops"))
    serve_real(*agents("new"))
    assert not accepts(serve_real, "ops")
    serve_real.stop()
    assert accepts(serve_real, "ops") and accepts(serve_real, "new")


def test_an_app_that_restarts_beside_another_is_refused_only_after_an_hour(apps, redis_server, namespace):
    first, second = apps
    first(*agents("ops"))
    second(*agents("other"))
    first.stop()
    let_time_pass(redis_server, namespace, 59 * MINUTE)
    assert accepts(second, "ops")
    let_time_pass(redis_server, namespace, 2 * MINUTE)
    assert not accepts(second, "ops")


def test_the_first_app_back_from_a_long_stop_does_not_retire_the_other_at_once(apps, redis_server, namespace):
    first, second = apps
    first(*agents("ops"))
    second(*agents("other"))
    second.stop()
    first.stop()
    let_time_pass(redis_server, namespace, 600 * MINUTE)
    second(*agents("other"))
    assert accepts(second, "ops")
    let_time_pass(redis_server, namespace, 3 * MINUTE)
    assert not accepts(second, "ops")


def test_a_card_with_no_date_is_not_retired_at_once(serve_real, redis_server, namespace):
    redis_server.redis.hset(f"{namespace}:{{directory}}:agents", "ops", "{}")
    serve_real(*agents("other"))
    serve_real(*agents("other"))
    assert accepts(serve_real, "ops")
    let_time_pass(redis_server, namespace, 61 * MINUTE)
    assert not accepts(serve_real, "ops")
