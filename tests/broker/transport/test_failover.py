import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock import Agent, Client, Context, RedisUnavailableError, tool
from tests.broker.transport.kit import QUICK_SYNC, follow, impatient, lose_what_the_replica_lacks
from tests.conftest import Deployment
from tests.support.kit import StrictModel, calls, mailer, pause
from tests.support.servers import RedisCluster, SentinelServer, cluster_command, in_sync
from tests.support.waiting import until


def finish(client, request):
    client.decide(request.id, True, by="alice")
    until(lambda: client.get(request.run_id).status == "completed")


def stepper():
    sent = []

    @tool(requires_confirmation=True, interactive=True, idempotent=True)
    async def order(ctx: Context):
        await ctx.step("send", lambda: sent.append("a"))

    return Agent("ops", StrictModel(calls(("order", {}))), tools=[order]), sent


@pytest.mark.parametrize("fate", ["killed", "frozen", "demoted", "made a replica"])
def test_clients_and_workers_follow_the_sentinels_to_a_new_primary(pair, tmp_path, namespace, fate):
    primary, replica = pair
    agent, sent = mailer("a")
    with SentinelServer(tmp_path / "s", primary.port) as sentinel, Deployment(sentinel.url, namespace) as serve:
        client = serve(agent)
        request = pause(client)
        until(lambda: in_sync(primary, 1))
        until(lambda: [each for each in sentinel.redis.sentinel_slaves("main") if each["master-link-status"] == "ok"])
        if fate in ("demoted", "made a replica"):
            sentinel.redis.sentinel_failover("main")
            until(lambda: sentinel.redis.sentinel_master("main")["port"] == replica.port)
            until(lambda: replica.redis.pubsub_numsub(f"{namespace}:notices:workers")[0][1])
            if fate == "made a replica":
                follow(primary, replica)
        else:
            primary.process.send_signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
        finish(client, request)
        assert sent == ["a"]
        assert replica.redis.hget(f"{namespace}:{{0}}:{request.run_id}", "ended")


def test_clients_and_workers_leave_a_frozen_cluster_primary(tmp_path, namespace):
    agent, sent = mailer("a")
    with (
        RedisCluster(tmp_path, *QUICK_SYNC, "--cluster-node-timeout", 1000, replica=True) as cluster,
        Deployment(f"{cluster.url}?socket_timeout=2.5", namespace) as serve,
    ):
        primary, replica = cluster.nodes[2:]
        client = serve(agent)
        request = pause(client)
        assert primary.redis.exists(f"{namespace}:{{0}}:{request.run_id}")
        until(lambda: in_sync(primary, 1))
        primary.process.send_signal(signal.SIGSTOP)
        cluster_command(replica, "FAILOVER", "TAKEOVER")
        finish(client, request)
        assert sent == ["a"]


@pytest.mark.parametrize("make", [lambda: mailer("a"), stepper], ids=["tool", "step"])
def test_a_start_that_no_replica_has_does_not_run_and_is_not_run_once_lost(pair, namespace, caplog, make):
    primary, replica = pair
    agent, sent = make()
    with Deployment(primary.url, namespace) as serve:
        client = serve(agent)
        request = pause(client)
        until(lambda: in_sync(primary, 1))
        replica.redis.replicaof("NO", "ONE")
        with impatient(primary.url, namespace) as other, pytest.raises(RedisUnavailableError):
            other.decide(request.id, True, by="alice")
        until(lambda: "tools wait to start" in caplog.text)
        assert sent == []

        lose_what_the_replica_lacks(primary, replica)  # the approval and the start
        assert client.get(request.run_id).interrupted
        finish(client, request)
    assert sent == ["a"]


def test_a_model_is_not_told_of_a_turn_that_a_failover_took_back(pair, namespace):
    primary, replica = pair
    agent, sent = mailer("a")
    with Client(primary.url, namespace=namespace) as client, Deployment(primary.url, namespace) as serve:
        run_id = client.submit("ops", "go")
        until(lambda: in_sync(primary, 1))
        replica.redis.replicaof("NO", "ONE")
        serve(agent)
        assert client.wait(run_id, timeout=30).interrupted

        lose_what_the_replica_lacks(primary, replica)
        again = client.wait(run_id, timeout=30)
        assert again.interrupted, again.error
        finish(client, again.interrupt.pending)
    assert sent == ["a"]


def test_waiting_starts_share_a_wait_and_run_when_the_replica_is_back(pair, namespace):
    primary, replica = pair
    agent, sent = mailer("a")
    with Deployment(primary.url, namespace) as serve, ThreadPoolExecutor(20) as threads:
        client = serve(agent)
        request = [pause(client) for _ in range(20)]
        replica.process.send_signal(signal.SIGSTOP)
        primary.redis.config_resetstat()
        finishing = [threads.submit(finish, client, each) for each in request]
        until(lambda: primary.redis.info("commandstats").get("cmdstat_wait", {}).get("calls", 0) > 1)
        assert sent == []
        replica.process.send_signal(signal.SIGCONT)
        for each in finishing:
            each.result()
        assert len(sent) == len(request) > primary.redis.info("commandstats")["cmdstat_wait"]["calls"]
