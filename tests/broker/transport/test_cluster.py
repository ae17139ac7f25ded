import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import dramatiq
import pytest
from redis.crc import key_slot

from interlock import Agent, ApprovalPolicy, Client, ConfigurationError, Scope, StreamsBroker, verify_audit
from interlock.broker.transport.topology import spread_tag
from interlock.schemas.ids import partition_of
from tests.conftest import Deployment
from tests.support.fleet import Fleet
from tests.support.kit import StrictModel, calls, mail_tool, mailer, mails, run, xadd
from tests.support.servers import RedisCluster
from tests.support.waiting import until

TENANTS = [f"tenant-{n}" for n in range(4)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def serve(cluster, namespace):
    with Deployment(cluster.url, namespace) as deployment:
        yield deployment


def slot_of(run_id):
    return key_slot(spread_tag(partition_of(run_id)).encode())


def test_tenants_on_every_node_get_sub_agents_raw_decisions_events_and_audit(cluster, serve):
    sent = []
    helper = Agent("helper", StrictModel(mails("a")), tools=[mail_tool(sent)])
    client = serve(Agent("ops", StrictModel(calls(("helper", {"input": "go"}))), tools=[helper.as_tool("Helps.")]))
    paused = [run(client, scope=Scope(tenant, session="s")) for tenant in TENANTS]
    assert {cluster.owner(slot_of(each.run_id)) for each in paused} == set(cluster.nodes)
    assert len(client.pending()) == len(TENANTS)
    for each in paused:
        receipt = xadd(serve, {"request": each.interrupt.pending.id, "verdict": "approve", "by": "alice"})
        assert receipt["outcome"] == "accepted"
        assert list(client.events(each.run_id))
        assert client.get(each.run_id).final_output == "done"
        assert verify_audit(client.audit(each.run_id)) == []
    assert sent == ["a"] * len(TENANTS)


def test_sessions_and_timers_work_on_every_node(serve):
    model, approval = StrictModel(mails("a"), "first", "second"), ApprovalPolicy(timeout=0.1, on_timeout="reject")
    client = serve(Agent("ops", model, tools=[mail_tool([])], approval=approval))
    scopes = [Scope(tenant, session="s") for tenant in TENANTS]
    runs = [client.submit("ops", "go", scope=scope) for scope in scopes]
    until(lambda: all(client.get(run_id).final_output == "first" for run_id in runs))
    assert [run(client, scope=scope).final_output for scope in scopes] == ["second"] * len(scopes)


def test_an_ordinary_actor_gets_plain_and_delayed_messages(cluster, namespace):
    with contextlib.closing(StreamsBroker(cluster.url, namespace=namespace)) as broker:
        got = []
        note = dramatiq.actor(lambda text: got.append(text), actor_name="note", broker=broker)
        worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=20)
        worker.start()
        try:
            note.send("now")
            note.send_with_options(args=("later",), delay=100)
            until(lambda: sorted(got) == ["later", "now"])
        finally:
            worker.stop()


def test_a_plain_url_to_a_node_names_the_fix(cluster):
    for node in cluster.nodes:
        with Client(node.url) as client, pytest.raises(ConfigurationError, match=r"redis\+cluster://"):
            client.pending()


def test_worker_processes_run_each_tool_once_while_slots_move(cluster, namespace, tmp_path):
    with contextlib.closing(Fleet(cluster.url, namespace, tmp_path)) as fleet, ThreadPoolExecutor() as threads:
        fleet.release("deploy")
        for _ in range(2):
            fleet.start("deploys", lease=10)
        client, stop, done = fleet.client, threading.Event(), {tenant: [] for tenant in TENANTS}

        def load(tenant):
            while not stop.is_set():
                paused = run(client, scope=Scope(tenant))
                client.decide(paused.interrupt.pending.id, True, by="alice")
                until(lambda run_id=paused.run_id: client.get(run_id).status == "completed")
                done[tenant].append(paused.run_id)

        def each_finishes_another():
            before = {tenant: len(runs) for tenant, runs in done.items()}
            until(lambda: all(len(done[tenant]) > count for tenant, count in before.items()))

        loads = [threads.submit(load, tenant) for tenant in TENANTS]
        try:
            each_finishes_another()
            shared = [key_slot(b"directory"), key_slot(f"{namespace}:decisions".encode())]
            for slot in [*(slot_of(done[tenant][0]) for tenant in TENANTS[:2]), *shared]:
                assert cluster.migrate(slot) > 0
                each_finishes_another()
        finally:
            stop.set()
            for each in loads:
                each.result()
        runs = [run_id for runs in done.values() for run_id in runs]
        assert len(fleet.effects()) == len(runs)
        assert all(verify_audit(client.audit(run_id)) == [] for run_id in runs)
        request = run(client).interrupt.pending
        assert xadd(fleet, {"request": request.id, "verdict": "reject", "by": "alice"})["outcome"] == "accepted"
        assert "Traceback" not in fleet.logs()


def test_a_worker_checks_every_primary(cluster, serve):
    for node in cluster.nodes:
        node.redis.config_set("maxmemory-policy", "allkeys-lru")
        try:
            with pytest.raises(ConfigurationError, match="allkeys-lru"):
                serve(mailer("a")[0])
        finally:
            node.redis.config_set("maxmemory-policy", "noeviction")
