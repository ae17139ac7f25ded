"""The clock of an in-memory Redis."""

import asyncio
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from interlock import Agent, ApprovalPolicy, Context, ModelError, RunPolicy, Scope, StateError, tool
from interlock.broker.transport.loop_thread import client_loop
from interlock.models import FunctionLLM, Limited
from interlock.schemas.steps import Send
from interlock.testing import ScriptedLLM, in_memory
from interlock.testing import clock as clock_module
from tests.support.waiting import until

HOUR = 3600


def calling(body, times=1, agent=None, **options):
    script = [ScriptedLLM.tool_call("act", {}) for _ in range(times)]
    act = tool(body, name="act", description="Acts.", **options)
    return Agent("ops", ScriptedLLM([*script, "done"]), tools=[act], **agent or {})


def gated(times=1, **policy):
    return calling(lambda: "acted", times, approval=ApprovalPolicy(**policy))


def times_of(client, run_id, kind):
    return [record.at for record in client.journal(run_id) if record.kind == kind]


def ask_redis(client, *command):
    async def execute():
        return await client.aio.connection.runner.topology.execute(*command)

    return client_loop().run(execute())


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(clock_module, "_LOOKS_AT_EARLIER_STEPS", 20)


def test_a_request_expires_at_its_deadline_and_not_before():
    agent = gated(timeout=HOUR)
    with in_memory(agent) as client:
        paused = agent.run("go")
        client.clock.advance(timedelta(minutes=50))
        assert client.get(paused.run_id).interrupted
        client.clock.advance(600)
        assert client.get(paused.run_id).error.code == "human_input_timeout"
        request = paused.interrupt.pending
        assert client.request(request.id).settlement.at == request.expires_at
        assert client.decide(request.id, True, by="ann").outcome == "expired"


def test_each_reminder_and_the_escalation_come_at_their_own_time():
    agent = gated(approvers=["ann"], remind_every=600, escalate_after=1500, escalate_to=["bob"])
    with in_memory(agent) as client:
        paused = agent.run("go")
        request = paused.interrupt.pending
        assert client.decide(request.id, True, by="bob").outcome == "forbidden"
        client.clock.advance(HOUR)
        opened = round(request.opened_at * 1000)
        assert times_of(client, paused.run_id, "request_reminded") == [opened + n * 600_000 for n in range(1, 7)]
        assert times_of(client, paused.run_id, "request_escalated") == [opened + 1_500_000]
        assert agent.resume(True, scope=paused.interrupt.scope, by="bob").final_output == "done"


def test_a_run_that_is_on_its_way_comes_to_rest_first_and_what_follows_an_expiry_is_done_too():
    agent = gated(times=3, timeout=HOUR, on_timeout="reject")
    with in_memory(agent) as client:
        run_id = client.submit("ops", "go")
        client.clock.advance(2 * HOUR)
        assert client.stats().by_outcome == {"expired": 2, "pending": 1}
        client.clock.advance(HOUR)
        assert client.get(run_id).final_output == "done"


def test_an_async_test_expires_a_question():
    async def ask(ctx: Context):
        return await ctx.input("Name?", timeout=60)

    async def scenario(client):
        paused = await agent.arun("go")
        await client.clock.aadvance(60)
        return await client.aio.get(paused.run_id), await client.aio.close()

    agent = calling(ask, interactive=True)
    with in_memory(agent) as client:
        assert asyncio.run(scenario(client))[0].error.code == "human_input_timeout"


def test_a_tools_rate_limit_opens_again():
    starts = []
    agent = calling(lambda: starts.append(1), rate_limit="1/hour")
    with in_memory(agent) as client:
        for seconds, expected in ((0, 1), (HOUR - 300, 1), (300, 2), (0, 2)):
            client.clock.advance(seconds)
            agent.run("go", scope=Scope(user="ann"))
            assert len(starts) == expected


@pytest.mark.parametrize("limited", ["tenant", "model"])
def test_runs_that_wait_for_the_next_minute_go_on(limited):
    llm = ScriptedLLM(["done"])
    with in_memory(Agent("ops", Limited(llm, name="m", calls_per_minute=1) if limited == "model" else llm)) as client:
        if limited == "tenant":
            client.tenants.set("default", runs_per_minute=1)
        runs = [client.submit("ops", "go") for _ in range(4)]
        for seconds, expected in ((0, 1), (125, 3), (60, 4)):
            client.clock.advance(seconds)
            assert [client.get(run).final_output for run in runs].count("done") == expected


def test_a_failing_model_is_tried_to_the_end():
    def fail(messages):
        raise ModelError("down", retryable=True)

    with in_memory(Agent("ops", FunctionLLM(fail))) as client:
        run_id = client.submit("ops", "go")
        client.clock.advance(600)
        assert "tried 8 times" in client.get(run_id).error.message


def test_tokens_and_keys_expire_and_new_ones_count_from_the_new_time():
    with in_memory(gated()) as client:
        for _ in range(2):
            secret = client.tokens.create("ann", rights=["read"], expires_in=HOUR).secret
            ask_redis(client, "SET", "relative", "", "EX", HOUR)
            ask_redis(client, "SET", "absolute", "")
            ask_redis(client, "PEXPIREAT", "absolute", (ask_redis(client, "TIME")[0] + HOUR) * 1000)
            client.clock.advance(HOUR - 300)
            assert client.tokens.verify(secret) and ask_redis(client, "EXISTS", "relative", "absolute") == 2
            client.clock.advance(301)
            assert not client.tokens.verify(secret) and ask_redis(client, "EXISTS", "relative", "absolute") == 0


def test_what_comes_after_a_jump_is_of_the_new_time():
    agent = calling(
        lambda: "", approval=ApprovalPolicy(timeout=600), agent={"run_policy": RunPolicy(deadline_seconds=600)}
    )
    with in_memory(agent) as client:
        agent.run("so that the client has heard the old time")
        friday = datetime.now(UTC).replace(microsecond=0) + timedelta(days=400)
        client.clock.advance(friday)
        paused = agent.run("go")
        assert agent.resume(True, scope=paused.interrupt.scope).final_output == "done"
        entry = ask_redis(client, "XADD", "stream", "MAXLEN", "~", 5, "*", "star", "*")
        assert ask_redis(client, "XRANGE", "stream", "-", "+") == [(entry, {b"star": b"*"})]
        moments = client.get(paused.run_id).created_at, paused.interrupt.pending.opened_at, int(entry[:13]) / 1000
        assert all(friday.timestamp() <= each <= client.clock.now().timestamp() for each in moments)

        async def workers():
            return await client.aio.connection.workers.live()

        client.clock.advance(HOUR)
        assert len(client_loop().run(workers())) == 1


def test_only_its_own_redis_sees_the_jump():
    near, far = gated(timeout=HOUR), gated(timeout=HOUR)
    with in_memory(near) as client, in_memory(far) as other:
        far.run("go")
        before = time.time()
        client.clock.advance(timedelta(days=1))
        assert time.time() - before < HOUR and other.clock.now().timestamp() - before < HOUR
        other.clock.advance(0)
        assert len(other.pending()) == 1


def test_time_runs_on_by_itself_after_a_jump():
    agent = gated(timeout=0.05)
    with in_memory(agent) as client:
        client.clock.advance(HOUR)
        run_id = client.submit("ops", "go")
        assert until(lambda: client.get(run_id).error).code == "human_input_timeout"


def test_a_call_under_way_keeps_its_lease(impatient):
    starts, release = [], threading.Event()
    agent = calling(lambda: (starts.append(1), release.wait(60)))
    with in_memory(agent) as client:
        run_id = client.submit("ops", "go")
        until(lambda: starts)
        for _ in range(2):
            client.clock.advance(timedelta(days=3650))
        release.set()
        assert client.wait(run_id).final_output == "done"
        assert starts == [1] and client.stats().total == 0


def test_a_model_call_under_way_keeps_its_permit(impatient):
    calls, release = [], threading.Event()
    llm = Limited(FunctionLLM(lambda _: (calls.append(1), release.wait(60), "done")[2]), name="m", max_concurrent=1)
    with in_memory(Agent("ops", llm)) as client:
        runs = [client.submit("ops", "go") for _ in range(2)]
        until(lambda: calls)
        client.clock.advance(timedelta(days=30))
        assert calls == [1]
        release.set()
        assert [client.wait(run).final_output for run in runs] == ["done", "done"]


def test_work_that_fell_due_and_does_not_end_is_named():
    release = threading.Event()

    def hang_after_the_expiry(messages):
        return str(release.wait(60)) if messages[-1].role == "tool" else ScriptedLLM.tool_call("act", {})

    agent = gated(timeout=60, on_timeout="reject")
    with in_memory(agent, llm=FunctionLLM(hang_after_the_expiry)) as client:
        run_id = agent.run("go").run_id
        with pytest.raises(TimeoutError, match="waits for model:ops"):
            client.clock.advance(HOUR, timeout=2)
        release.set()
        assert client.wait(run_id).final_output == "True"


def test_a_tool_may_take_an_hour_but_not_block_the_worker(impatient):
    async def slow():
        with pytest.raises(StateError, match="aadvance"):
            client.clock.advance(HOUR)
        await client.clock.aadvance(HOUR)

    with in_memory(calling(slow, agent={"run_policy": RunPolicy(deadline_seconds=600)})) as client:
        assert client.wait(client.submit("ops", "go")).stop_reason == "deadline_seconds"


def test_bad_times_are_refused_and_so_is_a_stopped_clock():
    with in_memory(gated()) as client:
        for bad in (-1, float("nan"), 1e12, timedelta(hours=-1), datetime(2020, 1, 1, tzinfo=UTC)):
            with pytest.raises(ValueError, match="only forward"):
                client.clock.advance(bad)
        with pytest.raises(ValueError, match="time zone"):
            client.clock.advance(datetime(2099, 1, 1))
        for bad in ("1h", True, None):
            with pytest.raises(TypeError, match="seconds or a timedelta"):
                client.clock.advance(bad)
    with pytest.raises(StateError, match="stopped"):
        client.clock.advance(1)


@pytest.mark.also_in_memory("outstanding")
def test_what_is_outstanding_is_a_timer_a_backlog_or_an_entry(serve):
    client = serve(Agent("ops", ScriptedLLM([])), worker={"stages": ["model"]})

    async def scenario():
        lanes, names = client.aio.connection.lanes, ["guardrail:ops", "queue:mail"]
        assert await lanes.outstanding(0, names) == (0, False, [])
        await client.aio.submit("ops", "go")
        for delay_ms in (0, 60_000):
            await lanes.send(0, Send("queue:mail", "{}", "run_1"), delay_ms=delay_ms)
        return await lanes.outstanding(0, names)

    started = time.time()
    due, backlog, [(lane, _, run)] = client_loop().run(scenario())
    assert started + 59 < due / 1000 < time.time() + 61
    assert (backlog, lane, run) == (True, "queue:mail", "run_1")
