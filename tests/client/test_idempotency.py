"""An idempotency key stands for one body."""

import pytest

from interlock import Agent, Answer, Approve, Context, Reject, RunPolicy, Scope, StateError, tool
from tests.support.kit import StrictModel, calls, mailer, pause, stored


def conflicts(call, *arguments, **options):
    with pytest.raises(StateError, match="use a new key") as refusal:
        call(*arguments, **options)
    return refusal.value.code == "idempotency_conflict"


def test_a_key_with_another_submission_is_a_conflict(serve):
    client = serve(Agent("ops", StrictModel()), Agent("other", StrictModel()))
    same = {"agent": "ops", "input": "go", "metadata": {"a": 1, "b": 2}, "idempotency_key": "k"}
    run_id = client.submit(**same)
    assert client.submit(**same | {"metadata": {"b": 2, "a": 1}}) == run_id
    for change in (
        {"input": "stop"},
        {"agent": "other"},
        {"scope": Scope(user="eve")},
        {"metadata": {"a": True, "b": 2}},
        {"run_policy": RunPolicy(max_llm_calls=1)},
        {"by": "eve"},
    ):
        assert conflicts(client.submit, **same | change)
    assert [run.run_id for run in client.runs()] == [run_id]


def test_a_key_with_another_decision_is_a_conflict_even_while_the_first_is_queued(serve):
    agent, sent = mailer("a")
    client = serve(agent)
    request, same = pause(client), {"by": "alice", "idempotency_key": "k"}
    serve.stop()
    assert client.decide(request.id, True, timeout=0, **same).outcome == "queued"
    assert conflicts(client.decide, request.id, False, timeout=0, **same)
    serve(agent)
    assert client.decide(request.id, Approve(), **same).outcome == "accepted"
    for other in (Reject("no"), Approve({"to": "b"}), Approve(always=True)):
        assert conflicts(client.decide, request.id, other, **same)
    assert (client.wait(request.run_id, timeout=20).status, sent) == ("completed", ["a"])


def test_a_credential_is_compared_though_its_digest_is_kept_encrypted(serve_real, monkeypatch):
    @tool(interactive=True)
    async def log_in(ctx: Context):
        return len(await ctx.secret("PIN?"))

    monkeypatch.setenv("INTERLOCK_SECRET_KEY", "a key for this test alone")
    client = serve_real(Agent("ops", StrictModel(calls(("log_in", {}))), tools=[log_in]))
    request, same = pause(client), {"by": "alice", "idempotency_key": "k"}
    assert [client.decide(request.id, Answer("1234"), **same).outcome for _ in range(2)] == ["accepted"] * 2
    assert conflicts(client.decide, request.id, Answer("4321"), **same)
    head = stored(serve_real)[f"{serve_real.namespace}:{{0}}:{request.run_id}"]
    (kept,) = [value for field, value in head.items() if field.startswith(b"digest:")]
    assert not kept.isalnum() or len(kept) > 64


def test_what_is_kept_of_a_body_depends_on_the_key(serve_real):
    client = serve_real(Agent("ops", StrictModel()))
    run_ids = [client.submit("ops", "the same text", idempotency_key=key) for key in ("one", "two")]
    heads = [stored(serve_real)[f"{serve_real.namespace}:{{0}}:{run_id}"] for run_id in run_ids]
    assert heads[0][b"digest"] != heads[1][b"digest"]
