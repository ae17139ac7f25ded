"""Old and new workers side by side."""

from interlock import Agent, Approve, Secret, tool
from tests.conftest import Deployment
from tests.support.kit import StrictModel, calls, ended, pause, records


def agent(*tools, **arguments):
    return Agent("ops", StrictModel(calls(("refund", {"to": "ann"} | arguments))), tools=tools)


def approve_beside_an_old_worker(new, old_agent, requests, decision=True):
    with Deployment(new.url, new.namespace) as old:
        client = old(old_agent)
        # The new worker opened the requests, and would be handed their decisions.
        new.stop()
        new(*new.app.agents.values())
        assert {client.decide(each.id, decision, by="alice").outcome for each in requests} == {"accepted"}
        assert {ended(client, each.run_id).status for each in requests} == {"completed"}
        assert [record for each in requests for record in records(client, each.run_id, "call_denied")] == []


def refund_tool(got):
    @tool(requires_confirmation=True)
    def refund(to: str, reason: str = "none"):
        got.append(to)

    return refund


def test_an_old_worker_leaves_an_approved_call_of_a_new_tool_to_a_new_worker(serve_real):
    client = serve_real(agent(refund_tool(got := [])))
    approve_beside_an_old_worker(serve_real, agent(), [pause(client) for _ in range(20)])
    assert got == ["ann"] * 20


def test_it_leaves_edits_and_calls_with_a_new_parameter_too(serve_real):
    @tool(requires_confirmation=True)
    def refund(to: str): ...

    client = serve_real(agent(refund_tool(got := []), reason="late"))
    requests = [pause(client) for _ in range(20)]
    approve_beside_an_old_worker(serve_real, agent(refund), requests, Approve({"to": "bob", "reason": "lost"}))
    assert got == ["bob"] * 20


def test_a_worker_that_lacks_a_new_secret_key_leaves_the_decision_to_one_that_has_it(serve_real, monkeypatch):
    got = []

    @tool(requires_confirmation=True)
    def refund(to: Secret):
        got.append(to)

    monkeypatch.setenv("INTERLOCK_SECRET_KEY", "the new key, long enough")
    client = serve_real(agent(refund), worker={"stages": ["guardrail", "model"]})
    requests = [pause(client) for _ in range(6)]
    serve_real(agent(refund))
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", "the old key, long enough")
    with Deployment(serve_real.url, serve_real.namespace) as old:
        client = old(agent(refund))
        assert {client.decide(each.id, True, by="alice").outcome for each in requests} == {"accepted"}
        statuses = [ended(client, each.run_id).status for each in requests]
    assert (statuses, got) == (["completed"] * 6, ["ann"] * 6)
