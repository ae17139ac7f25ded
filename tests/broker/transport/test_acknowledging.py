"""A client acknowledges only what a failover would keep."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, takewhile

import pytest

from interlock import Agent, Client, Message, RedisUnavailableError, Scope
from interlock.models import FunctionLLM
from tests.broker.transport.kit import QUICK_SYNC, follow, impatient, lose_what_the_replica_lacks
from tests.conftest import Deployment
from tests.support.kit import ended, mail_tool, mailer, mails, pause
from tests.support.servers import RedisServer, SentinelServer, in_sync
from tests.support.waiting import until

CHAT = Scope(session="chat")


def clients_in_wait(server):
    return sum(each["cmd"] == "wait" and "b" in each["flags"] for each in server.redis.client_list())


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_forced_failover_loses_no_acknowledged_run(pair, tmp_path, namespace, replicas):
    primary, heir = pair
    with ExitStack() as stack:
        if replicas == 2:  # the one that is not promoted goes on confirming the old primary's writes
            other = stack.enter_context(RedisServer(tmp_path / "c", *QUICK_SYNC, "--replica-priority", 200))
            follow(other, primary, 2)
        sentinel = stack.enter_context(SentinelServer(tmp_path / "s", primary.port))
        client = stack.enter_context(Client(sentinel.url, namespace=namespace))
        known = sentinel.redis.sentinel_slaves
        until(lambda: [each["master-link-status"] for each in known("main")] == ["ok"] * replicas)
        acknowledged = [client.submit("ops", "go")]

        def submit_one_more():
            acknowledged.append(client.submit("ops", "go"))
            switched = sentinel.redis.sentinel_master("main")["port"] == heir.port
            return switched and heir.redis.exists(f"{namespace}:{{0}}:{acknowledged[-1]}")

        sentinel.redis.sentinel_failover("main")
        until(submit_one_more)
        assert sorted(run.run_id for run in client.runs(limit=None)) == sorted(acknowledged)


def test_writes_that_a_failover_lost_are_sent_again(pair, namespace):
    primary, replica = pair
    agent, sent = mailer("a")
    with Deployment(primary.url, namespace) as serve, ThreadPoolExecutor() as threads:
        client = serve(agent)
        approved, cancelled = pause(client), pause(client)
        token = client.tokens.create("bob", rights=["read"]).token
        serve.stop()
        until(lambda: in_sync(primary, 1))
        replica.redis.replicaof("NO", "ONE")
        writes = [
            threads.submit(client.submit, "ops", "go"),
            threads.submit(client.decide, approved.id, True, by="alice", timeout=0),
            threads.submit(client.cancel, cancelled.run_id, timeout=0),
            threads.submit(client.sessions.append, Message("user", "hi"), scope=CHAT),
            threads.submit(client.tokens.revoke, token.id),
        ]
        until(lambda: primary.redis.xlen(f"{namespace}:{{0}}:stream:approval:ops") and len(client.runs()) == 3)
        until(lambda: client.sessions.load(scope=CHAT) and not client.tokens.list())
        until(lambda: primary.redis.hget(f"{namespace}:{{0}}:{cancelled.run_id}", "cancelling"))
        lose_what_the_replica_lacks(primary, replica)
        run_id, receipt, *_ = [each.result(30) for each in writes]

        assert (client.get(run_id).status, receipt.outcome) == ("queued", "queued")
        assert (client.sessions.load(scope=CHAT), client.tokens.list()) == ([Message("user", "hi")], [])
        serve(agent)
        assert [ended(client, each.run_id).status for each in (approved, cancelled)] == ["completed", "cancelled"]
    assert sent == ["a"]


def test_an_approval_that_is_sent_again_never_approves_another_call(pair, namespace):
    primary, replica = pair
    sent, numbers = [], count()
    agent = Agent("ops", FunctionLLM(lambda _: mails(f"number {next(numbers)}")), tools=[mail_tool(sent)])
    with Deployment(primary.url, namespace) as serve, ThreadPoolExecutor() as threads:
        client = serve(agent)
        serve.stop()
        run_id = client.submit("ops", "go")
        until(lambda: in_sync(primary, 1))
        replica.redis.replicaof("NO", "ONE")
        with Deployment(replica.url, namespace) as elsewhere:
            other = elsewhere(agent).wait(run_id, timeout=30).interrupt.pending
        seen = serve(agent).wait(run_id, timeout=30).interrupt.pending
        assert seen.id == other.id and seen.arguments != other.arguments
        serve.stop()

        deciding = threads.submit(client.decide, seen.id, True, by="alice", timeout=0)
        until(lambda: clients_in_wait(primary) or deciding.done())
        lose_what_the_replica_lacks(primary, replica)
        deciding.result(30)
        serve(agent)
        (vote,) = until(lambda: [each for each in client.journal(run_id) if each.kind == "decision"], 10)
        assert (vote.facts["outcome"], sent) == ("invalid", [])


def test_a_hung_replica_is_named_and_so_is_the_fate_of_the_write(pair, namespace):
    primary, replica = pair
    with Deployment(primary.url, namespace) as serve, impatient(primary.url, namespace) as client:
        request = pause(serve(mailer("a")[0]))
        replica.process.send_signal(signal.SIGSTOP)
        with pytest.raises(
            RedisUnavailableError, match=r"0 of Redis's 1 replicas.*the decision.*may still take effect"
        ):
            client.decide(request.id, False, by="alice", idempotency_key="k")
        replica.process.send_signal(signal.SIGCONT)
        assert client.decide(request.id, False, by="alice", idempotency_key="k").outcome == "accepted"


def test_a_replica_that_is_getting_its_first_copy_holds_nothing_up(pair, tmp_path, namespace):
    primary, _ = pair
    primary.redis.config_set("repl-diskless-sync-delay", 600)
    with RedisServer(tmp_path / "c") as new, impatient(primary.url, namespace) as client:
        new.redis.replicaof("127.0.0.1", primary.port)
        until(lambda: primary.redis.info("replication")["connected_slaves"] == 2)
        assert client.submit("ops", "go")


def test_a_server_on_its_own_is_not_asked_about_replicas(tmp_path, namespace):
    with RedisServer(tmp_path) as server, Client(server.url, namespace=namespace) as client:
        client.pending()
        with server.redis.monitor() as monitor:
            run_id = client.submit("ops", "go")
            assert client.decide(f"req{run_id[3:]}_001", True, by="alice", timeout=0).outcome == "queued"
            server.redis.echo("end")
            heard = takewhile(lambda each: each["command"] != "ECHO end", monitor.listen())
            sent = [each["command"] for each in heard if each["client_type"] != "lua"]
    assert not [command for command in sent if command.startswith(("INFO", "WAIT")) or "WAIT for" in command]
