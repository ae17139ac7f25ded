"""Several processes, changing code, and the Redis under them."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock import App, Client
from interlock.broker.stores.workers import WorkerStore
from interlock.broker.transport.loop_thread import client_loop
from interlock.schemas.errors import ConfigurationError
from tests.support.fleet import Fleet
from tests.support.servers import RedisServer
from tests.support.waiting import until


def paused(fleet, agent):
    run_id = fleet.client.submit(agent, "go")
    return run_id, fleet.client.wait(run_id, timeout=30).interrupt.pending


def test_each_stage_runs_in_a_process_of_its_own(fleet):
    pid = {stage: fleet.start("chores", "--stages", stage).pid for stage in ("guardrail", "model", "tool")}
    run_id, request = paused(fleet, "refund")
    assert fleet.client.decide(request.id, True, by="alice", timeout=0.3).outcome == "queued"
    fleet.start("chores", "--stages", "approval")
    assert until(lambda: fleet.client.get(run_id).final_output) == "refunded"
    model = f"model {pid['model']}"
    assert fleet.effects() == [f"guardrail {pid['guardrail']}", model, f"refund {pid['tool']}", model]


def test_of_twenty_simultaneous_deciders_one_wins_and_the_rest_learn_who(fleet):
    fleet.start("chores")
    fleet.start("chores")
    together, approved = threading.Barrier(20), 0

    def decide(request, n):
        with Client(fleet.url, namespace=fleet.namespace) as client:
            client.pending()
            together.wait(30)
            return client.decide(request.id, n % 2 == 0, by=f"person-{n}", timeout=30)

    for _ in range(5):
        run_id, request = paused(fleet, "refund")
        with ThreadPoolExecutor(20) as pool:
            receipts = list(pool.map(decide, [request] * 20, range(20)))
        outcomes = [receipt.outcome for receipt in receipts]
        assert sorted(outcomes) == ["accepted"] + ["already_decided"] * 19
        winner = outcomes.index("accepted")
        assert {receipt.decided_by for receipt in receipts} == {f"person-{winner}"}
        assert fleet.client.wait(run_id, timeout=30).status == "completed"
        approved += winner % 2 == 0
        assert sum(line.startswith("refund") for line in fleet.effects()) == approved


def test_a_deadline_passes_after_a_redis_restart_with_no_other_traffic(tmp_path, namespace):
    with RedisServer(tmp_path / "redis") as server, contextlib.closing(Fleet(server.url, namespace, tmp_path)) as fleet:
        fleet.start("chores")
        run_id, request = paused(fleet, "hurried")
        server.kill()
        server.start()
        until(lambda: not server.redis.exists(f"{namespace}:{{0}}:pending"))
        assert fleet.client.get(run_id).status == "failed"
        assert fleet.client.decide(request.id, True, by="alice").outcome == "expired"
        assert not any(line.startswith("refund") for line in fleet.effects())


def with_workers(fleet, use):
    async def call():
        return await use(WorkerStore(fleet.client.aio.connection.runner))

    return client_loop().run(call())


def approved_after_a_deploy(fleet, change):
    fleet.start("deploys")
    run_id, request = paused(fleet, "ops")
    (killed,) = with_workers(fleet, WorkerStore.live)
    fleet.kill_all()
    fleet.start("deploys_changed", CHANGE=change)
    assert fleet.client.decide(request.id, True, by="alice").outcome == "accepted"
    # The call is left to the killed worker until its heartbeat lapses, which would take 15 s.
    with_workers(fleet, lambda workers: workers.beat(killed, valid_ms=300))
    return fleet.client.wait(run_id, timeout=30)


def test_a_request_from_before_a_deploy_runs_the_new_code(fleet):
    assert approved_after_a_deploy(fleet, "body").final_output == "deployed"
    assert fleet.effects() == ["new deploy api"]


def test_a_deploy_that_changes_the_arguments_asks_again(fleet):
    again = approved_after_a_deploy(fleet, "default").interrupt.pending
    assert (again.arguments, fleet.effects()) == ({"service": "api", "region": "eu"}, [])
    fleet.client.decide(again.id, True, by="alice")
    assert until(fleet.effects) == ["deploy api to eu"]


def test_a_deploy_that_removes_the_tool_says_so(fleet):
    assert "there is no tool named 'deploy'" in approved_after_a_deploy(fleet, "removed").final_output
    assert fleet.effects() == []


def test_two_apps_on_one_redis_each_get_only_their_own_steps(fleet):
    fleet.start("chores")
    fleet.start("deploys")
    fleet.release("deploy")
    runs = [paused(fleet, agent) for agent in ("refund", "ops") * 5]
    for _, request in runs:
        assert fleet.client.decide(request.id, True, by="alice").outcome == "accepted"
    assert [fleet.client.wait(run_id, timeout=30).final_output for run_id, _ in runs] == ["refunded", "done"] * 5
    assert "Traceback" not in fleet.logs()


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (("--appendonly", "no"), "appendonly yes"),
        (("--maxmemory-policy", "allkeys-lru"), "maxmemory-policy noeviction"),
        (("--maxmemory-policy", "volatile-lru"), "maxmemory-policy noeviction"),
    ],
)
def test_a_redis_that_could_lose_runs_is_refused_unless_ephemeral(tmp_path, options, fix):
    with RedisServer(tmp_path, *options) as server:
        app = App([], redis_url=server.url)
        with pytest.raises(ConfigurationError, match=fix):
            app.worker().start()
        assert server.redis.dbsize() == 0
        with app.worker(ephemeral=True):
            until(lambda: server.redis.exists("interlock:decisions"))
