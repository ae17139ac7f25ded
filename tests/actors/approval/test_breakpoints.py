import pytest

from interlock import Agent, ApprovalPolicy, Approve, CallableGuardrail, Reject
from tests.support.kit import (
    StrictModel,
    assert_every_call_has_one_result,
    calls,
    decide,
    ended,
    mail_tool,
    mailer,
    mails,
    pause,
    run,
)


@pytest.mark.parametrize(
    ("when", "name", "stops"),
    [  # at each stop: how many model calls there have been, and how many mails
        ("before", "guardrail", [(0, 0), (2, 2)]),
        ("after", "guardrail", [(0, 0), (2, 2)]),
        ("before", "model", [(0, 0), (1, 2)]),
        ("after", "model", [(1, 0), (2, 2)]),
        ("before", "tool", [(1, 0)]),
        ("after", "tool", [(1, 2)]),
        ("before", "mail", [(1, 0), (1, 1)]),
        ("after", "mail", [(1, 1), (1, 2)]),
    ],
)
def test_a_breakpoint_stops_where_it_says_and_nothing_runs_twice(serve_real, when, name, stops):
    sent, model = [], StrictModel(mails("a", "b"))
    options = {f"interrupt_{when}": [name], "output_guardrails": [CallableGuardrail(bool)]}
    agent = Agent("ops", model, tools=[mail_tool(sent, requires_confirmation=False)], **options)
    result, seen = run(serve_real(agent)), []
    while result.interrupted:
        (request,) = result.interrupt.pendings
        assert (request.kind, request.prompt) == ("breakpoint", f"Paused {when} {name}. Go on?")
        assert result.final_output is None
        seen.append((len(model.heard), len(sent)))
        result = decide(serve_real(agent), request, True)
    assert (seen, sent, len(model.heard), result.final_output) == (stops, ["a", "b"], 2, "done")


@pytest.mark.parametrize("options", [{"interrupt_before": ["tool"]}, {"interrupt_after": ["model"]}])
def test_a_rejected_plan_closes_its_approvals_and_the_model_hears_why(serve, options):
    agent, sent = mailer("a", "b", **options)
    *approvals, review = run(serve(agent)).interrupt.pendings
    assert [step["arguments"] for step in review.arguments["plan"]] == [{"to": "a"}, {"to": "b"}]
    client = serve(agent)
    client.decide(approvals[0].id, True, by="alice")
    decide(client, review, Reject("too early"))
    assert client.decide(approvals[1].id, True, by="alice").outcome == "already_decided"
    assert not sent
    assert ["too early" in result.content for result in agent.llm.results] == [True, True]


def test_going_on_from_a_breakpoint_approves_no_call(serve):
    agent, sent = mailer("a", interrupt_before=["tool"])
    approval, review = run(serve(agent)).interrupt.pendings
    client = serve(agent)
    assert decide(client, review, True).interrupt.pendings == [approval]
    assert not sent


def test_rejecting_before_a_named_tool_skips_only_that_call(serve):
    sent = []
    tools = [mail_tool(sent, requires_confirmation=False)]
    agent = Agent("ops", StrictModel(mails("a", "b")), tools=tools, interrupt_before=["mail"])
    first = pause(serve(agent))
    client = serve(agent)
    assert client.decide(first.id, Approve({"to": "c"}), by="alice").outcome == "invalid"
    second = decide(client, first, False).interrupt.pending
    assert decide(serve(agent), second, True).status == "completed"
    assert sent == ["b"]


def test_rejecting_where_no_call_is_due_cancels_the_run(serve):
    agent = Agent("ops", StrictModel("the answer"), interrupt_after=["model"])
    request = pause(serve(agent))
    assert request.arguments == {"answer": "the answer"}
    result = decide(serve(agent), request, Reject("wrong"))
    assert (result.status, result.final_output) == ("cancelled", None)


def test_silence_at_a_breakpoint_runs_nothing(serve):
    sent = []
    options = {"interrupt_before": ["tool"], "approval": ApprovalPolicy(timeout=0.1)}
    agent = Agent("ops", StrictModel(mails("a")), tools=[mail_tool(sent, requires_confirmation=False)], **options)
    client = serve(agent)
    result = ended(client, client.submit("ops", "go"))
    assert (result.status, sent) == ("failed", [])
    assert_every_call_has_one_result(client, result.run_id)


def test_breakpoints_stand_before_and_after_a_sub_agent(serve):
    child = Agent("helper", StrictModel("found it"))
    options = {"interrupt_before": ["helper"], "interrupt_after": ["helper"]}
    agent = Agent("ops", StrictModel(calls(("helper", {"input": "look"}))), tools=[child.as_tool("Looks.")], **options)
    before = pause(serve(agent))
    assert (before.arguments, child.llm.heard) == ({"input": "look"}, [])
    after = decide(serve(agent), before, True).interrupt.pending
    assert (len(child.llm.heard), len(agent.llm.heard)) == (1, 1)
    assert decide(serve(agent), after, True).status == "completed"
    assert agent.llm.results[0].content == "found it"


def test_a_breakpoint_must_name_a_stage_or_a_tool():
    with pytest.raises(ValueError, match="interrupt_before names mial"):
        mailer(interrupt_before=["mial"])
