"""What has moved reads, and goes on, as it did in Redis."""

import random
import time

import pytest

from interlock import Client, File, Message, Scope, StateError, verify_audit
from interlock.broker.transport.loop_thread import client_loop
from interlock.client.finding import Finder, Query
from interlock.client.listing import run_counts
from interlock.schemas.decisions import Voter
from tests.broker.cold.kit import all_cold, all_due, clerk, warm_keys
from tests.support.files import PDF, PNG
from tests.support.kit import Listener, decide, run
from tests.support.waiting import until

ANN = Scope("acme", "Ann", "chat 💬")


def everything(client, run_ids, requests=(), scopes=()):
    runs = [(client.get(each), client.journal(each), client.history(each), client.audit(each)[:-1]) for each in run_ids]
    events = [[(event.id, event.kind, event.data) for event in client.events(each, after=1)] for each in run_ids]
    sessions = [client.sessions.load(scope=each) for each in scopes]
    listed = client.sessions.list_scopes(scope=Scope("acme")), client.sessions.list_scopes(scope=Scope("acme", "Ann"))
    return runs, events, sessions, listed, [client.request(each.id) for each in requests], client.runs(), client.stats()


def test_every_read_gives_what_it_gave_before_to_a_client_that_was_told_of_no_store(serve_real, store):
    client = serve_real(agent := clerk())
    request = run(client, "mail zoë 🎉", scope=ANN, files=[PNG]).interrupt.pending
    done = decide(client, request, True).run_id
    shared = Scope("acme", "bob", "thread", shared=True)
    run_ids = [done, run(client, "and this", scope=ANN).run_id, run(client, "hi", scope=shared).run_id]
    before = everything(client, run_ids, [request], [ANN, shared])

    all_due(serve_real)
    serve_real(agent, retention=store.retention())
    all_cold(serve_real)
    serve_real.stop()
    with Client(serve_real.url, namespace=serve_real.namespace) as stranger:
        assert everything(stranger, run_ids, [request], [ANN, shared]) == before
        assert [stranger.file(each, PNG).data for each in run_ids[:2]] == [PNG.data] * 2
        assert verify_audit(list(stranger.export_audit())) == []
    with Client(serve_real.url, namespace=serve_real.namespace, tenant="other") as other, pytest.raises(StateError):
        other.get(done)
    assert warm_keys(serve_real) == []
    assert len(store.packs()) == 2


def test_a_session_returns_with_its_files_and_moves_again(serve_real, store):
    client = serve_real(agent := clerk(), retention=store.retention())
    run(client, "one", scope=ANN, files=[PNG])
    all_cold(serve_real)
    assert (run(client, "two", scope=ANN).final_output, agent.llm.files) == ('["one", "two"]', [PNG.data])
    all_cold(serve_real)
    client.sessions.append(Message("user", "three"), scope=ANN)
    all_cold(serve_real)
    assert client.sessions.prune(scope=ANN, keep_last=1) == 4
    assert [each.content for each in client.sessions.load(scope=ANN)] == ["three"]


def test_keys_forks_retries_and_late_decisions_hold(serve_real, folder):
    client = serve_real(agent := clerk(), retention=folder.retention())
    first = run(client, "one", scope=ANN, files=[PNG], idempotency_key="k").run_id
    decide(client, request := run(client, "mail bob").interrupt.pending, False)
    agent.llm.down = True
    failed = run(client, "two", scope=ANN, files=[PDF])
    agent.llm.down = False
    all_cold(serve_real)

    assert client.submit("ops", "one", scope=ANN, files=[PNG], idempotency_key="k") == first
    with pytest.raises(StateError, match="idempotency key"):
        client.submit("ops", "other", scope=ANN, idempotency_key="k")
    fork = client.wait(client.fork(first, client.history(first)[0]), timeout=20)
    assert (fork.final_output, agent.llm.files) == ('["one"]', [PNG.data])
    assert client.decide(request.id, True, by="eve").outcome == "already_decided"
    assert client.wait(client.retry(failed.run_id), timeout=20).final_output == '["one", "two"]'
    assert agent.llm.files == [PNG.data, PDF.data]
    all_cold(serve_real)
    assert [each.status for each in client.runs()] == ["completed"] * 4
    assert [each.role for each in client.sessions.load(scope=ANN)] == ["user", "assistant"] * 2
    assert verify_audit(list(client.export_audit())) == []


def test_a_large_run_and_a_long_session_move_and_come_back_whole(serve_real, folder):
    client = serve_real(agent := clerk(max_context_tokens=10**7))
    big, text = File(PDF.data + random.Random(1).randbytes(3_000_000), "application/pdf"), "é" * 400_000
    client.sessions.append_many([Message("assistant", f"note {n}") for n in range(1500)], scope=ANN)
    request = run(client, f"mail {text[:30_000]}", scope=ANN, files=[big]).interrupt.pending
    run_ids = [decide(client, request, True).run_id, run(client, text, scope=Scope("acme")).run_id]
    before = everything(client, run_ids, [request], [ANN])
    client = serve_real(agent, retention=folder.retention())
    all_cold(serve_real)
    assert everything(client, run_ids, [request], [ANN]) == before
    assert client.file(run_ids[0], big).data == big.data

    client = serve_real(agent)
    client.cancel(run(client, "mail nobody", scope=ANN).run_id)
    assert agent.llm.files == [big.data]
    client.decide(request.id, True, by="eve")
    assert any(run_ids[0] in key for key in warm_keys(serve_real))
    assert client.journal(run_ids[0])[: len(before[0][0][1])] == before[0][0][1]
    assert client.sessions.load(scope=ANN)[:1504] == before[2][0]


def test_lists_and_counts_span_redis_and_many_packs(serve_real, folder, monkeypatch):
    monkeypatch.setattr("interlock.broker.cold.mover.FULL", 7)
    client, chance, waiting = serve_real(agent := clerk()), random.Random(4), []
    for n in range(60):
        scope = Scope(chance.choice(["acme", "zeta"]), chance.choice(["ann", "bob", None]))
        result = run(client, chance.choice(["hello", f"mail u{n}"]), scope=scope)
        waiting += [result.interrupt.pending] if result.interrupted else []
        if n == 30:
            middle, middle_run = time.time(), result.run_id
    for request in chance.sample(waiting, len(waiting) - 5):  # so that they end in another order than they began
        if chance.random() < 0.3:
            client.cancel(request.run_id)
        else:
            decide(client, request, chance.random() < 0.5, by=chance.choice(["carol", "dave"]))

    def paged(**filters):
        found = []
        while page := client.runs(limit=4, after=found[-1].run_id if found else None, **filters):
            found += page
        return found

    async def in_the_inbox():
        connection, seen = client.aio.connection.confined_to("acme"), []
        voter = Voter("carol", "web")
        for filters in ({}, {"voter": voter}, {"start": middle}, {"outcome": "approved"}, {"requester": "ann"}):
            for newest_first in (True, False):
                finder, after = (
                    await Finder.of(connection, Query(closed=True, newest_first=newest_first, **filters)),
                    None,
                )
                while after != "":
                    page = await finder.page(after, 3)
                    seen, after = [*seen, page.states, page.total], page.after or ""
        return seen, [await run_counts(connection, user, end) for user in (None, "ann") for end in (None, middle_run)]

    def views():
        filters = [{}, {"tenant": "acme"}, {"tenant": "zeta", "user": "Ann"}, {"status": "cancelled"}, {"agent": "x"}]
        return [paged(**each) for each in filters], client.runs(limit=None), client_loop().run(in_the_inbox())

    before = views()
    assert len(before[1]) == 60
    client = serve_real(agent, retention=folder.retention())
    until(lambda: len([key for key in warm_keys(serve_real) if key.endswith(":journal")]) == 5)
    assert 8 <= len(folder.packs()) < 12
    assert views() == before


def test_a_run_stays_until_its_channels_have_heard_and_holds_up_no_other(serve_real, folder):
    heard = []

    def react(notice, notes):
        if not heard and notice.run.scope.tenant == "acme":
            raise OSError("the chat is down")

    client = serve_real(clerk(), retention=folder.retention(), channels=[Listener(react)])
    kept, moved = run(client, scope=Scope("acme")).run_id, run(client).run_id
    until(lambda: not any(moved in key for key in warm_keys(serve_real)))
    assert any(kept in key for key in warm_keys(serve_real))
    heard.append(True)
    all_cold(serve_real)
