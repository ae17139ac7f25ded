"""Approvals without an agent: only a real approval of what was asked reads as yes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock import (
    Agent,
    App,
    ApprovalPolicy,
    AsyncClient,
    ConfigurationError,
    Reject,
    Scope,
    StateError,
    verify_audit,
)
from interlock.broker.transport.loop_thread import client_loop
from interlock.channels.slack import Route, Slack
from interlock.client import asking
from interlock.schemas.asks import Ask
from interlock.testing import ScriptedLLM
from tests.support.waiting import until

POLICIES = {
    "deploys": ApprovalPolicy(["alice"]),
    "pair": ApprovalPolicy(["*"], quorum=2),
    "brief": ApprovalPolicy(timeout=0.05),
}


@pytest.fixture
def client(serve_real):
    return serve_real(policies=POLICIES)


@pytest.fixture
def start(client):
    """Asks in a thread, and gives the future result and the open request."""
    with ThreadPoolExecutor() as pool:

        def start(policy="deploys", **options):
            return pool.submit(client.ask, policy, "Deploy", timeout=20, **options), until(client.pending)[0]

        yield start


def test_a_quorum_without_the_asker_approves_and_is_named_and_audited(client, start):
    asked, request = start("pair", details={"version": "2.4"}, scope=Scope(user="dana", session="chat"))
    assert (request.prompt, request.question.details, request.scope.session) == ("Deploy", {"version": "2.4"}, None)
    assert client.decide(request.id, True, by="dana").outcome == "forbidden"
    assert client.decide(request.id, True, by="alice").outcome == "counted"
    assert not asked.done()
    client.decide(request.id, True, by="bob")
    result = asked.result()
    assert result and result.approved
    assert (str(result), result.details) == ("approved by alice, bob", {"version": "2.4"})
    assert verify_audit(client.audit(result.run_id)) == []


def test_every_other_outcome_is_false_and_leaves_nothing_open(client, start):
    asked, request = start()
    client.decide(request.id, Reject("approved"), by="alice")
    results = [asked.result()]
    asked, request = start()
    client.cancel(request.run_id)
    results += [asked.result(), client.ask("brief", "Deploy"), client.ask("deploys", "Deploy", timeout=0.05)]
    assert [each.status for each in results] == ["rejected", "cancelled", "expired", "timed_out"]
    assert (results[0].by, results[0].note) == (("alice",), "approved")
    assert not any(results) and not client.pending()


def test_a_key_joins_its_request_and_is_refused_for_anything_else(client, start):
    asked, request = start(details={"n": 1}, idempotency_key="k")
    same = {"policy": "deploys", "action": "Deploy", "details": {"n": 1}, "idempotency_key": "k", "timeout": 5}
    client.decide(request.id, True, by="alice")
    assert client.ask(**same) == asked.result()
    for change in ({"action": "Drop"}, {"details": {"n": True}}, {"policy": "pair"}, {"scope": Scope(user="eve")}):
        with pytest.raises(StateError, match="use a new key") as refusal:
            client.ask(**same | change)
        assert refusal.value.code == "idempotency_conflict"


def test_a_run_is_no_yes_without_an_approval_of_the_same_thing(client, start):
    def outcome(run_id, expected=None):
        return client_loop().run(asking.outcome(client.aio, run_id, wait=20, expected=expected))

    asked, request = start()
    client.decide(request.id, True, by="alice")
    run_id = asked.result().run_id
    results = [outcome(run_id, Ask.to_approve("Drop")), outcome(client.submit("policy.deploys", "approved"))]
    assert [(each.status, bool(each)) for each in results] == [("failed", False)] * 2
    with pytest.raises(StateError, match="no conversation to fork"):
        client.fork(run_id, 1)


def test_cancelling_the_async_call_withdraws_the_request(client, serve_real):
    async def ask_then_cancel():
        async with AsyncClient(serve_real.url, namespace=serve_real.namespace) as aio:
            task = asyncio.create_task(aio.ask("deploys", "Deploy"))
            await asyncio.to_thread(until, client.pending)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(ask_then_cancel())
    until(lambda: not client.pending())


def test_bad_input_is_named_and_opens_nothing(client):
    with pytest.raises(StateError, match="no policy named 'deploy'; use one of: brief, deploys, pair"):
        client.ask("deploy", "Deploy")
    for change in ({"action": " "}, {"details": [1]}, {"details": {"n": float("nan")}}, {"timeout": 0}):
        with pytest.raises((TypeError, ValueError), match=f"{next(iter(change))} must"):
            client.ask(**{"policy": "deploys", "action": "Deploy"} | change)
    assert client.runs() == []


def test_a_wrong_declaration_is_refused():
    with pytest.raises(TypeError, match="takes a dict such as"):
        App(policies={"deploys": ["alice"]})
    with pytest.raises(ValueError, match="a policy's name"):
        App(policies={"a/b": ApprovalPolicy()})
    with pytest.raises(ValueError, match="rename"):
        App([Agent("policy.deploys", ScriptedLLM([]))])


def test_slack_takes_policies_with_approvers_and_never_chats_with_one():
    policies = {"deploys": POLICIES["deploys"]}
    for agents, answering in (([], None), ([Agent("ops", ScriptedLLM([]))], "ops")):
        slack = Slack("C123", routes=[Route("C456", agent="policy.deploys")])
        App(agents, policies=policies, channels=[slack])
        assert slack._routing.agent == answering
    with pytest.raises(ConfigurationError, match="nobody in Slack could decide under the policy 'brief'"):
        App(policies=POLICIES, channels=[Slack("C123")])
