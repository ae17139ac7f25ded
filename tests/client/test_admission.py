import asyncio
import threading
from collections import Counter

import pytest

from interlock import (
    Agent,
    AsyncClient,
    Client,
    ErrorCode,
    LLMResponse,
    Scope,
    StateError,
    Tenant,
    Usage,
    current_run_id,
)
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.models import FunctionLLM, Limited
from tests.support.kit import PATIENCE, StrictModel, mail_tool, mailer, mails, pause
from tests.support.waiting import until


class Turnstile:
    """A model that notes whose input it got, and answers only while it is open."""

    def __init__(self, tokens=0):
        self.served = []
        self.inside = self.peak = 0
        self.open = threading.Event()
        self.tokens = tokens

    async def chat(self, messages, *, tools):
        self.served.append(messages[-1].content)
        self.inside += 1
        self.peak = max(self.peak, self.inside)
        await asyncio.sleep(0.002)
        while not self.open.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.002)
        self.inside -= 1
        return LLMResponse(content="done", usage=Usage(total_tokens=self.tokens))


def submit(client, tenant, count=1, **scope):
    return [client.submit("ops", tenant, scope=Scope(tenant=tenant, **scope)) for _ in range(count)]


def finish(client, run_ids):
    assert {client.wait(run_id, timeout=PATIENCE).status for run_id in run_ids} == {"completed"}


def waiting_for_the_model(client, run_ids):
    until(lambda: all(client.get(run_id).status != "queued" for run_id in run_ids))


def test_a_flood_over_many_sessions_does_not_starve_another_tenant(serve_real):
    model = Turnstile()
    client = serve_real(Agent("ops", model), worker={"concurrency": 4})

    async def flood():
        scopes = [Scope(tenant="a", session=str(n % 500)) for n in range(5000)]
        async with AsyncClient(serve_real.url, namespace=serve_real.namespace) as other:
            await asyncio.gather(*(other.submit("ops", "a", scope=scope) for scope in scopes))

    asyncio.run(flood())
    until(lambda: model.inside == 4)  # alone, it has all the capacity
    late = submit(client, "b")
    waiting_for_the_model(client, late)
    model.open.set()
    finish(client, late)
    assert model.served.index("b") <= 4 + 4


def test_service_follows_the_weights(serve):
    model = Turnstile()
    client = serve(Agent("ops", model), tenants={"a": Tenant(weight=3)}, worker={"concurrency": 1})
    runs = submit(client, "a", 40) + submit(client, "b", 20)
    waiting_for_the_model(client, runs)
    model.open.set()
    finish(client, runs)
    assert Counter(model.served[1:41])["a"] in (29, 30, 31)


def test_max_active_holds_across_stages_and_changes_at_run_time(serve):
    model = Turnstile()
    client = serve(Agent("ops", model), tenants={"*": Tenant(max_active=2)})
    runs = submit(client, "a", 8)
    until(lambda: model.inside == 2)
    usage = client.tenants.usage("a")
    assert (usage.active, usage.queued) == (2, 6)
    assert client.tenants.set("a", max_active=5) == Tenant(max_active=5)
    until(lambda: model.inside == 5)
    model.open.set()
    finish(client, runs)
    usage = client.tenants.usage("a")
    assert (model.peak, usage.active, usage.queued, usage.runs, usage.llm_calls) == (5, 0, 0, 8, 8)
    client.tenants.reset("a")
    assert client.tenants.usage("a").settings == Tenant(max_active=2)


def test_a_waiting_run_holds_no_slot_and_resumes_ahead_of_its_tenants_flood(serve):
    model, sent = Turnstile(), []
    gated = Agent("gated", StrictModel(mails("x")), tools=[mail_tool(sent)])
    client = serve(Agent("ops", model), gated, tenants={"a": Tenant(max_active=1)})
    request = client.wait(client.submit("gated", "go", scope=Scope(tenant="a")), timeout=PATIENCE).interrupt.pending
    runs = submit(client, "a", 30)
    until(lambda: model.inside)
    client.decide(request.id, True, by="alice")
    model.open.set()
    finish(client, [request.run_id, *runs])
    ended_at = client.get(request.run_id).updated_at
    assert sum(client.get(run_id).updated_at < ended_at for run_id in runs) <= 3


def test_a_full_backlog_refuses_and_other_tenants_go_on(serve):
    client = serve(Agent("ops", StrictModel()), tenants={"a": Tenant(max_queued=3)})
    client.tenants.pause("a")
    runs = submit(client, "a", 2) + submit(client, "a", session="s")
    with pytest.raises(StateError, match="max_queued") as refusal:
        submit(client, "a")
    assert refusal.value.code is ErrorCode.BACKLOG_FULL
    finish(client, submit(client, "b"))
    assert [client.get(run_id).status for run_id in runs] == ["queued"] * 3
    client.tenants.unpause("a")
    finish(client, runs)
    finish(client, submit(client, "a"))


def test_runs_over_the_rate_wait_while_started_ones_go_on(serve):
    agent, sent = mailer("x")
    client = serve(agent, tenants={"a": Tenant(runs_per_minute=2)})
    requests = [pause(client, scope=Scope(tenant="a")) for _ in range(2)]
    (third,) = submit(client, "a")
    client.decide(requests[0].id, True, by="alice")
    finish(client, [requests[0].run_id])
    assert (client.get(third).status, sent) == ("queued", ["x"])
    client.tenants.set("a", runs_per_minute=3)
    assert client.wait(third, timeout=PATIENCE).interrupted


def test_a_tenant_over_its_daily_tokens_waits(serve):
    model = Turnstile(tokens=60)
    model.open.set()
    client = serve(Agent("ops", model), tenants={"*": Tenant(tokens_per_day=100)})
    for _ in range(2):
        finish(client, submit(client, "a"))
    held = submit(client, "a")
    assert until(lambda: client.get(held[0]).hold).quota == "tokens_per_day"
    finish(client, submit(client, "b"))
    assert (model.served, client.tenants.usage("a").tokens_today) == (["a", "a", "b"], 120)
    client.tenants.set("*", tokens_per_day=None)
    finish(client, held)


@pytest.mark.parametrize("switch", [{"tenant": "default"}, {"tool": "mail"}, {"tenant": "default", "tool": "mail"}, {}])
def test_a_pause_holds_an_approved_call_through_a_deploy(serve, switch):
    agent, sent = mailer("x")
    client = serve(agent)
    request = pause(client)
    client.tenants.pause(**switch)
    assert client.decide(request.id, True, by="alice").outcome == "accepted"
    client = serve(agent)
    with pytest.raises(TimeoutError):
        client.wait(request.run_id, timeout=0.3)
    usage = client.tenants.usage()
    assert (sent, usage.active, usage.paused or usage.paused_tools == ("mail",)) == ([], 0, True)
    client.tenants.unpause(**switch)
    finish(client, [request.run_id])
    assert sent == ["x"]


def test_a_models_limit_is_shared_by_its_agents_and_fair_to_tenants(serve):
    model = Turnstile()
    agents = [Agent(name, Limited(model, name="key", max_concurrent=2)) for name in ("ops", "other")]
    client = serve(*agents, Agent("free", FunctionLLM(lambda messages: current_run_id())), worker={"concurrency": 40})
    runs = [*submit(client, "a", 80), client.submit("other", "b", scope=Scope(tenant="b"))]
    waiting_for_the_model(client, runs)
    finish(client, [client.submit("free", "go")])
    model.open.set()
    finish(client, runs)
    assert (model.peak, len(model.served)) == (2, 81)
    assert model.served.index("b") < 8


def test_calls_over_a_models_rate_wait(serve):
    model = Turnstile()
    model.open.set()
    client = serve(Agent("ops", Limited(model, name="key", calls_per_minute=2)), worker={"drain_timeout": 0})
    finish(client, submit(client, "a", 2))
    with pytest.raises(TimeoutError):
        client.wait(submit(client, "a")[0], timeout=0.5)
    assert len(model.served) == 2


def test_a_confined_client_cannot_lift_its_own_limits(serve):
    serve(Agent("ops", StrictModel()))
    with Client(serve.url, namespace=serve.namespace, tenant="a") as client:
        for change in (lambda: client.tenants.set("a", weight=9), lambda: client.tenants.unpause("a")):
            with pytest.raises(StateError, match="confined"):
                change()
        assert [usage.tenant for usage in client.tenants.all()] == ["a"]


@pytest.mark.parametrize("fields", [{"weight": 0}, {"max_active": 0}, {"max_queued": "9"}, {"runs_per_minute": True}])
def test_nonsense_names_its_field(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Tenant(**fields)


def test_cancelled_runs_give_up_their_place_and_use_no_start(serve):
    client = serve(Agent("ops", StrictModel()), tenants={"a": Tenant(runs_per_minute=1, max_queued=3)})
    client.tenants.pause("a")
    for run_id in submit(client, "a", 3):
        client.cancel(run_id)
    assert client.tenants.usage("a").queued == 0
    client.tenants.unpause("a")
    finish(client, submit(client, "a"))


def test_calls_behind_a_paused_tool_count_as_queued(serve):
    client = serve(Agent("ops", StrictModel(mails("x")), tools=[mail_tool([], requires_confirmation=False)]))
    client.tenants.pause(tool="mail")
    runs = submit(client, "a", 3)
    until(lambda: (usage := client.tenants.usage("a")).llm_calls == usage.queued == 3 and not usage.active)
    client.tenants.unpause(tool="mail")
    finish(client, runs)
    assert client.tenants.usage("a").queued == 0


def test_many_tenants_waiting_for_one_model_leave_slots_for_other_agents(serve):
    slow = Agent("ops", Limited(StrictModel(), name="key", calls_per_minute=1))
    client = serve(slow, Agent("free", StrictModel()), worker={"concurrency": 8, "drain_timeout": 0})
    waiting_for_the_model(client, [run_id for n in range(16) for run_id in submit(client, f"t{n}")])
    finish(client, [client.submit("free", "go")])


@pytest.mark.also_in_memory("is_held")
def test_a_pause_holds_steps_that_wait_for_a_permit(serve):
    model = Turnstile()
    client = serve(Agent("ops", Limited(model, name="key", max_concurrent=1)))
    runs = submit(client, "a", 5)
    until(lambda: model.inside and client.tenants.usage("a").active == client.tenants.usage("a").runs == 5)
    client.tenants.pause("a")
    model.open.set()
    until(lambda: client.tenants.usage("a").queued == 4)
    assert len(model.served) == 1
    client.tenants.unpause("a")
    finish(client, runs)


def test_an_app_replaces_only_its_own_declarations(serve):
    serve(Agent("ops", StrictModel()), tenants={"a": Tenant(weight=2), "b": Tenant(weight=3)})
    serve(Agent("other", StrictModel()), tenants={"c": Tenant(weight=4)})
    client = serve(Agent("ops", StrictModel()), tenants={"a": Tenant(weight=5)})
    assert [client.tenants.usage(name).settings.weight for name in "abc"] == [5, 1, 4]


@pytest.mark.also_in_memory("configure", "read_hash")
def test_setting_one_field_leaves_the_others_to_whoever_sets_them(serve):
    client = serve(Agent("ops", StrictModel()))
    client.tenants.set("a", weight=2)
    client.tenants.set("*", max_active=7)
    assert client.tenants.set("a", max_queued=None) == Tenant(weight=2, max_active=7, max_queued=None)


def test_a_partition_that_hangs_holds_up_no_other(serve, monkeypatch):
    monkeypatch.setenv("INTERLOCK_PARTITIONS", "2")
    thawed, evaluate = threading.Event(), ScriptRunner._evaluate

    async def hanging(link, script, partition, batch):
        while (script, partition) == ("take", 0) and not thawed.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return await evaluate(link, script, partition, batch)

    monkeypatch.setattr(ScriptRunner, "_evaluate", hanging)
    client = serve(Agent("ops", StrictModel()), worker={"concurrency": 2})
    stuck = submit(client, "a")
    finish(client, submit(client, "b"))
    assert client.get(stuck[0]).status == "queued"
    thawed.set()
    finish(client, stuck)
