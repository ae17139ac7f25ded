import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from interlock import Agent, Message, Retention, Scope, StateError, tool, verify_audit
from interlock.actors.runtime.committer import PutOff
from interlock.broker.stores.removals import RemovalStore
from tests.support.kit import StrictModel, decide, mailer, mails, pause, run, stored
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def frequent_sweeps(monkeypatch):
    monkeypatch.setattr("interlock.actors.worker.stages.SWEEP_EVERY", 0.05)


def run_keys(deployment):
    return {key: value for key, value in stored(deployment).items() if "run_0" in f"{key}{value}"}


def test_payloads_go_and_the_chain_stays_whole(serve):
    agent, _ = mailer("private@example.com")
    client = serve(agent)
    request = pause(client, metadata={"note": "private"})
    decide(client, request, True)
    client = serve(agent, retention=Retention(payloads=0.01))
    until(lambda: client.get(request.run_id).final_output is None)
    records = client.audit(request.run_id)
    assert verify_audit(records) == []
    assert "private" not in f"{records}{client.journal(request.run_id)}{client.get(request.run_id)}"
    assert client.request(request.id).settlement.by == ("alice",)
    assert client.decide(request.id, False, by="bob").outcome == "already_decided"


def test_ended_runs_leave_no_key_and_live_ones_stay(serve_real):
    agent, _ = mailer("a")
    client = serve_real(agent, retention=Retention(payloads=0.01, runs=0.5, sessions=0.01))
    waiting = pause(client)
    decide(client, pause(client, scope=Scope(session="s"), idempotency_key="k"), True)
    client.cancel(pause(client).run_id)
    until(lambda: len(client.runs()) == 1 and not client.sessions.list_scopes())
    assert decide(client, waiting, True).status == "completed"
    until(lambda: not client.runs())
    until(lambda: not run_keys(serve_real))
    assert not [key for key in stored(serve_real) if ":session" in key or ":idempotency" in key]


def test_nothing_is_dropped_until_the_archive_has_it(serve, monkeypatch):
    monkeypatch.setattr("interlock.actors.background.retention._NOT_YET", PutOff(50))
    tries = []

    def archive(records):
        tries.append(records)
        if len(tries) == 1:
            raise OSError("the bucket is down")

    client = serve(Agent("ops", StrictModel()), retention=Retention(runs=0.2, archive=archive))
    run(client, "keep me")
    until(lambda: not client.runs())
    assert len(tries) == 2
    assert verify_audit(tries[1]) == []
    assert "keep me" in str(tries[1])


@pytest.mark.parametrize("workers_up", [True, False])
def test_erasing_a_user_removes_their_runs_requests_and_sessions_and_nobody_elses(serve_real, monkeypatch, workers_up):
    monkeypatch.setattr("interlock.client.erasure._GRACE", 10 if workers_up else 0)
    agent, sent = mailer("a")
    client = serve_real(agent)
    ann, bob = Scope("acme", "Ann", "s"), Scope("acme", "bob", "s")
    client.sessions.append(Message("user", "private"), scope=ann)
    gone = run(client, "private", scope=ann).interrupt.pending
    client.submit("ops", "private", scope=ann)
    kept = [pause(client, scope=bob), pause(client, scope=Scope("other", "ann"))]
    if not workers_up:
        serve_real.stop()

    erased = client.tenants.erase("acme", user="ann")
    assert (erased.runs, erased.sessions) == (2, 1)
    assert "private" not in str(stored(serve_real))
    assert [request.id for request in client.pending()] == [request.id for request in kept]
    client = serve_real(agent)
    assert client.decide(gone.id, True, by="alice").outcome == "unknown_request"
    with pytest.raises(StateError):
        client.get(gone.run_id)
    assert (decide(client, kept[0], True).status, sent) == ("completed", ["a"])
    assert pause(client, scope=ann)


def test_erasing_a_tenant_leaves_only_its_place_in_the_directory(serve_real):
    agent, _ = mailer("a")
    client = serve_real(agent)
    client.tenants.set("acme", weight=2)
    decide(client, pause(client, scope=Scope("acme", session="s")), True)
    pause(client, scope=Scope("acme"))
    assert client.tenants.erase("acme").runs == 2
    left = [key for key, value in stored(serve_real).items() if "acme" in f"{key}{value}"]
    assert [key.partition(":")[2] for key in left] == ["{directory}:tenants"]


@pytest.mark.parametrize("after", [None, Retention(runs=0.01), Retention(runs=3600)])
@pytest.mark.also_in_memory("sweep", "keep_run")
def test_a_deploy_does_not_delete_what_was_waiting_for_its_archive(serve, monkeypatch, after):
    monkeypatch.setattr("interlock.actors.background.retention._NOT_YET", PutOff(50))
    monkeypatch.setattr("interlock.actors.worker.stages.SWEEP_EVERY", 3600)
    agent, tries, kept, keep_run = Agent("ops", StrictModel()), [], [], RemovalStore.keep_run

    async def noting(store, kept_run, *args, **kwargs):
        await keep_run(store, kept_run, *args, **kwargs)
        kept.append(kept_run.id)

    monkeypatch.setattr(RemovalStore, "keep_run", noting)
    result = run(serve(agent))
    until(lambda: time.time() > result.updated_at + 0.02)
    serve(agent, retention=Retention(runs=0.01, archive=lambda records: tries.append(records) or 1 / 0))
    until(lambda: tries)
    client = serve(agent, retention=after)
    assert until(lambda: kept) == [client.get(result.run_id).run_id]


def test_a_slow_archive_holds_up_no_decision(serve):
    agent, _ = mailer("a")
    client, entered = serve(agent), []
    for _ in range(6):
        client.cancel(pause(client).run_id)

    async def archive(records):
        entered.append(records)
        await asyncio.Event().wait()

    worker = {"concurrency": 4, "drain_timeout": 0}
    client = serve(agent, retention=Retention(runs=0.001, archive=archive), worker=worker)
    until(lambda: entered)
    assert decide(client, pause(client), True).status == "completed"


def slow_mailer(**options):
    begun, go_on = [], threading.Event()

    @tool(**options)
    def mail(to: str):
        begun.append(to)
        go_on.wait(20)
        return "private"

    return Agent("ops", StrictModel(mails("a")), tools=[mail]), begun, go_on


def test_a_result_that_comes_after_the_payloads_went_goes_too(serve):
    agent, begun, go_on = slow_mailer()
    client = serve(agent, retention=Retention(payloads=0.01))
    run_id = client.submit("ops", "go")
    until(lambda: begun)
    client.cancel(run_id)
    until(lambda: not any(record.payload for record in client.journal(run_id)))
    go_on.set()
    until(lambda: (last := client.journal(run_id)[-1]).kind == "late_result" and last.payload is None)
    assert verify_audit(client.audit(run_id)) == []


@pytest.mark.also_in_memory("delete_run", "delivering", "list_page", "read_tokens", "read_workers")
def test_erasure_waits_for_a_call_that_holds_an_exclusive_key(serve, monkeypatch):
    monkeypatch.setattr("interlock.client.erasure._GRACE", 0.5)
    agent, begun, go_on = slow_mailer(exclusive=lambda arguments: "k")
    client = serve(agent)
    client.submit("ops", "go", scope=Scope(user="ann"))
    until(lambda: begun)
    other = client.submit("ops", "go", scope=Scope(user="bob"))
    with ThreadPoolExecutor() as pool:
        erasing = pool.submit(client.tenants.erase, "default", user="ann")
        assert (wait([erasing], timeout=1).done, begun) == (set(), ["a"])
        go_on.set()
        assert erasing.result(20).runs == 1
    assert client.wait(other, timeout=20).status == "completed"
