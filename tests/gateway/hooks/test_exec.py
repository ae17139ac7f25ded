import os
import pty
import signal
import sys
from functools import partial

import pytest

from interlock import Reject
from interlock.gateway.hooks.executing import execute
from interlock.schemas.calls import CallResult, CallStatus
from tests.gateway.hooks.kit import INTERLOCK, ended
from tests.support.waiting import until

COUNT = ("sh", "-c", "echo ran >> ../count; exit 3")


def gated(desk, *argv, flags=(), start=INTERLOCK, **options):
    return desk.start(*start, "exec", "--gateway", "dev", *flags, "--", *argv, **options)


def runs(desk):
    count = desk.folder.parent / "count"
    return len(count.read_text().splitlines()) if count.exists() else 0


def test_the_approved_words_run_without_a_shell_or_the_token(desk):
    code = "import os, sys; print(sys.argv[1:], input(), os.environ); sys.exit(7)"
    argv = [sys.executable, "-c", code, "$HOME; *", "--help", "", "🎁"]
    process = gated(desk, *argv, stdin="typed\n", env=desk.env | {"HEADER": f"Bearer {desk.token}", "KEPT": "yes"})
    request = desk.decide()
    assert (request.tool_name, request.arguments) == ("exec", {"argv": argv}) and str(desk.folder) in request.prompt
    done = ended(process)
    assert done.returncode == 7 and done.stdout.startswith(f"{argv[3:]} typed") and "'KEPT'" in done.stdout
    assert desk.token not in done.stdout + done.stderr
    assert desk.client.wait(request.run_id, timeout=30).final_output == "It exited with 7."


@pytest.mark.parametrize(
    ("argv", "status", "output"), [(["echo", "edited"], 0, "edited\n"), ("echo edited", 125, ""), (["./lost"], 127, "")]
)
def test_only_the_edit_runs(desk, argv, status, output):
    process = gated(desk, *COUNT)
    desk.edit(argv=argv)
    done = ended(process)
    assert (done.returncode, done.stdout, runs(desk)) == (status, output, 0)


def test_whatever_keeps_it_from_running_exits_with_125(desk):
    def refused(process):
        done = ended(process)
        assert (done.returncode, done.stdout, runs(desk)) == (125, "", 0)
        until(lambda: not desk.client.pending())
        return done.stderr

    process = gated(desk, *COUNT)
    desk.decide(Reject("frozen \x1b[2J"))
    assert "frozen \\u001b[2J" in refused(process)
    process = gated(desk, *COUNT)
    desk.request()
    process.terminate()
    assert "SIGTERM" in refused(process)
    assert "withdrawn" in refused(gated(desk, *COUNT, flags=["--timeout", "0.2"]))
    assert "cannot reach" in refused(gated(desk, *COUNT, flags=["--url", desk.dead_url()]))
    assert "--idempotency-key" in refused(gated(desk, *COUNT, flags=["--idempotency-key", ""]))


def test_a_step_that_is_run_again_elsewhere_gets_the_recorded_status(desk):
    key = ["--idempotency-key", "build-7"]
    assert ended(gated(desk, *COUNT, flags=[*key, "--timeout", "0.2"])).returncode == 125
    first = gated(desk, *COUNT, flags=key)
    desk.decide()
    assert ended(first).returncode == 3
    (elsewhere := desk.folder.parent / "runner-2").mkdir()
    again = ended(gated(desk, *COUNT, flags=key, cwd=elsewhere))
    assert (again.returncode, runs(desk)) == (3, 1) and "Not run again" in again.stderr


@pytest.mark.parametrize(("recorded", "status"), [(" 0 ", 0), ("3", 3), ("It failed", 1)])
def test_what_a_person_records_of_a_command_in_doubt_is_its_status(recorded, status):
    class Settled:
        def make(self, call, **_):
            return CallResult(run_id="r", status=CallStatus.DONE, text=recorded)

    assert execute(Settled(), ["deploy"], key="k", timeout=None, tell=print) == status


def test_a_signal_reaches_the_command_and_its_end_is_recorded(desk):
    # A test run in the background inherits an ignored SIGINT, and would pass that on.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = gated(desk, "sh", "-c", "echo started; exec sleep 60", preexec_fn=heeding)
    request = desk.decide()
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    assert ended(process).returncode == 128 + signal.SIGINT
    assert desk.client.wait(request.run_id, timeout=30).final_output == "It was ended by signal 2."


def test_in_a_terminal_ctrl_c_is_not_sent_a_second_time(desk):
    keyboard, terminal = pty.openpty()
    for end in (keyboard, terminal):
        desk.callback(os.close, end)
    # The command leaves the terminal's group, so it gets only what is passed on, in the order of their numbers.
    code = "import os, signal as s; os.setpgrp(); s.pthread_sigmask(0, {2, 15}); print(flush=True); "
    code += "print(int(s.sigwait({2, 15})))"
    in_terminal = ("sh", "-c", f'exec "$@" < {os.ttyname(terminal)}', "-", *INTERLOCK)
    process = gated(desk, sys.executable, "-c", code, start=in_terminal)
    desk.decide()
    process.stdout.readline()
    os.write(keyboard, b"\x03")
    assert os.read(keyboard, 2) == b"^C"
    process.terminate()
    assert ended(process).stdout == "15\n"
