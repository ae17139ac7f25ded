"""In format 1 an ask was a run with a built-in model. make_asks.py stopped one before each of its steps."""

import json
from pathlib import Path

from interlock import Answer, ApprovalPolicy, Client, Reject, Scope, verify_audit
from interlock.broker.transport.loop_thread import client_loop
from interlock.client.asking import outcome
from interlock.client.trails import examine
from tests.conftest import Deployment
from tests.formats.dump import load
from tests.support.kit import PATIENCE, records
from tests.support.servers import RedisServer

FATES = {
    "approved": (True, "", None),
    "rejected": (Reject("not today"), "not today", None),
    "answered": (Answer("eu"), "", "eu"),
}


def test_an_ask_of_format_1_goes_on_from_every_step(tmp_path):
    fixture = json.loads(Path(__file__).with_name("format-1-asks.json").read_bytes())
    runs = fixture["runs"]
    assert {(run["next"], run["decided"]) for run in runs.values()} >= {
        *((step, False) for step in ("check_input", "call_model", "run_tools", "person")),
        *((step, True) for step in ("decide", "run_tools", "call_model", "nothing")),
    }
    with RedisServer(tmp_path) as server, Deployment(server.url, "interlock") as serve, Client(server.url) as client:
        load(server.redis, fixture["keys"])
        serve(policies=dict.fromkeys(runs, ApprovalPolicy(["alice"])))
        for name, run in runs.items():
            fate = name.partition("-")[0]
            decision, note, answer = FATES[fate]
            if not run["decided"]:
                request = client.wait(run["id"], timeout=PATIENCE).interrupt.pending
                assert client.decide(request.id, decision, by="alice").outcome == "accepted", name
            result = client_loop().run(outcome(client.aio, run["id"], wait=PATIENCE))
            assert (result.status, result.by, result.note, result.answer) == (fate, ("alice",), note, answer), name
            assert (bool(result), len(records(client, run["id"], "request_opened"))) == (fate == "approved", 1), name
            if fate != "answered":
                again = client.ask(name, "Deploy", details={"v": 2}, scope=Scope("acme", "ann"), idempotency_key=name)
                assert again == result, name
            is_blocked = fate == "rejected" and run["next"] != "nothing"
            assert client.get(run["id"]).status == ("blocked" if is_blocked else "completed"), name
            assert [each.problems() for each in examine(client, run["id"])] == [[]], name
        assert client.pending() == []
        assert verify_audit(client.export_audit()) == []
