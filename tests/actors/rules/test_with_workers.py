import json

from interlock import Approve, Grant, verify_audit
from tests.actors.rules.kit import FREEZE, deploy, rules
from tests.support.kit import PATIENCE, decide, ended, records
from tests.support.waiting import until


def test_a_freeze_between_approval_and_start_stops_the_call_and_the_audit_names_its_version(fleet):
    client = fleet.client
    fleet.start("granted"), fleet.start("granted")
    client.rules.apply(rules(), by="sec")
    request = deploy(client, "prod").interrupt.pending
    assert client.decide(request.id, True, by="ann").outcome == "accepted"
    until(fleet.effects)
    client.rules.apply(rules(FREEZE), by="sec")
    fleet.release("start")
    assert "Frozen until Monday" in ended(client, request.run_id).final_output
    assert fleet.effects() == ["cleared prod"]
    audit = client.audit(request.run_id)
    [denial] = [line for line in audit if line.get("kind") == "call_denied"]
    assert denial["facts"]["causes"] == [{"gate": "deny", "rule": "freeze", "version": 2}]
    assert verify_audit(audit) == []


def test_fifty_calls_racing_on_a_grant_of_ten_through_worker_kills_start_ten(fleet):
    def happened(what):
        return [line for line in fleet.effects() if line.startswith(f"{what} slow")]

    client = fleet.client
    first, second = fleet.start("granted"), fleet.start("granted")
    decide(client, deploy(client, "first").interrupt.pending, Approve(grant=Grant(600, 10, "true")))
    runs = [client.submit("ops", json.dumps([[("deploy", {"target": f"slow-{n}"})]])) for n in range(50)]
    until(lambda: len(set(happened("cleared"))) == 50)  # each has seen a grant with ten uses left
    first.kill()
    third = fleet.start("granted")
    fleet.release("start")
    until(lambda: happened("deploy"))
    second.kill(), third.kill()
    fleet.release("deploy")
    fleet.start("granted")
    for run in runs:
        client.wait(run, timeout=PATIENCE)
    starts = [record for run in runs for record in records(client, run, "call_started")]
    assert len(starts) == 10
    assert all("grant" in record.facts for record in starts)
    assert len(happened("deploy")) == len(set(happened("deploy"))) <= 10
    assert sum(request.kind == "approval" for request in client.pending()) == 40
    assert client.grants.list() == []
