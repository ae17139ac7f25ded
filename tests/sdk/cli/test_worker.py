"""`interlock worker`: stages, signals and supervision."""

import os
import signal

import pytest
import redis

from tests.sdk.cli.shell import error_line, gone
from tests.support.waiting import until


def start_holding(shell, *flags, processes=1):
    worker = shell.start("worker", "shop:app", "--processes", str(processes), *flags)
    worker.wait_for("worker ready", processes)
    run_id = shell("run", "slow", "x", "--no-wait").stdout.strip()
    until((shell.folder / "holding").exists)
    return worker, run_id


@pytest.mark.parametrize("processes", [1, 2])
def test_a_signal_to_the_whole_group_lets_a_running_tool_finish(connected, processes):
    worker, run_id = start_holding(connected, processes=processes)
    os.killpg(worker.process.pid, signal.SIGTERM)
    worker.wait_for("draining", processes)
    (connected.folder / "release").touch()
    assert worker.process.wait(30) == 0
    assert "call_finished" in [step["kind"] for step in connected.json("show", run_id)["timeline"]]


@pytest.mark.parametrize("processes", [1, 2])
def test_a_second_signal_ends_at_once(connected, processes):
    worker, _ = start_holding(connected, "--drain-timeout", "600", processes=processes)
    children = worker.children()
    worker.process.send_signal(signal.SIGINT)
    worker.wait_for("draining", processes)
    worker.process.send_signal(signal.SIGINT)
    assert worker.process.wait(30) == 130
    until(lambda: all(map(gone, children)))


def test_a_hung_tool_does_not_outlast_the_drain_timeout(connected):
    worker, _ = start_holding(connected, "--drain-timeout", "0.2")
    assert worker.stop() == 0


def test_a_dead_child_is_replaced_and_orphans_exit(connected):
    worker = connected.start("worker", "shop:app", INTERLOCK_PROCESSES="2").wait_for("worker ready", 2)
    for child in worker.children():
        child.kill()
    worker.wait_for("worker ready", 4)
    assert connected("run", "echo", "still here").stdout == "still here\n"

    children = worker.children()
    worker.process.kill()
    until(lambda: all(map(gone, children)))
    assert worker.output.count("worker stopped") == 2


def test_a_decision_waits_for_a_worker_that_serves_its_stage(connected):
    url = connected.env["REDIS_URL"]
    flags = ("--stages", "Guardrail, model", "--stages", "tool", "--redis-url", url)
    connected.start("worker", "shop:app", *flags, REDIS_URL="outranked by the flag").wait_for("worker ready")
    request = connected.pause("ops", "billing")
    assert connected.json("approve", request["id"], "--timeout", "0.3", status=4)["outcome"] == "queued"
    connected.start("worker", "shop:app", "--stages", "approval")
    until(lambda: connected.read("restarted") == "billing\n")


def test_with_no_worker_a_run_stays_queued(connected):
    assert connected.json("run", "echo", "hi", "--timeout", "0.2", status=4)["status"] == "queued"


def test_a_redis_that_may_lose_data_needs_ephemeral(connected):
    with redis.Redis.from_url(connected.env["REDIS_URL"]) as server:
        server.config_set("appendonly", "no")
        server.config_set("save", "")
    assert "--ephemeral" in error_line(connected("worker", "shop:app", "--processes", "2"))
    connected.start("worker", "shop:app", "--ephemeral").wait_for("worker ready")
