import json
from base64 import b64decode
from pathlib import Path

import pytest

from interlock import Answer, Client, Scope, verify_audit
from interlock.client.trails import examine
from interlock.schemas.run import FORMAT
from tests.conftest import Deployment
from tests.formats import desk
from tests.formats.dump import load
from tests.support.files import PNG
from tests.support.kit import decide, ended
from tests.support.servers import RedisServer, raw_client

ENDED = {"approved": "completed", "chat": "completed", "cancelled": "cancelled"}


def assert_lists_agree(client):
    found = [client.get(each.run_id) for each in client.runs()]
    assert len(found) >= 12
    for status in ("queued", "running", "interrupted", "completed"):
        expected = [each.run_id for each in found if each.status == status]
        assert [each.run_id for each in client.runs(tenant="acme", user="ann", status=status)] == expected
    assert client.pending(tool="mail") == [each for each in client.pending() if each.tool_name == "mail"]


@pytest.mark.also_in_memory("list_format_1", "index_format_1")
def test_listing_runs_of_format_1_leaves_them_for_its_workers(redis_url):
    fixture = json.loads(Path(__file__).with_name("format-1.json").read_bytes())
    heads = {key: typed for key, typed in fixture["keys"].items() if "stream" not in typed}
    with raw_client(redis_url) as raw, Client(redis_url, namespace="format-1") as client:
        heads = {key.replace("interlock:", "format-1:", 1): typed for key, typed in heads.items()}
        load(raw, heads)
        assert_lists_agree(client)
        for key, typed in heads.items():
            for field, value in typed.get("hash", {}).items():
                assert raw.hget(key, field).decode() == value


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_every_stored_format_opens_and_resumes(number, tmp_path, monkeypatch):
    fixture = json.loads(Path(__file__).with_name(f"format-{number}.json").read_bytes())
    runs, effects, talk = fixture["runs"], [], Scope("acme", "ann", "talk")
    for name, key in desk.KEYS.items():
        monkeypatch.setenv(name, key)
    with RedisServer(tmp_path) as server, Deployment(server.url, "interlock") as serve, Client(server.url) as client:
        load(server.redis, fixture["keys"])
        found = {name: client.get(run_id) for name, run_id in runs.items()}
        statuses = dict.fromkeys(runs, "interrupted") | ENDED | {"queued": "queued"}
        assert {name: result.status for name, result in found.items()} == statuses
        asked = {name: result.interrupt.pending for name, result in found.items() if result.interrupted}
        assert {request.id for request in client.pending()} == {request.id for request in asked.values()}
        (totals,) = (typed["hash"] for key, typed in fixture["keys"].items() if key.endswith(":usage:acme"))
        usage = client.tenants.usage("acme")
        assert {name: getattr(usage, name) for name in totals} == {name: float(totals[name]) for name in totals}
        assert asked["doubt"].kind == "in_doubt"
        assert_lists_agree(client)
        assert verify_audit(client.export_audit()) == []
        assert [
            found for run_id in runs.values() for each in examine(client, run_id) for found in each.problems()
        ] == []

        # The deadline is made due, so that the outcome is the same on any date.
        [timers] = server.redis.keys("*:timers")
        server.redis.zadd(timers, dict.fromkeys(server.redis.zrange(timers, 0, -1), 0))
        serve(*desk.agents(effects))
        assert client.decide(asked["quorum"].id, True, by="alice").outcome == "counted"
        answers = {"question": Answer("Ada"), "doubt": Answer("paid")}
        for name in asked.keys() - {"deadline"}:
            decide(client, asked[name], answers.get(name, True), by="bob")

        statuses = dict.fromkeys(runs, "completed") | ENDED | {"deadline": "failed"}
        assert {name: ended(client, run_id).status for name, run_id in runs.items()} == statuses
        assert client.request(asked["deadline"].id).settlement.outcome == "expired"
        mailed = [f"mail {to} 1" for to in ("approval", "child", "quorum")]
        assert sorted(effects) == ["book 12A Ada", "log_in hunter2-dummy", *mailed]
        assert client.get(runs["queued"]).final_output == "second answer"
        assert client.submit("chat", "more", scope=talk, idempotency_key="once") == runs["queued"]
        assert ended(client, client.submit("chat", "again", scope=talk)).final_output == "third answer"
        assert ended(client, client.fork(runs["chat"], client.history(runs["chat"])[0])).final_output == "first answer"
        assert verify_audit(client.export_audit()) == []
        assert client.pending() == []
        assert_lists_agree(client)


@pytest.mark.parametrize("number", range(2, FORMAT + 1))
def test_every_formats_cold_store_opens_and_its_session_goes_on(number, tmp_path, monkeypatch):
    text, cold = Path(__file__).with_name(f"format-{number}-cold.json").read_text("utf-8"), tmp_path / "cold"
    fixture, talk = json.loads(text.replace(desk.COLD_FOLDER, str(cold))), Scope("acme", "ann", "talk")
    for name, data in fixture["objects"].items():
        (cold / name).parent.mkdir(parents=True, exist_ok=True)
        (cold / name).write_bytes(b64decode(data))
    for name, key in desk.KEYS.items():
        monkeypatch.setenv(name, key)
    with RedisServer(tmp_path) as server, Deployment(server.url, "interlock") as serve:
        load(server.redis, fixture["keys"])
        assert server.redis.keys("*}:run_*") == []
        client, runs = serve(*desk.agents([])), fixture["runs"]
        assert [each.run_id for each in client.runs(tenant="acme", user="ann")] == [runs["chat"], runs["approved"]]
        assert client.get(runs["chat"]).final_output == "first answer"
        assert client.file(runs["chat"], PNG).data == PNG.data
        assert verify_audit(client.export_audit()) == []
        assert client.submit("approval", "go", scope=Scope("acme", "ann"), idempotency_key="once") == runs["approved"]
        assert [each.content for each in client.sessions.load(scope=talk)] == ["zoë 🎉", "first answer"]
        assert ended(client, client.submit("chat", "again", scope=talk)).final_output == "second answer"
