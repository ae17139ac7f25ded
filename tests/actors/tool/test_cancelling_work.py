"""What becomes of work that is under way when a task or a run is cancelled."""

import asyncio
import threading

import pytest

from interlock import Agent, Context, LLMResponse, ModelError, Scope, Usage, tool, verify_audit
from interlock.models import Limited
from tests.support.kit import PATIENCE, StrictModel, calls, decide, mailer, pause, records, run
from tests.support.waiting import until


@pytest.mark.parametrize("turns", range(8))
def test_a_task_that_is_cancelled_in_mid_commit_leaves_the_journal_whole(serve, turns):
    @tool
    async def charge(ctx: Context):
        tickers = [asyncio.create_task(ctx.progress("working")) for _ in range(2)]
        for _ in range(turns):
            await asyncio.sleep(0)
        for ticker in tickers:
            ticker.cancel()
        return "charged"

    model = StrictModel(calls(("charge", {})))
    client = serve(Agent("ops", model, tools=[charge]))
    result = run(client)
    assert (result.status, [each.content for each in model.results]) == ("completed", ["charged"])
    assert verify_audit(client.audit(result.run_id)) == []


class Stalling:
    """Writes a little and then hangs, unless it is told "quick"."""

    def __init__(self):
        self.open = 0

    async def chat(self, messages, *, tools):
        raise AssertionError("it streams")

    async def stream(self, messages, *, tools):
        self.open += 1
        try:
            yield "word" * 100
            if messages[-1].content != "quick":
                await asyncio.Event().wait()
        finally:
            self.open -= 1


@pytest.mark.also_in_memory("model_permits", "read_usage")
def test_cancelling_aborts_the_model_call_frees_its_permit_and_counts_it(serve):
    model = Stalling()
    client = serve(Agent("ops", Limited(model, name="key", max_concurrent=1)))
    run_id = client.submit("ops", "x" * 4000, scope=Scope("acme"))
    until(lambda: model.open)
    client.cancel(run_id)
    assert run(client, "quick").status == "completed"
    usage = until(lambda: (usage := client.get(run_id).usage).llm_calls and usage)
    assert 1100 <= usage.total_tokens == client.tenants.usage("acme").total_tokens < 1200
    assert records(client, run_id, "model_called")[0].facts["estimated"]
    assert verify_audit(client.audit(run_id)) == []


def test_a_cancelled_sub_agents_model_call_counts_for_its_parent(serve):
    model = Stalling()
    parent = StrictModel(calls(("child", {"input": "x" * 4000})))
    client = serve(Agent("ops", parent, tools=[Agent("child", model).as_tool("Helps.")]))
    run_id = client.submit("ops", "go")
    until(lambda: model.open)
    client.cancel(run_id)
    until(lambda: client.get(run_id).usage.total_tokens > 1000)
    assert client.get(run_id).usage.total_tokens == client.tenants.usage().total_tokens


def test_a_reply_that_comes_for_a_cancelled_run_is_counted_as_reported(serve):
    asked = threading.Event()

    class Stubborn:
        async def chat(self, messages, *, tools):
            asked.set()
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                return LLMResponse(content="late", usage=Usage(total_tokens=5000, cost=1.0))

    client = serve(Agent("ops", Stubborn()))
    run_id = client.submit("ops", "go")
    assert asked.wait(PATIENCE)
    client.cancel(run_id)
    until(lambda: client.get(run_id).usage.llm_calls)
    assert (client.get(run_id).status, client.tenants.usage().total_tokens) == ("cancelled", 5000)


def started(serve, fn, inside, **options):
    client = serve(Agent("ops", StrictModel(calls(("work", {}))), tools=[tool(fn, name="work", **options)]))
    run_id = client.submit("ops", "go")
    assert inside.wait(PATIENCE)
    return client, run_id


def test_cancelling_stops_a_repeatable_tool(serve):
    inside, left = threading.Event(), threading.Event()

    async def scan():
        inside.set()
        try:
            await asyncio.Event().wait()
        finally:
            left.set()

    client, run_id = started(serve, scan, inside, effect="read")
    client.cancel(run_id)
    assert left.wait(PATIENCE)
    until(lambda: not client.get(run_id).still_running)


@pytest.mark.parametrize("idempotent", [False, True])
def test_any_other_tool_is_told_and_the_run_says_that_it_is_still_going(serve, idempotent):
    inside, release = threading.Event(), threading.Event()

    def migrate(ctx: Context):
        assert not ctx.cancelled
        ctx.progress("begun")
        asyncio.run(ctx.progress("still at it"))
        inside.set()
        until(lambda: ctx.cancelled)
        release.wait(PATIENCE)
        return "rolled back"

    client, run_id = started(serve, migrate, inside, idempotent=idempotent)
    result = client.cancel(run_id)
    assert result.still_running == ("work",)
    assert "work was still running" in result.error.message
    release.set()
    until(lambda: not client.get(run_id).still_running)
    assert [each.payload["text"] for each in records(client, run_id, "progress")] == ["begun", "still at it"]
    assert records(client, run_id, "late_result")[0].payload["text"] == "rolled back"


@pytest.mark.parametrize("decider", ["confirm", "hitl_hook"])
def test_code_that_takes_its_time_to_decide_holds_up_no_other_tenant(serve, decider):
    waiting = []

    async def ponder(*asked):
        arguments = asked[1] if decider == "confirm" else asked[0].arguments
        if arguments["to"] == "quick":
            return True
        waiting.append(asked)
        try:
            await asyncio.Event().wait()
        finally:
            waiting.remove(asked)

    def named(name, recipient, **options):
        agent, _ = mailer(recipient, **options)
        agent.name = name
        return agent

    agents = named("noisy", "slow", **{decider: ponder}), named("coded", "quick", **{decider: ponder})
    client = serve(*agents, named("ops", "a"), worker={"concurrency": 2, "drain_timeout": 0})
    noisy = [client.submit("noisy", "go", scope=Scope("noisy")) for _ in range(4)]
    until(lambda: len(waiting) == 2)
    assert decide(client, pause(client), True).status == "completed"
    assert client.wait(client.submit("coded", "go"), timeout=PATIENCE).status == "completed"
    assert {client.cancel(run_id).status for run_id in noisy} == {"cancelled"}
    until(lambda: not waiting)


def test_a_reply_that_breaks_off_is_counted_too(serve):
    class Breaking(Stalling):
        async def stream(self, messages, *, tools):
            yield "word" * 100
            raise ModelError("the stream broke")

    assert run(serve(Agent("ops", Breaking()))).usage.total_tokens > 100
