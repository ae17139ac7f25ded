"""Users' async code that exits, blocks or wrecks the worker's event loop."""

import re
import signal

from tests.support.kit import records
from tests.support.waiting import until


def finish(fleet, run_id):
    return fleet.client.wait(run_id, timeout=30)


def blocked(fleet):
    run_id = fleet.client.submit("ops", "report")
    until(lambda: "block" in fleet.effects())
    return run_id


def test_an_exit_in_a_tools_task_is_a_tool_error_and_the_worker_goes_on(fleet):
    fleet.start("unruly")
    for name in ("exit_in_wait_for", "interrupt_in_gather", "exit_in_task_group"):
        run = finish(fleet, fleet.client.submit("ops", name))
        assert re.search("SystemExit: 2|KeyboardInterrupt", run.final_output)
        assert [record.facts["code"] for record in records(fleet.client, run.run_id, "call_finished")] == ["tool_error"]
    assert finish(fleet, fleet.client.submit("ops", "stop_in_callbacks")).final_output == "went on"


def test_a_worker_whose_tasks_were_all_cancelled_exits(fleet):
    worker = fleet.start("unruly")
    fleet.client.submit("ops", "cancel_everything")
    assert worker.wait(30) == 1
    assert "cancelled its tasks" in fleet.logs()


def test_leases_and_permits_outlast_a_blocking_async_tool_and_the_log_names_it(fleet, redis_server):
    def permit_expires():
        permits = redis_server.redis.zrange(f"{fleet.namespace}:{{directory}}:permits:key", 0, 0, withscores=True)
        assert permits
        return permits[0][1]

    fleet.start("unruly")
    runs = [fleet.client.submit("ops", "pay"), fleet.client.submit("thinker", "go")]
    until(lambda: len(fleet.effects()) == 2)
    runs.append(blocked(fleet))
    fleet.start("unruly")
    runs.append(fleet.client.submit("thinker", "go"))
    first = permit_expires()
    until(lambda: permit_expires() > first + 2500)  # the other worker has had time to take anything that lapsed
    assert sorted(fleet.effects()) == ["block", "pay", "think"]
    assert fleet.client.pending() == []
    assert re.search(r"tool report is blocking .*`def`.*unruly.py:\d+ in block: effects.hold_until", fleet.logs())

    for name in ("block", "pay", "think"):
        fleet.release(name)
    assert [finish(fleet, run_id).final_output for run_id in runs] == ["done", "done", "reported", "done"]
    assert sorted(fleet.effects()) == ["block", "pay", "think", "think"]
    assert not any(records(fleet.client, run_id, "request_opened") for run_id in runs)


def test_a_frozen_worker_loses_the_leases_that_its_watchdog_kept(fleet):
    owner = fleet.start("unruly")
    run_id = blocked(fleet)
    until(lambda: "is blocking the event loop" in fleet.logs())
    owner.send_signal(signal.SIGSTOP)
    fleet.start("unruly")
    assert finish(fleet, run_id).interrupt.pending.kind == "in_doubt"


def test_a_worker_that_stays_blocked_is_replaced_and_its_steps_move_on(fleet):
    fleet.start("unruly", "--processes", "2", TEST_LONGEST_STALL="1")
    assert finish(fleet, blocked(fleet)).interrupt.pending.kind == "in_doubt"
    until(lambda: re.search(r"ended \(tool report has blocked the event loop for 1 s .*restarting", fleet.logs()))


def test_a_blocked_loop_does_not_outlast_the_drain_timeout(fleet):
    worker = fleet.start("unruly", "--drain-timeout", "0.2")
    blocked(fleet)
    worker.terminate()
    assert worker.wait(30) == 1
