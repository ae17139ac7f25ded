import json
import subprocess

from interlock import Answer
from tests.support.waiting import until


def test_a_paused_run_outlives_every_worker_and_is_approved_by_xadd(fleet, redis_server):
    fleet.start("deploys")
    fleet.release("deploy")
    run_id = fleet.client.submit("ops", "ship it")
    request = fleet.client.wait(run_id, timeout=30).interrupt.pending
    fleet.kill_all()

    fields = ["request", request.id, "verdict", "approve", "by", "alice"]
    command = ["redis-cli", "-u", fleet.url, "XADD", f"{fleet.namespace}:decisions", "*", *fields]
    entry = subprocess.check_output(command, text=True).strip()
    fleet.start("deploys")

    receipt = until(lambda: redis_server.redis.get(f"{fleet.namespace}:receipt:{entry}"))
    assert json.loads(receipt) == {"outcome": "accepted", "message": "approved", "decided_by": "alice"}
    assert fleet.client.wait(run_id, timeout=30).final_output == "done"
    assert fleet.effects() == ["deploy api"]


def test_a_worker_killed_inside_a_tool_leaves_the_call_in_doubt_and_started_once(fleet):
    fleet.start("deploys")
    run_id = fleet.client.submit("ops", "ship it")
    fleet.client.decide(fleet.client.wait(run_id, timeout=30).interrupt.pending.id, True, by="alice")
    until(fleet.effects)
    fleet.kill_all()
    fleet.start("deploys")

    doubt = fleet.client.wait(run_id, timeout=30).interrupt.pending
    assert (doubt.kind, doubt.arguments) == ("in_doubt", {"service": "api"})
    assert fleet.client.decide(doubt.id, Answer("it went through"), by="alice").outcome == "accepted"
    assert fleet.client.wait(run_id, timeout=30).status == "completed"
    assert fleet.effects() == ["deploy api"]
