"""Retention and erasure reach the store."""

import pytest

from interlock import Scope, StateError, verify_audit
from tests.broker.cold.kit import all_cold, clerk, in_redis
from tests.support.files import PDF, PNG
from tests.support.kit import decide, run
from tests.support.servers import raw_client
from tests.support.waiting import until

ANN, BOB = Scope("acme", "ann@example.com", "s"), Scope("acme", "bob", "s")


def test_after_an_erasure_no_object_holds_the_users_text_and_others_keep_theirs(serve_real, store):
    client = serve_real(agent := clerk())
    gone = decide(client, run(client, "mail private", scope=ANN, files=[PDF, PNG]).interrupt.pending, True).run_id
    kept = run(client, "public", scope=BOB, files=[PNG], idempotency_key="k").run_id
    client = serve_real(agent, retention=store.retention())
    all_cold(serve_real)
    client = serve_real(agent)
    run(client, "private too", scope=ANN)  # the session is now in Redis, and its old copy is still in its pack
    serve_real.stop()
    assert store.holds("private")

    erased = client.tenants.erase("acme", user="Ann@Example.com")
    assert (erased.runs, erased.sessions) == (2, 1)
    assert not any(store.holds(text) for text in ("private", "ann@example.com", "an invoice", gone))
    assert "private" not in str(in_redis(serve_real))
    with pytest.raises(StateError):
        client.get(gone)
    assert [each.run_id for each in client.runs()] == [kept]
    assert client.sessions.load(scope=BOB)[0].files[0].data == PNG.data

    assert client.tenants.erase("acme").runs == 1
    assert store.packs() == {}
    assert not [key for key in in_redis(serve_real) if "}:cold:" in key or "}:cold-list" in key or "}:pack" in key]


def test_a_cleared_session_leaves_its_object(serve_real, folder):
    client = serve_real(clerk(), retention=folder.retention(runs=0.01))
    for scope, text in ((ANN, "private"), (BOB, "public")):
        run(client, text, scope=scope)
    all_cold(serve_real)
    assert folder.holds("private")
    assert client.sessions.clear(scope=ANN) == 2
    until(lambda: not folder.holds("private"))
    assert client.sessions.list_scopes(scope=Scope("acme")) == [BOB]


def test_retention_drops_payloads_then_runs_and_sessions_and_the_archive_comes_first(serve_real, store):
    client, archived = serve_real(agent := clerk(), retention=store.retention()), []
    run_id = run(client, "private", scope=ANN, idempotency_key="k").run_id
    all_cold(serve_real)

    client = serve_real(agent, retention=store.retention(payloads=0.1, sessions=0.1, archive=archived.append))
    until(lambda: not store.holds("private"))
    all_cold(serve_real)
    assert (client.get(run_id).final_output, client.sessions.load(scope=ANN)) == (None, [])
    assert verify_audit(client.audit(run_id)) == []
    assert ["private" in str(each) for each in archived] == [True]

    client = serve_real(agent, retention=store.retention(runs=0.1))
    until(lambda: not store.packs() and not client.runs())
    assert client.submit("ops", "private", scope=ANN, idempotency_key="k") != run_id


def test_of_a_pack_only_what_is_due_expires(serve_real, folder):
    client = serve_real(agent := clerk())
    old, young = run(client, "old").run_id, run(client, "young").run_id
    with raw_client(serve_real.url) as raw:
        raw.zincrby(f"{serve_real.namespace}:{{0}}:ended:ops", -7_200_000, old)
    serve_real(agent, retention=folder.retention())
    all_cold(serve_real)
    client = serve_real(agent, retention=folder.retention(runs=3600))
    until(lambda: not folder.holds(old))
    assert [each.run_id for each in client.runs()] == [young]
