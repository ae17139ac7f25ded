import json
import threading

import pytest

from interlock import Agent, Scope, Secret, tool, verify_audit
from interlock.schemas.audit import KEY_NEEDED, Export
from interlock.schemas.journal import Chain
from tests.support.kit import StrictModel, calls, decide, mailer, pause, run
from tests.support.servers import raw_client

KEY = "a long audit key"


@pytest.fixture
def keyed(monkeypatch):
    monkeypatch.setenv("INTERLOCK_AUDIT_KEY", KEY)


def approved(client, **options):
    request = pause(client, **options)
    decide(client, request, True)
    return request


def test_a_run_verifies_while_it_waits_and_after_a_late_decision(serve):
    client = serve(mailer("bo")[0])
    request = pause(client)
    assert verify_audit(client.audit(request.run_id)) == []
    decide(client, request, True)
    client.decide(request.id, False, by="late")
    lines = json.loads(json.dumps(client.audit(request.run_id)))
    assert verify_audit(lines) == []
    assert [line["kind"] for line in lines[-3:]] == ["run_ended", "decision", "trailer"]
    assert lines[-2]["facts"]["by"] == "late"


def test_every_edit_removal_swap_repeat_and_cut_is_found(serve_real):
    client = serve_real(mailer("bo")[0])
    first, _ = approved(client), approved(client)
    lines = list(client.export_audit())
    assert verify_audit(lines) == []
    assert verify_audit([line for line in lines if line.get("run_id") != first.run_id])
    for n, line in enumerate(lines):
        before, after = lines[:n], lines[n + 1 :]
        damaged = [before, before + after, [*before, line, line, *after]]
        damaged += [[*before, line | {name: "x"}, *after] for name in [*line, "extra"]]
        damaged += [[*before, after[0], line, *after[1:]]] if after else []
        assert all(map(verify_audit, damaged)), n


def test_a_keyed_export_needs_the_right_key(keyed, serve_real, monkeypatch):
    client = serve_real(mailer("bo")[0])
    request = approved(client)
    lines = list(client.export_audit())
    monkeypatch.delenv("INTERLOCK_AUDIT_KEY")
    assert verify_audit(lines, key=KEY) == []
    assert verify_audit(lines) == [KEY_NEEDED]
    assert "wrong key" in verify_audit(lines, key="another")[0]
    assert verify_audit(client.audit(request.run_id), key=KEY) == []
    assert "trailer is not keyed" in verify_audit(client.export_audit(), key=KEY)[0]
    assert verify_audit([Export(Chain()).trailer(0, final=True)], key=KEY)


def test_an_unkeyed_chain_fails_under_a_key(serve_real):
    client = serve_real(mailer("bo")[0])
    assert "not keyed" in verify_audit(client.audit(approved(client).run_id), key=KEY)[0]


@pytest.mark.parametrize("damage", ["edit", "garble", "remove", "shorten"])
def test_tampering_inside_redis_is_found(keyed, serve_real, damage):
    client = serve_real(mailer("bo")[0])
    run_id = approved(client).run_id
    assert verify_audit(client.audit(run_id)) == []
    head = f"{serve_real.namespace}:{{0}}:{run_id}"
    with raw_client(serve_real.url, decode_responses=True) as raw:
        stored = [(id, fields["record"]) for id, fields in raw.xrange(f"{head}:journal")]
        if damage == "shorten":
            stored.pop()
            shorter = {"seq": len(stored), "chain": json.loads(stored[-1][1])["hash"]}
            raw.hset(head, "state", json.dumps(json.loads(raw.hget(head, "state")) | shorter))
        elif damage == "remove":
            del stored[3]
        else:
            stored = [(id, text.replace("alice", "eve" if damage == "edit" else '"')) for id, text in stored]
        raw.delete(f"{head}:journal")
        for id, text in stored:
            raw.xadd(f"{head}:journal", {"record": text}, id=id)
    assert verify_audit(client.audit(run_id))


def test_free_text_of_a_run_with_secrets_is_withheld(secret_key, serve_real):
    @tool
    def login(user: str, password: Secret):
        return "private result"

    reply = calls(("login", {"user": "bo", "password": "hunter22"}), opaque={"thought": "private"})
    client = serve_real(Agent("ops", StrictModel(reply, "private answer"), tools=[login]))
    lines = client.audit(run(client, "private input hunter22").run_id)
    assert verify_audit(lines) == []
    assert "private" not in json.dumps(lines)
    assert "hunter22" not in json.dumps(lines)
    assert [line["payload"]["arguments"]["user"] for line in lines if "payload" in line] == ["bo"]


@pytest.mark.parametrize("falls_behind", [False, True])
def test_a_feed_misses_nothing_of_old_or_new_runs(keyed, serve_real, falls_behind):
    client = serve_real(mailer("bo")[0])
    old = approved(client)
    stop, lines = threading.Event(), []
    feed = client.export_audit(follow_while=lambda: not stop.is_set())
    while not lines or lines[-1]["kind"] != "trailer":
        lines.append(next(feed))
    assert verify_audit(lines) == []
    if falls_behind:
        with raw_client(serve_real.url) as raw:
            assert raw.delete(f"{serve_real.namespace}:{{0}}:changes")
    client.decide(old.id, False, by="late")
    new = approved(client, scope=Scope("acme"))
    stop.set()
    lines += feed
    assert verify_audit(lines) == []
    for run_id in (old.run_id, new.run_id):
        assert [line for line in lines if line.get("run_id") == run_id] == client.audit(run_id)[:-1]
