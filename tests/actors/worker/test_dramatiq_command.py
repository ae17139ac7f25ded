import contextlib
import os
import signal
import subprocess
import sys

import dramatiq
import pytest

from interlock import StreamsBroker
from tests.support.fleet import ROOT
from tests.support.waiting import until


@contextlib.contextmanager
def stock_dramatiq(fleet, target, *, ends_by_itself=False):
    log = fleet.folder / "dramatiq.log"
    command = [sys.executable, "-m", "dramatiq", target, "--processes", "1", "--threads", "2"]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | fleet.env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield
        if ends_by_itself:
            assert process.wait(30) != 0
            return
        process.terminate()
        assert process.wait(30) == 0, log.read_text()
        assert "Traceback" not in log.read_text(), log.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def greet(fleet):
    with contextlib.closing(StreamsBroker(fleet.url, namespace=fleet.namespace)) as broker:
        yield lambda name, **options: broker.enqueue(dramatiq.Message("default", "greet", (name,), {}, {}), **options)


def test_an_ordinary_actor_runs_under_the_dramatiq_command(fleet, greet):
    greet("now")
    with stock_dramatiq(fleet, "tests.apps.ordinary"):
        until(fleet.effects)
        greet("later", delay=100)
        until(lambda: fleet.effects() == ["hello now", "hello later"])


def test_a_gated_run_and_an_ordinary_actor_share_the_dramatiq_command(fleet, greet):
    fleet.release("deploy")
    with stock_dramatiq(fleet, "tests.apps.mixed:app.broker"):
        run_id = fleet.client.submit("ops", "ship it")
        request = fleet.client.wait(run_id, timeout=30).interrupt.pending
        greet("alice")
        until(fleet.effects)
        assert fleet.client.decide(request.id, True, by="alice").outcome == "accepted"
        assert fleet.client.wait(run_id, timeout=30).final_output == "done"
    assert fleet.effects() == ["hello alice", "deploy api"]


def test_interlock_worker_serves_ordinary_actors_too(fleet, greet):
    fleet.start("mixed")
    greet("alice")
    assert until(fleet.effects) == ["hello alice"]


def test_the_dramatiq_command_exits_when_its_loop_is_past_saving(fleet):
    fleet.client.submit("ops", "cancel_everything")
    with stock_dramatiq(fleet, "tests.apps.unruly:app.broker", ends_by_itself=True):
        until(fleet.effects)
