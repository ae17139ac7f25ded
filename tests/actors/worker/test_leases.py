"""Workers that are slow, frozen, killed or told to stop."""

import signal
import time

from interlock.schemas.limits import MAX_DELIVERIES
from tests.support.waiting import until


def test_a_blocking_tool_keeps_its_lease_and_holds_up_no_other_run(fleet):
    owner = fleet.start("chores")
    run_id = fleet.client.submit("charge", "go")
    until(fleet.effects)
    assert fleet.client.wait(fleet.client.submit("refund", "go"), timeout=30).interrupted
    fleet.start("chores")
    time.sleep(3)  # three leases
    assert fleet.client.get(run_id).status == "running"
    fleet.release("charge")
    assert fleet.client.wait(run_id, timeout=30).final_output == "charged"
    assert [line for line in fleet.effects() if line.startswith("charge")] == [f"charge {owner.pid}"]


def test_a_thawed_owners_result_settles_the_doubt_and_the_tool_is_not_restarted(fleet):
    owner = fleet.start("chores")
    run_id = fleet.client.submit("charge", "go")
    until(fleet.effects)
    owner.send_signal(signal.SIGSTOP)
    fleet.start("chores")
    assert fleet.client.wait(run_id, timeout=30).interrupt.pending.kind == "in_doubt"

    fleet.release("charge")
    owner.send_signal(signal.SIGCONT)
    assert until(lambda: fleet.client.get(run_id).final_output) == "charged"
    assert fleet.client.pending() == []
    assert fleet.effects() == [f"charge {owner.pid}"]


def test_a_thawed_owner_cannot_overwrite_the_run(fleet):
    owner = fleet.start("chores")
    run_id = fleet.client.submit("think", "go")
    until(fleet.effects)
    owner.send_signal(signal.SIGSTOP)
    heir = fleet.start("chores")
    until(lambda: len(fleet.effects()) == 2)
    heir.send_signal(signal.SIGSTOP)  # so that the old owner is the first to answer
    owner.terminate()
    owner.send_signal(signal.SIGCONT)
    until(lambda: "draining" in fleet.logs())
    fleet.release("think")
    assert owner.wait(30) == 0
    heir.send_signal(signal.SIGCONT)
    assert fleet.client.wait(run_id, timeout=30).final_output == f"thought by {heir.pid}"


def test_an_idempotent_tool_starts_three_times_at_most_with_one_key(fleet):
    run_id = fleet.client.submit("sync", "go")
    for starts in (1, 2, 3):
        fleet.start("chores")
        until(lambda starts=starts: len(fleet.effects()) == starts)
        fleet.kill_all()
    fleet.start("chores")
    assert "was started 3 times" in fleet.client.wait(run_id, timeout=30).final_output
    keys = [line.split()[0] for line in fleet.effects()]
    assert keys == [keys[0]] * 3


def test_sigterm_lets_a_running_tool_finish_and_takes_no_new_work(fleet):
    worker = fleet.start("chores")
    run_id = fleet.client.submit("charge", "go")
    until(fleet.effects)
    worker.terminate()
    until(lambda: "draining" in fleet.logs())
    time.sleep(1.5)  # past the lease
    late = fleet.client.submit("refund", "go")
    fleet.release("charge")
    assert worker.wait(30) == 0
    assert fleet.effects() == [f"charge {worker.pid}"]

    fleet.start("chores")
    assert fleet.client.wait(run_id, timeout=30).final_output == "charged"
    assert fleet.client.wait(late, timeout=30).interrupted


def test_a_drain_that_times_out_hands_its_steps_over_without_waiting_for_the_lease(fleet):
    worker = fleet.start("chores", "--drain-timeout", "0.2", lease=600)
    charging, thinking = fleet.client.submit("charge", "go"), fleet.client.submit("think", "go")
    until(lambda: len(fleet.effects()) == 2)
    worker.terminate()
    assert worker.wait(30) == 0

    fleet.release("think")
    heir = fleet.start("chores", lease=600)
    assert fleet.client.wait(charging, timeout=30).interrupt.pending.kind == "in_doubt"
    assert fleet.client.wait(thinking, timeout=30).final_output == f"thought by {heir.pid}"
    assert f"charge {heir.pid}" not in fleet.effects()


def test_a_step_that_kills_its_worker_fails_its_run_and_spares_its_neighbours(fleet, redis_server):
    poison, *innocent = [fleet.client.submit("ops", text) for text in ("poison", "a", "b", "c")]

    def ended_under_a_supervisor():
        if not fleet.workers or fleet.workers[-1].poll() is not None:
            fleet.start("poison", lease=0.3)
        return all(run.status in ("completed", "failed") for run in fleet.client.runs())

    until(ended_under_a_supervisor, timeout=90, every=0.05)
    assert fleet.client.get(poison).error.code == "worker_crashed"
    assert [fleet.client.get(run_id).final_output for run_id in innocent] == ["done"] * 3
    assert 3 <= len(fleet.effects()) <= MAX_DELIVERIES
    ((_, letter),) = redis_server.redis.xrange(f"{fleet.namespace}:{{0}}:dead:model:ops")
    assert letter[b"run"].decode() == poison
