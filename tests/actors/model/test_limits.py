import asyncio
import math

import pytest

from interlock import Agent, ApprovalPolicy, ModelError, Policy, RunLimitExceeded, RunPolicy, Usage, current_run_id
from interlock.models import FunctionLLM
from tests.support.kit import (
    StrictModel,
    assert_every_call_has_one_result,
    decide,
    mail_tool,
    mailer,
    mails,
    pause,
    run,
)
from tests.support.waiting import until


def tireless(sent, usage=None, cost=0, **limits):
    model = FunctionLLM(lambda messages: mails("a", usage=usage))
    return Agent("ops", model, tools=[mail_tool(sent, cost=cost)], run_policy=RunPolicy(**limits))


@pytest.mark.parametrize(
    ("limit", "value", "spending", "mailed"),
    [
        ("max_tool_calls", 3, {}, 3),
        ("max_tool_calls", 0, {}, 0),
        ("max_llm_calls", 2, {}, 2),
        ("max_tokens", 25, {"usage": Usage(total_tokens=10)}, 2),
        ("max_cost", 0.3, {"cost": 0.1}, 3),
        ("max_cost", 1, {"usage": Usage(cost=0.5)}, 1),
    ],
)
def test_a_limit_stops_the_run_and_spending_survives_every_pause(serve, limit, value, spending, mailed):
    sent = []
    agent = tireless(sent, **spending, **{limit: value})
    result = run(client := serve(agent))
    while result.interrupted:
        result = decide(serve(agent), result.interrupt.pending, True)
    assert (result.status, result.stop_reason, result.error.code) == ("stopped", limit, "limit_exceeded")
    assert len(sent) == result.usage.tool_calls == client.stats().total == mailed
    assert_every_call_has_one_result(client, result.run_id)


def test_a_submission_can_only_tighten_the_limits(serve):
    agent = Agent(
        "ops",
        StrictModel(mails(*"abc")),
        tools=[mail_tool([], requires_confirmation=False)],
        run_policy=RunPolicy(max_tool_calls=2),
    )
    client = serve(agent)
    assert [run(client, run_policy=RunPolicy(max_tool_calls=n)).usage.tool_calls for n in (1, 9)] == [1, 2]
    with pytest.raises(RunLimitExceeded, match="max_tool_calls=2"):
        agent.run("go")


def test_the_deadline_cuts_a_hung_model_short(serve):
    async def hung(messages):
        await asyncio.Event().wait()

    result = run(serve(Agent("ops", FunctionLLM(hung), run_policy=RunPolicy(deadline_seconds=0.1))))
    assert (result.status, result.stop_reason) == ("stopped", "deadline_seconds")


def test_waiting_for_a_person_is_not_running_time(serve_real, redis_server):
    agent, sent = mailer("a", run_policy=RunPolicy(deadline_seconds=2))
    request = pause(serve_real(agent))
    until(lambda: redis_server.redis.time()[0] > request.opened_at + 2)
    assert (decide(serve_real(agent), request, True).status, sent) == ("completed", ["a"])


@pytest.mark.parametrize(
    ("limits", "usage", "code"),
    [
        ({"max_tokens": 99}, None, "limit_unenforceable"),
        ({"max_cost": 1}, Usage(total_tokens=5, cost=None), "limit_unenforceable"),
        ({"max_cost": 1}, Usage(cost=math.nan), "model_error"),
        ({"max_tokens": 99}, Usage(total_tokens=-5), "model_error"),
    ],
)
def test_a_limit_that_cannot_be_enforced_fails_the_run_before_any_call(serve, limits, usage, code):
    result = run(serve(tireless([], usage, **limits)))
    assert (result.status, result.stop_reason, result.usage.tool_calls) == ("failed", code, 0)


def test_the_cancel_callback_stops_an_approved_call(serve):
    unwanted = set()
    agent, sent = mailer("a", run_policy=RunPolicy(cancel=lambda: current_run_id() in unwanted))
    request = pause(serve(agent))
    unwanted.add(request.run_id)
    client = serve(agent)
    assert (decide(client, request, True).status, sent) == ("cancelled", [])
    assert_every_call_has_one_result(client, request.run_id)


def test_a_cancel_callback_that_raises_cancels(serve):
    agent, _ = mailer("a", run_policy=RunPolicy(cancel=lambda: 1 / 0))
    result = run(serve(agent))
    assert (result.status, agent.llm.heard) == ("cancelled", [])
    assert "ZeroDivisionError" in result.error.message


def test_a_client_cancels_a_paused_run_and_its_request(serve):
    agent, sent = mailer("a")
    request = pause(serve(agent))
    client = serve(agent)
    assert client.cancel(request.run_id, by="bo", reason="wrong list").error.message.endswith("by bo: wrong list")
    assert client.decide(request.id, True, by="alice").outcome == "already_decided"
    assert (client.cancel(request.run_id).status, client.pending(), sent) == ("cancelled", [], [])


def some_tool(**options):
    return mail_tool([], **options)


def some_agent(**options):
    return Agent("ops", StrictModel(), **options)


NONSENSE = {
    RunPolicy: {
        "max_llm_calls": [0, 1.5, True, "3"],
        "max_tool_calls": [-1],
        "max_tokens": [0],
        "max_cost": [math.nan, math.inf, -1],
        "deadline_seconds": [0],
        "cancel": [True],
    },
    Policy: {"allow_effects": ["write", ["delete"], None], "deny_tools": ["mail"], "granted_scopes": [[1]]},
    ApprovalPolicy: {"approvers": [[], "alice"], "quorum": [0], "timeout": [-1, 1e18], "on_timeout": ["approve"]},
    some_tool: {"rate_limit": ["often", "0/minute", (3, 0), 3], "cost": [-1], "middleware": [len, [1]]},
    some_agent: {"hooks": [[print]], "confirm": [True], "hitl_hook": ["yes"], "run_policy": [{}], "max_turns": [0]},
}


@pytest.mark.parametrize(
    ("make", "field", "value"),
    [(make, field, value) for make, fields in NONSENSE.items() for field in fields for value in fields[field]],
)
def test_nonsense_fails_at_construction_and_names_the_field(make, field, value):
    with pytest.raises((ValueError, TypeError), match=field):
        make(**{field: value})


def test_max_cost_with_a_model_that_reports_no_usage_fails_the_run(serve):
    agent, sent = mailer("a", run_policy=RunPolicy(max_cost=1))
    assert (run(serve(agent)).error.code, sent) == ("limit_unenforceable", [])


def test_back_pressure_uses_up_no_attempts(serve_real):
    refusals = [ModelError("429", busy=True, retry_after=0.01)] * 20

    def reply(messages):
        if refusals:
            raise refusals.pop()
        return "done"

    assert run(serve_real(Agent("ops", FunctionLLM(reply)))).final_output == "done"


def test_a_wait_of_more_than_a_day_fails_the_run(serve_real):
    def reply(messages):
        raise ModelError("429", busy=True, retry_after=90_000)

    assert "busy" in run(serve_real(Agent("ops", FunctionLLM(reply)))).error.message
