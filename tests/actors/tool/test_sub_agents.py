import pytest

from interlock import Agent, CallableGuardrail, Reject, RunPolicy, Scope, Usage
from tests.support.kit import PATIENCE, StrictModel, calls, decide, ended, mail_tool, mails, pause, run
from tests.support.waiting import until


def above(child, name, **options):
    model = StrictModel(calls((child.name, {"input": "pass it on"}), usage=Usage(total_tokens=10)), f"{name} is done")
    return Agent(name, model, tools=[child.as_tool("Helps.")], **options)


def three_levels(*replies, gated=True, **options):
    sent = []
    bottom = Agent(
        "bottom", StrictModel(*replies or [mails("a")]), tools=[mail_tool(sent, requires_confirmation=gated)]
    )
    return above(above(bottom, "middle"), "ops", **options), bottom, sent


def test_a_request_three_levels_down_shows_at_the_root_and_resumes_every_level(serve):
    root, _, sent = three_levels()
    client = serve(root)
    result = run(client)
    request = result.interrupt.pending
    assert (request.agent, request.root_run_id) == ("bottom", result.run_id)
    assert client.get(result.run_id).interrupt.pendings == client.pending() == [request]
    client = serve(root)
    assert client.decide(request.id, True, by="alice").taken
    result = client.wait(result.run_id, timeout=PATIENCE)
    assert (result.final_output, sent) == ("ops is done", ["a"])
    assert root.llm.results[0].content == "middle is done"
    assert (result.usage.llm_calls, result.usage.tool_calls, result.usage.total_tokens) == (6, 3, 20)


def test_the_roots_events_carry_each_request_from_below_once(serve):
    root, _, sent = three_levels(mails("a"), mails("b"))
    client = serve(root)
    receipts = [event.respond(True) for event in client.stream("ops", "go") if event.request]
    assert ([receipt.outcome for receipt in receipts], sent) == (["accepted"] * 2, ["a", "b"])


def test_the_child_hears_a_rejection_sent_to_the_root(serve):
    root, bottom, sent = three_levels()
    scope = run(serve(root)).interrupt.scope
    serve(root)
    assert root.resume(Reject("not today"), scope=scope).status == "completed"
    assert "not today" in bottom.llm.results[0].content
    assert not sent


def test_cancelling_the_root_cancels_every_level_and_closes_the_request(serve):
    root, _, sent = three_levels()
    request = pause(serve(root))
    client = serve(root)
    client.cancel(request.root_run_id, by="alice")
    assert [result.status for result in client.runs()] == ["cancelled"] * 3
    assert client.decide(request.id, True, by="alice").outcome == "already_decided"
    assert (client.pending(), sent) == ([], [])
    until(lambda: client.get(request.root_run_id).usage.llm_calls == 3)


def test_a_parent_hears_that_its_child_was_cancelled(serve):
    root, _, _ = three_levels()
    request = pause(serve(root))
    client = serve(root)
    client.cancel(client.get(request.run_id).parent_run_id)
    assert ended(client, request.root_run_id).status == "completed"
    assert "cancelled" in root.llm.results[0].content
    assert ended(client, request.run_id).status == "cancelled"


def test_children_spend_the_roots_calls_across_restarts(serve):
    root, _, sent = three_levels(*map(mails, "abcdef"), run_policy=RunPolicy(max_tool_calls=4))
    result = run(serve(root))
    while result.interrupted:
        client = serve(root)
        decide(client, result.interrupt.pending, True)
        result = client.wait(result.run_id, timeout=PATIENCE)
    assert (sent, result.usage.tool_calls) == (["a", "b"], 4)


@pytest.mark.parametrize("limit", [{"max_llm_calls": 4}, {"max_tokens": 40}])
def test_a_child_that_uses_up_the_budget_stops_the_root(serve, limit):
    replies = [mails(to, usage=Usage(total_tokens=10)) for to in "abcdef"]
    root, bottom, _ = three_levels(*replies, gated=False, run_policy=RunPolicy(**limit))
    result = run(serve(root))
    assert (result.status, result.stop_reason, len(bottom.llm.heard)) == ("stopped", *limit, 2)


def test_a_childs_guardrail_checks_its_task(serve):
    child = Agent("bottom", StrictModel(), input_guardrails=[CallableGuardrail(lambda _: False, message="not my job")])
    root = above(child, "ops")
    assert run(serve(root)).status == "completed"
    assert "not my job" in root.llm.results[0].content
    assert not child.llm.heard


def test_a_child_neither_reads_nor_writes_the_session(serve):
    root, bottom, _ = three_levels(gated=False)
    client, scope = serve(root), Scope(session="chat")
    run(client, scope=scope)
    assert [message.content for message in bottom.llm.heard[0]] == ["pass it on"]
    assert [message.content for message in client.sessions.load(scope=scope)] == [
        "go",
        "",
        "middle is done",
        "ops is done",
    ]
