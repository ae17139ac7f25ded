"""Nothing crosses tenants, whatever their names and however many partitions hold them."""

import asyncio
import threading
from collections import Counter
from contextlib import ExitStack
from itertools import accumulate

import pytest

from interlock import Agent, Client, ErrorCode, Scope, StateError, Tenant, tool
from interlock.schemas.ids import partition_of
from tests.channels.web.served import Served
from tests.client.test_admission import Turnstile, finish, submit, waiting_for_the_model
from tests.support.kit import PATIENCE, StrictModel, calls, decide, ended, mail_tool, mailer, mails, pause, run
from tests.support.waiting import until

NAMES = [
    *("a", "A", "ab", "a ", " a", " ", "a\n", "a\r\nb", "\u00e9", "e\u0301", "\U0001f600"),
    *("a:", ":a", "a:u", "a:u:s", "{0}", "a}:{1", "a*", "?", "[a]", "**", "a *", "%s", "a\\", 'a","run":"x'),
    *("default", "0", "null", "set a", "paused *", "mail a", "tool mail *", "model:ops:a", "journal", "latest"),
]


@pytest.fixture(params=[1, 3], ids=["one-partition", "three-partitions"])
def partitions(request, monkeypatch):
    monkeypatch.setenv("INTERLOCK_PARTITIONS", str(request.param))
    return request.param


@pytest.fixture
def confined(serve_real, partitions):
    """A client for each name."""
    with ExitStack() as stack:
        url, namespace = serve_real.url, serve_real.namespace
        yield {name: stack.enter_context(Client(url, namespace=namespace, tenant=name)) for name in NAMES}


def refusal(call, *args, **options):
    with pytest.raises(StateError) as raised:
        call(*args, **options)
    return raised.value.code


def test_a_tenant_sees_and_decides_only_its_own(serve_real, confined, partitions):
    agent, sent = mailer("x")
    operator = serve_real(agent)
    scope = Scope(user="u", session="s")
    requests = {
        name: pause(client, text=f"from {name}.", scope=scope, idempotency_key="same")
        for name, client in confined.items()
    }
    assert len({request.run_id for request in requests.values()}) == len(NAMES)
    assert {partition_of(request.run_id) for request in requests.values()} == set(range(partitions))

    for index, (name, client) in enumerate(confined.items()):
        own = requests[name]
        assert client.submit("ops", f"from {name}.", scope=scope, idempotency_key="same") == own.run_id
        assert [each.id for each in client.pending()] == [each.id for each in operator.pending(tenant=name)] == [own.id]
        assert [each.run_id for each in client.runs()] == [own.run_id]
        assert {line.get("run_id") for line in client.export_audit()} - {None} == {own.run_id}
        assert (client.stats().total, client.stats().latest) == (1, client.request(own.id))
        assert [(each.tenant, each.runs, each.llm_calls, each.pending) for each in client.tenants.all()] == [
            (name, 1, 1, 1)
        ]
        other = NAMES[index - (1 if index % 2 else 3)]  # of three partitions: another, or its own
        assert_out_of_reach(client, other, requests[other], operator.history(requests[other].run_id)[0])
    assert (sent, len(operator.pending())) == ([], len(NAMES))

    for name, client in confined.items():
        assert decide(client, requests[name], True).status == "completed"
    for name, client in confined.items():
        assert client.sessions.list_scopes() == [Scope(name, "u", "s")]
        said = [message.content for message in client.sessions.load(all_scopes=True) if message.role == "user"]
        assert said == [f"from {name}."]
        assert client.sessions.clear(all_scopes=True) == 4


def assert_out_of_reach(client, tenant, request, checkpoint):
    reads = (client.get, client.wait, client.journal, client.audit, client.history, lambda id: next(client.events(id)))
    for call in (*reads, client.cancel, lambda id: client.fork(id, checkpoint)):
        assert refusal(call, request.run_id) is ErrorCode.UNKNOWN_RUN
    assert client.request(request.id) is None
    assert not client.decide(request.id, True, by="alice").taken
    for call in (client.pending, client.runs, client.stats, client.tenants.usage):
        assert refusal(call, tenant=tenant) is ErrorCode.FORBIDDEN
    if tenant != "default":  # which a confined client reads as its own
        scope = Scope(tenant, "u", "s")
        assert refusal(client.submit, "ops", "go", scope=scope) is ErrorCode.FORBIDDEN
        for call in (client.sessions.load, client.sessions.clear, client.sessions.list_scopes):
            assert refusal(call, scope=scope) is ErrorCode.FORBIDDEN


def test_each_tenant_has_its_own_rate_limit(serve_real, partitions):
    sent = []
    mail = mail_tool(sent, requires_confirmation=False, rate_limit="1/minute")
    client = serve_real(Agent("ops", StrictModel(mails("first", "second")), tools=[mail]))
    scopes = [Scope(name, "u") for name in NAMES] + [Scope("a", "u:u")]
    finish(client, [client.submit("ops", "go", scope=scope) for scope in scopes])
    assert list(Counter(sent).values()) == [len(scopes)]


def test_each_tenant_has_its_own_exclusive_keys(serve_real, partitions):
    inside, leave = [], threading.Event()

    @tool(exclusive=lambda arguments: "production")
    async def deploy():
        inside.append(1)
        while not leave.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    client = serve_real(Agent("ops", StrictModel(calls(("deploy", {}))), tools=[deploy]))
    runs = [client.submit("ops", "go", scope=Scope(name)) for name in NAMES]
    until(lambda: len(inside) == len(NAMES))
    leave.set()
    finish(client, runs)


@pytest.mark.parametrize("switch", [{}, {"tool": "mail"}], ids=["tenant", "tool"])
def test_settings_and_pauses_hold_only_for_the_tenant_named(serve_real, partitions, switch):
    sent = []
    client = serve_real(Agent("ops", StrictModel(mails("x")), tools=[mail_tool(sent, requires_confirmation=False)]))
    held, free = NAMES[::2], NAMES[1::2]
    for name in held:
        client.tenants.set(name, weight=2)
        client.tenants.pause(name, **switch)
    waiting = [submit(client, name)[0] for name in held]
    finish(client, [submit(client, name)[0] for name in free])
    assert len(sent) == len(free)
    found = {
        each.tenant: (each.settings.weight, each.paused or bool(each.paused_tools)) for each in client.tenants.all()
    }
    assert found == dict.fromkeys(held, (2, True)) | dict.fromkeys(free, (1, False))
    for name in held:
        client.tenants.unpause(name, **switch)
    finish(client, waiting)


def test_more_partitions_move_nobody_and_keep_what_holds_for_everyone(serve_real, monkeypatch):
    agent = Agent("ops", StrictModel())
    client = serve_real(agent)
    before = run(client, scope=Scope("old", session="s"))
    client.tenants.set("*", max_queued=1)
    client.tenants.pause()
    client.tenants.pause(tool="mail")
    serve_real.stop()  # no worker is there to prepare the new partitions

    monkeypatch.setenv("INTERLOCK_PARTITIONS", "3")
    with Client(serve_real.url, namespace=serve_real.namespace) as grown:
        runs = {name: submit(grown, name)[0] for name in ("new", "newer", "old")}
        assert [partition_of(each) for each in runs.values()] == [1, 2, partition_of(before.run_id)]
        assert len(grown.sessions.load(scope=Scope("old", session="s"))) == 2
        for name in runs:
            usage = grown.tenants.usage(name)
            assert (usage.settings, usage.paused, usage.paused_tools) == (Tenant(max_queued=1), True, ("mail",))
            assert refusal(submit, grown, name) is ErrorCode.BACKLOG_FULL
    client = serve_real(agent)
    client.tenants.unpause()
    finish(client, runs.values())


def test_a_running_worker_finds_new_partitions(serve_real, monkeypatch):
    client = serve_real(Agent("ops", StrictModel()))
    finish(client, submit(client, "old"))
    monkeypatch.setenv("INTERLOCK_PARTITIONS", "2")
    (run_id,) = submit(client, "new")
    assert (partition_of(run_id), ended(client, run_id).status) == (1, "completed")


@pytest.mark.parametrize("weights", [{"a": 3, "b": 1}, {"a": 1, "b": 1, "c": 1}], ids=["weighted", "two-beside-one"])
def test_service_follows_the_weights_across_partitions(serve_real, monkeypatch, weights):
    monkeypatch.setenv("INTERLOCK_PARTITIONS", "2")
    model = Turnstile()
    tenants = {name: Tenant(weight=weight) for name, weight in weights.items()}
    client = serve_real(Agent("ops", model), tenants=tenants, worker={"concurrency": 1})
    runs = [run_id for name in weights for run_id in submit(client, name, 45)]
    assert {partition_of(each) for each in runs} == {0, 1}
    waiting_for_the_model(client, runs)
    model.open.set()
    finish(client, runs)
    served = Counter(model.served[1:49])
    assert served == pytest.approx({name: 48 * each / sum(weights.values()) for name, each in weights.items()}, abs=2)


def test_a_models_limit_holds_across_processes_and_outlives_one(fleet):
    doomed, survivor = (fleet.start("limited", "--concurrency", "2", lease=2) for _ in range(2))
    runs = submit(fleet.client, "a", 8)
    until(lambda: fleet.client.tenants.usage("a").active == 4 and len(fleet.effects()) >= 3)
    assert Counter(fleet.effects()).keys() == {f"enter {doomed.pid}", f"enter {survivor.pid}"}
    assert len(fleet.effects()) == 3
    if fleet.effects().count(f"enter {doomed.pid}") == 1:
        doomed, survivor = survivor, doomed
    doomed.kill()
    doomed.wait()
    fleet.start("limited", lease=2)
    until(lambda: len(fleet.effects()) >= 5, PATIENCE)  # the dead worker's two permits have lapsed
    fleet.release("model")
    finish(fleet.client, runs)
    living = [line for line in fleet.effects() if line != f"enter {doomed.pid}"]
    assert max(accumulate(1 if line.startswith("enter") else -1 for line in living)) == 3


def test_a_full_backlog_is_a_429_that_says_when_to_retry(fleet):
    served, hello = Served(fleet), {"agent": "echo", "input": "hi"}
    fleet.client.tenants.set("a", max_queued=1)
    with ExitStack() as stack:
        full, other = (served.caller(tenant=name) for name in "ab")
        for each in (full, other, served.anonymous):
            stack.callback(each.close)
        assert full.post("/v1/runs", json=hello).is_success
        refused = full.post("/v1/runs", json=hello)
        assert (refused.status_code, refused.json()["code"]) == (429, ErrorCode.BACKLOG_FULL)
        assert int(refused.headers["Retry-After"]) > 0
        assert other.post("/v1/runs", json=hello).is_success
    assert len(fleet.client.runs(tenant="a")) == 1
