from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from interlock import Agent, LLMResponse, RunPolicy, Scope, Tenant, Usage, verify_audit
from interlock.guardrails import LLMJudge
from interlock.models import Limited
from interlock.testing import ScriptedLLM, in_memory
from tests.client.budgets.kit import Priced, held, rows, told
from tests.support.kit import PATIENCE, Listener, StrictModel, calls, decide, run, stored
from tests.support.waiting import until


@pytest.mark.also_in_memory("read_hold", "hold")
def test_a_held_run_says_so_once_and_can_be_cancelled_or_let_go(serve):
    model, listener = Priced(0.1), Listener()
    client = serve(Agent("ops", model), tenants={"*": Tenant(cost_per_month=Decimal("0.3"))}, channels=[listener])
    assert [run(client).status for _ in range(3)] == ["completed"] * 3
    kept, dropped = (held(client, client.submit("ops", "go")) for _ in range(2))
    assert (kept.status, kept.outcome, kept.hold.quota, model.calls) == ("queued", "held", "cost_per_month", 3)
    assert [each.hold for each in client.runs(status="queued")] == [kept.hold] * 2
    assert run(client, scope=Scope("another")).status == "completed"
    with pytest.raises(TimeoutError, match="used this month's budget"):
        client.wait(kept.run_id, timeout=0.01)

    until(lambda: client.tenants.usage().held == 2)
    cancelled = client.cancel(dropped.run_id)
    client.tenants.set("default", cost_per_month=0.2, weight=2)
    usage = client.tenants.usage()
    assert (cancelled.status, cancelled.hold) == ("cancelled", None)
    assert (usage.held, usage.queued, usage.hold, usage.cost_this_month) == (1, 1, kept.hold, 0.3)

    client.tenants.set("default", cost_per_month=0.31)
    done = client.wait(kept.run_id, timeout=PATIENCE)
    assert (done.status, done.hold, told(client, kept.run_id)) == ("completed", None, (1, 1))
    (event,) = (each for each in client.events(kept.run_id) if each.kind == "run_held")
    assert (event.text, event.data["until"]) == (str(kept.hold), kept.hold.until)
    until(lambda: listener.kinds.count("run.ended") == 6)
    heard = [(notice.kind, notice.hold) for notice in listener.notices if notice.run.run_id == kept.run_id]
    assert heard == [("run.held", kept.hold), ("run.released", None), ("run.ended", None)]
    assert verify_audit(client.audit(kept.run_id)) == []


def test_held_runs_go_on_when_the_period_turns_and_usage_is_kept_for_400_days():
    def moment(*fields):
        return datetime(year, *fields, tzinfo=UTC)

    with in_memory(Agent("ops", Priced(), run_policy=RunPolicy(deadline_seconds=60))) as client:
        year = client.clock.now().year // 4 * 4 + 4  # a leap year
        client.clock.advance(moment(2, 27, 12))
        client.tenants.set("default", cost_per_month=2, tokens_per_day=10)
        run(client)
        second = held(client, client.submit("ops", "go"))
        assert (second.hold.quota, second.hold.until) == ("tokens_per_day", moment(2, 28).timestamp())
        client.clock.advance(moment(2, 28))
        assert client.get(second.run_id).status == "completed"

        third = held(client, client.submit("ops", "go"))
        assert (third.hold.quota, third.hold.until) == ("cost_per_month", moment(3, 1).timestamp())
        client.clock.advance(moment(2, 29, 23, 59, 59))
        assert client.get(third.run_id).outcome == "held"
        client.clock.advance(1)
        assert (client.get(third.run_id).status, told(client, third.run_id)) == ("completed", (1, 1))

        def days(**period):
            return [f"{row.day:%m-%d}" for row in client.tenants.usage("default", **period).rows]

        assert days(since="last month") == ["02-27", "02-28", "03-01"]
        assert (
            days(since=moment(2, 28), until=moment(3, 1)) == days(since=f"{year}-2-28", until=f"{year}-02") == ["02-28"]
        )
        client.clock.advance(moment(3, 1) + timedelta(days=399))
        assert days(until="today") == ["02-27", "02-28", "03-01"]
        client.clock.advance(timedelta(days=2))
        assert days(until="today") == ["03-01"]


def test_a_run_is_told_when_another_quota_takes_over_its_hold(serve):
    client = serve(Agent("ops", Limited(Priced(), name="key", max_concurrent=1)))
    run(client)
    client.tenants.set("default", cost_per_month=1, tokens_per_day=1)
    run_id = held(client, client.submit("ops", "go")).run_id
    client.tenants.set("default", cost_per_month=None)
    until(lambda: client.get(run_id).hold.quota == "tokens_per_day")
    assert told(client, run_id) == (2, 0)


def test_a_run_is_held_with_its_sub_agent_and_each_call_is_counted_once(serve):
    helper = Agent("the helper", Priced(0.25))
    boss = StrictModel(calls(("helper", {"input": "go"}), usage=Usage(cost=1)), LLMResponse(usage=Usage(cost=0.5)))
    client = serve(Agent("ops", boss, tools=[helper.as_tool("Helps.", name="helper")]))
    client.tenants.set("default", cost_per_month=1)
    root = held(client, client.submit("ops", "go"))
    assert [each.outcome for each in client.runs(status="queued")] == ["held", "held"]
    client.tenants.set("default", cost_per_month=2)
    assert client.wait(root.run_id, timeout=PATIENCE).usage.cost == client.tenants.usage().cost == 1.75
    assert rows(client) == {("ops", "StrictModel"): (2, 1.5), ("the helper", "small"): (1, 0.25)}
    assert told(client, root.run_id) == (1, 1)


def test_a_judge_waits_for_the_budget_and_is_counted_under_its_own_model(serve):
    judge = Priced(0.5, "judge", "PASS")
    checks = [LLMJudge(judge, "It is polite.")]
    agent = Agent("ops", Priced(), input_guardrails=checks, output_guardrails=checks, interrupt_before=["guardrail"])
    client = serve(agent, tenants={"*": Tenant(cost_per_month=0)})
    first = run(client).interrupt.pending
    client.decide(first.id, True, by="alice")
    held(client, first.run_id)
    assert judge.calls == 0
    client.tenants.set("default", cost_per_month=5)
    result = client.wait(first.run_id, timeout=PATIENCE)
    while result.interrupted:
        result = decide(client, result.interrupt.pending, True)
    assert rows(client) == {("ops", "judge"): (2, 1.0), ("ops", "small"): (1, 1.0)}


def test_a_model_with_no_price_does_not_pass_a_budget(serve):
    judged = Agent("judged", Priced(), input_guardrails=[LLMJudge(Priced(None, "local", "PASS"), "It is polite.")])
    agents = (
        Agent("ops", Priced(None, "local")),
        Agent("mute", StrictModel()),
        Agent("free", ScriptedLLM(["hi"])),
        judged,
    )
    client = serve(*agents, tenants={"acme": Tenant(cost_per_month=10)})

    def end(agent, tenant="acme"):
        return client.wait(client.submit(agent, "go", scope=Scope(tenant)), timeout=PATIENCE)

    assert end("ops").stop_reason == end("mute").stop_reason == "limit_unenforceable"
    for agent in ("ops", "judged"):
        assert "cost_per_month, but local reports no usage or has no known price" in end(agent).error.message
    assert end("free").status == end("ops", "unlimited").status == end("judged", "unlimited").status == "completed"
    assert client.tenants.usage("acme", since="yesterday").unpriced_calls == 4


def test_erasing_a_tenant_leaves_nothing_of_its_usage_or_its_hold(serve_real):
    client, scope = serve_real(Agent("ops", Priced()), tenants={"*": Tenant(cost_per_month=1)}), Scope("acme")
    run(client, scope=scope)
    client.submit("ops", "go", scope=scope)
    until(lambda: client.tenants.usage("acme").held)
    client.tenants.erase("acme")
    assert client.tenants.usage(since="yesterday").rows == []
    left = [key for key, value in stored(serve_real).items() if "acme" in key + repr(value)]
    assert [key.rpartition(":")[2] for key in left] == ["tenants"]


@pytest.mark.parametrize("budget", [-1, float("nan"), float("inf"), Decimal("nan"), "5", True])
def test_a_budget_is_an_amount(budget):
    with pytest.raises(ValueError, match="cost_per_month must be an amount"):
        Tenant(cost_per_month=budget)
