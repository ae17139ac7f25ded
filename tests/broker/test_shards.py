"""One tenant on several partitions. The first tests are on a cluster of three; the others need only the partitions."""

import asyncio
import json
import threading
from collections import Counter
from contextlib import nullcontext

import pytest
from redis.crc import key_slot

from interlock import (
    Agent,
    App,
    ApprovalPolicy,
    Approve,
    Client,
    Context,
    Grant,
    Hook,
    LLMResponse,
    Message,
    Scope,
    StateError,
    Tenant,
    Usage,
    tool,
)
from interlock.broker.stores.runs import RunStore
from interlock.broker.transport.loop_thread import client_loop
from interlock.broker.transport.topology import spread_tag
from interlock.client.counters import read_counters
from interlock.client.finding import Finder, Query
from interlock.schemas.ids import partition_of
from tests.broker.cold.kit import Store, all_cold, clerk
from tests.conftest import Deployment
from tests.support.kit import StrictModel, calls, decide, ended, mailer, pause, run
from tests.support.servers import RedisCluster
from tests.support.waiting import until

BIG, THREE = Scope("big", "ann"), {"big": Tenant(shards=3)}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("shards"), "--appendfsync", "no") as cluster:
        yield cluster


@pytest.fixture
def on_cluster(cluster, namespace):
    with Deployment(cluster.url, namespace) as deployment:
        yield deployment


def using(gated, **options):
    return Agent("ops", StrictModel(calls((gated.name, {}))), tools=[gated], **options)


def all_at_once(client, count):
    run_ids = [client.submit("ops", "go", scope=BIG) for _ in range(count)]
    assert len(set(map(partition_of, run_ids))) == 3
    return [client.wait(each, timeout=30) for each in run_ids]


def test_runs_spread_evenly_over_the_nodes_and_each_session_keeps_its_order(cluster, on_cluster):
    client = on_cluster(clerk(), tenants=THREE)
    sessions = [Scope("big", "ann", f"chat {n}") for n in range(150)]
    kinds = (
        [client.submit("ops", "go", scope=BIG) for _ in range(30)],
        [client.submit("ops", "go", scope=BIG, idempotency_key=f"order {n}") for n in range(150)],
        [client.submit("ops", "1", scope=scope) for scope in sessions],
    )
    for run_ids in kinds:
        slots = Counter(key_slot(spread_tag(partition_of(each)).encode()) for each in run_ids)
        assert {cluster.owner(slot) for slot in slots} == set(cluster.nodes)
        assert all(0.8 <= count * 3 / len(run_ids) <= 1.2 for count in slots.values())
    last = [[client.submit("ops", text, scope=scope) for text in "234"][-1] for scope in sessions[:12]]
    assert {client.wait(each, timeout=30).final_output for each in last} == {'["1", "2", "3", "4"]'}
    assert len(client.runs(tenant="big", limit=None)) == 366
    assert all(node.redis.pubsub_shardchannels() and not node.redis.pubsub_channels() for node in cluster.nodes)


def test_an_exclusive_key_has_one_holder_across_nodes_and_its_hooks_are_told_once(on_cluster):
    inside, most, told = [], [], []

    @tool(exclusive=lambda arguments: "production")
    async def deploy():
        inside.append(None)
        most.append(len(inside))
        await asyncio.sleep(0.02)
        inside.pop()

    class Counting(Hook):
        def before_tool(self, name, parameters):
            told.append(name)

    for hooks in ([], [Counting()]):
        client = on_cluster(using(deploy, hooks=hooks), tenants=THREE)
        assert {each.status for each in all_at_once(client, 12)} == {"completed"}
    assert (most, len(told)) == ([1] * 24, 12)


def test_a_rate_limit_is_exact_across_nodes(on_cluster):
    done = []

    @tool(rate_limit=(7, 600))
    def page(ctx: Context):
        done.append(ctx.run_id)

    all_at_once(on_cluster(using(page), tenants=THREE), 30)
    assert len(done) == 7


def test_a_grant_is_exact_across_nodes_and_can_be_revoked(on_cluster):
    done = []

    @tool(approval=ApprovalPolicy(max_grant=600))
    def restart():
        done.append(None)

    client = on_cluster(using(restart), tenants=THREE)
    decide(client, pause(client, scope=BIG), Approve(grant=Grant(seconds=600, uses=10)))
    results = all_at_once(client, 30)
    assert (len(done), sum(each.interrupted for each in results), client.grants.list()) == (11, 20, [])
    decide(client, client.pending()[0], Approve(grant=Grant(seconds=600)))
    assert not any(each.interrupted for each in all_at_once(client, 3))
    assert client.grants.revoke(client.grants.list(tenant="big")[0].id, by="alice")
    assert all(each.interrupted for each in all_at_once(client, 3))


@pytest.mark.also_in_memory("mark_shard", "look_in_shard")
def test_more_shards_move_nothing_and_a_client_that_knew_of_fewer_parts_no_session(serve):
    client = serve(clerk())
    scopes = [Scope("big", "ann", f"chat {n}") for n in range(18)]
    with Client(serve.url, namespace=serve.namespace) as stale:
        homes, keyed = {}, {}
        for count, begun in ((1, scopes[:6]), (2, scopes[6:12]), (5, scopes[12:])):
            assert client.tenants.set("big", shards=count).shards == count
            for n, scope in enumerate(begun):
                if n % 2:
                    stale.sessions.append(Message("user", "1"), scope=scope)
                else:
                    homes[scope] = partition_of(list(stale.stream("ops", "1", scope=scope))[-1].run_id)
                keyed[scope.session] = stale.submit("ops", "go", scope=BIG, idempotency_key=scope.session)
        for scope in scopes:
            result = run(client, "2", scope=scope)
            assert result.final_output == '["1", "2"]'
            assert homes.get(scope) in (None, partition_of(result.run_id))
    assert len(set(homes.values())) > 2
    assert {key: client.submit("ops", "go", scope=BIG, idempotency_key=key) for key in keyed} == keyed
    for scope in scopes:
        with pytest.raises(StateError, match="idempotency key"):
            client.submit("ops", "go", scope=scope, idempotency_key="chat 17")
    assert client.sessions.list_scopes(scope=BIG) == sorted(scopes, key=repr)
    with pytest.raises(ValueError, match="never fewer"):
        client.tenants.set("big", shards=2)
    assert serve(clerk(), tenants={"big": Tenant()}).tenants.usage("big").settings.shards == 5


def test_a_cold_session_is_found_after_more_shards_and_erasure_reaches_them_all(serve_real, tmp_path, monkeypatch):
    monkeypatch.setattr("interlock.actors.worker.stages.SWEEP_EVERY", 0.05)
    monkeypatch.setattr("interlock.broker.cold.keeper.SETTLE_MS", 20)
    store, scopes = Store.folder(tmp_path / "cold"), [Scope("big", "ann", f"chat {n}") for n in range(8)]
    client = serve_real(clerk(), retention=store.retention())
    for scope in scopes[:4]:
        run(client, "1", scope=scope)
    all_cold(serve_real)
    client.tenants.set("big", shards=3)
    assert [run(client, "2", scope=each).final_output for each in scopes] == ['["1", "2"]'] * 4 + ['["2"]'] * 4
    all_cold(serve_real)
    erased = client.tenants.erase("big")
    assert (erased.runs, erased.sessions, store.packs()) == (12, 8, {})


def test_a_retry_does_not_part_a_session_that_has_begun_anew_elsewhere(serve_real):
    client, scopes = serve_real(agent := clerk()), [Scope("big", "ann", f"chat {n}") for n in range(6)]
    agent.llm.down = True
    failed = [run(client, "1", scope=scope).run_id for scope in scopes]
    agent.llm.down = False
    client.sessions.clear(scope=BIG, all_scopes=True)
    client.tenants.set("big", shards=3)
    elsewhere = [partition_of(run(client, "2", scope=scope).run_id) != 0 for scope in scopes]
    assert set(elsewhere) == {True, False}
    for run_id, is_elsewhere in zip(failed, elsewhere, strict=True):
        with pytest.raises(StateError, match="fork it") if is_elsewhere else nullcontext():
            client.retry(run_id)
    assert client.sessions.list_scopes(scope=BIG) == scopes


def test_pauses_and_rules_from_before_hold_on_new_shards_and_the_inbox_sees_them_all(serve_real):
    agent, sent = mailer("a")
    client = serve_real(agent)
    client.tenants.pause("big", tool="mail")
    client.tenants.set("big", shards=3)
    requests = [each.interrupt.pending for each in all_at_once(client, 6)]

    async def found(**query):
        finder = await Finder.of(client.aio.connection.confined_to("big"), Query(**query))
        first = await finder.page(None, 4)
        return [each.action.id for each in first.states + (await finder.page(first.after, 4)).states], first.total

    assert client_loop().run(found(search="mail")) == ([each.id for each in client.pending()], 6)
    client.decide_many(requests, True, by="alice")
    until(lambda: client.tenants.usage("big").queued == 6)
    assert (sent, client_loop().run(found(closed=True))[1]) == ([], 6)
    client.rules.apply(
        json.dumps({"rules": [{"name": "freeze", "when": "true", "deny": "It is a freeze."}]}), by="sec", tenant="big"
    )
    client.tenants.unpause("big", tool="mail")
    assert ([ended(client, each.run_id).status for each in requests], sent) == (["completed"] * 6, [])


def test_a_budget_and_its_report_are_the_whole_tenants(serve_real):
    class Costly:
        async def chat(self, messages, *, tools):
            return LLMResponse(content="done", usage=Usage(input_tokens=5, output_tokens=5, total_tokens=10, cost=1))

    client = serve_real(Agent("ops", Costly()), tenants={"big": Tenant(cost_per_month=4)})
    run(client, scope=BIG)
    client.tenants.set("big", shards=3)
    assert [run(client, scope=BIG).status for _ in range(3)] == ["completed"] * 3
    held = [client.submit("ops", "go", scope=BIG) for _ in range(3)]
    until(lambda: client.tenants.usage("big").held == 3)
    (row,) = client.tenants.usage("big", since="today").rows
    assert (row.cost, row.llm_calls, client.tenants.usage("big").cost_this_month) == (4, 4, 4)

    async def counted():
        return (await read_counters(client.aio.connection, totals=True)).tenants

    assert [(each.tenant, each.usage["cost"], each.held) for each in client_loop().run(counted())] == [("big", 4, 3)]
    client.tenants.set("big", cost_per_month=None)
    assert [ended(client, each).status for each in held] == ["completed"] * 3


def test_limits_are_shared_out_and_add_up(serve_real):
    client = serve_real(clerk(), worker={"stages": ["approval"]}, tenants={"big": Tenant(shards=3, max_queued=7)})
    accepted = 0
    for _ in range(12):
        try:
            accepted += bool(client.submit("ops", "go", scope=BIG))
        except StateError as error:
            assert error.code == "backlog_full"
    assert (accepted, client.tenants.usage("big").settings) == (7, Tenant(shards=3, max_queued=7))
    with pytest.raises(ValueError, match="at least 3"):
        client.tenants.set("big", max_active=2)
    client.tenants.set("*", max_active=2)
    assert client.tenants.set("big", weight=2).max_active is None
    with pytest.raises(ValueError, match="one tenant at a time"):
        App([clerk()], redis_url="memory://unused", tenants={"*": Tenant(shards=2)})


@pytest.mark.also_in_memory("claim", "unclaim")
def test_a_key_whose_commit_never_came_is_freed_once_its_run_has_ended(serve, monkeypatch):
    claimed, commit = threading.Event(), RunStore.commit

    async def stands_still(store, change, before, after):
        if change.starts and not claimed.is_set():
            claimed.set()
            await asyncio.Event().wait()
        return await commit(store, change, before, after)

    @tool(exclusive=lambda arguments: "production")
    def deploy(): ...

    monkeypatch.setattr(RunStore, "commit", stands_still)
    client = serve(using(deploy), tenants=THREE, worker={"lease": 1, "drain_timeout": 0})
    first = client.submit("ops", "go", scope=BIG)
    assert claimed.wait(20)
    others = [client.submit("ops", "go", scope=BIG) for _ in range(3)]
    with pytest.raises(TimeoutError):
        client.wait(others[0], timeout=1.2)
    client.cancel(first)
    assert [ended(client, each).status for each in others] == ["completed"] * 3
