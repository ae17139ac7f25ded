"""Commands for runs and requests, in this process."""

import json

import pytest

from interlock import ApprovalPolicy, Scope, StateError
from interlock.schemas.decisions import Voter
from tests.support.kit import mailer, pause, xadd


def test_json_with_a_repeated_key_is_a_usage_error(operator, serve_real, tmp_path):
    client = serve_real(mailer("a")[0])
    request = pause(client)
    assert "twice" in operator("approve", request.id, "--arguments", '{"to": "a", "to": "b"}', status=2)
    (tmp_path / "messages").write_text('[{"role": "user", "content": "a", "content": "b"}]')
    assert "twice" in operator("fork", request.run_id, "--edit", "messages", status=2)
    assert client.pending() == [request]


def requesters(server, namespace, run_id):
    return json.loads(server.redis.hget(f"{namespace}:{{0}}:{run_id}", "state")).get("requesters")


def test_run_fork_and_ask_record_who_started_them(operator, serve_real, redis_server, namespace, monkeypatch):
    client = serve_real(mailer("a")[0], policies={"deploys": ApprovalPolicy()})
    monkeypatch.setenv("LOGNAME", "Olive")
    run_id = operator.json("run", "ops", "go", "--session", "chat", status=3)["run_id"]
    assert requesters(redis_server, namespace, run_id) == ["olive"]
    assert client.get(run_id).scope == Scope(session="chat")
    fork = operator.json("fork", run_id, "--by", "Bob", status=3)["run_id"]
    assert requesters(redis_server, namespace, fork) == ["olive", "bob"]
    monkeypatch.setenv("INTERLOCK_BY", "carol")
    operator("ask", "deploys", "Deploy", "--user", "ci", "--timeout", "0.01", status=1)
    (ask,) = client.runs(agent="policy.deploys")
    assert (requesters(redis_server, namespace, ask.run_id), ask.scope.user) == (["carol"], "ci")


def test_a_name_of_invisible_characters_is_refused_everywhere(operator, serve_real):
    client, blank = serve_real(mailer("a")[0]), "\u200b\u2060"
    request = pause(client)
    for act in (
        lambda: client.decide(request.id, True, by=Voter(blank)),
        lambda: client.decide(request.id, True, by=blank),
        lambda: client.cancel(request.run_id, by=blank),
        lambda: client.submit("ops", "go", by=blank),
        lambda: client.tokens.create(blank, rights=["read"]),
    ):
        with pytest.raises(ValueError, match="invisible"):
            act()
    assert "invisible" in operator("approve", request.id, "--by", blank, status=2)
    assert "invisible" in xadd(serve_real, {"request": request.id, "verdict": "approve", "by": blank})["message"]
    assert client.pending() == [request]


def test_a_key_with_another_input_is_an_error(operator, client):
    same = ("--idempotency-key", "k", "--no-wait")
    assert operator("run", "ops", "go", *same) == operator("run", "ops", "go", *same)
    with pytest.raises(StateError, match="use a new key"):
        operator("run", "ops", "stop", *same)


def test_a_login_cannot_approve_the_run_that_it_started(operator, serve_real, monkeypatch):
    agent, sent = mailer("a", approval=ApprovalPolicy(["olive", "bob"]))
    client = serve_real(agent)
    monkeypatch.setenv("LOGNAME", "Olive")
    operator("run", "ops", "go", status=3)
    [request] = client.pending()
    assert "started this run" in operator("approve", request.id, status=1)
    assert sent == []
