"""`interlock init`, and the project that it writes."""

import json
import os
import re
import runpy
import subprocess
import sys

import pytest

from interlock.cli.commands.init import init
from tests.sdk.cli.shell import SCRIPTS, error_line
from tests.support.servers import unused_port
from tests.support.waiting import until

FILES = {"myapp.py", "test_myapp.py", "Procfile", ".env.example", ".gitignore"}


def test_a_new_project_passes_its_tests_with_no_redis(shell):
    assert shell.in_a_process("init", "new folder/bot").returncode == 0
    project = shell.folder / "new folder/bot"
    assert {path.name for path in project.iterdir()} == FILES
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error::pytest.PytestWarning"]
    env = shell.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr


def test_its_procfile_serves_a_gated_run(connected):
    init(connected.folder)
    port = unused_port()
    (connected.folder / ".env").write_text(connected.read(".env.example"))  # which keeps it on loopback
    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
    host = connected.start("start", "--port", str(port), "web", "worker", program="honcho", PATH=path)
    host.wait_for("worker ready")
    host.wait_for(f"server ready: http://127.0.0.1:{port}")
    request = connected.pause("ops", "Billing is stuck")
    assert connected("approve", request["id"]).returncode == 0
    until(lambda: connected.json("show", connected.json("runs")[0]["run_id"])["final_output"] == "billing restarted")
    host.stop()


def test_on_a_host_its_web_process_is_told_every_address(shell):
    init(shell.folder)
    line = shell.read("Procfile").partition("web: ")[2]
    assert subprocess.check_output(f"echo {line}", shell=True, env={}, text=True).endswith("--host 0.0.0.0\n")


def test_a_gateway_project_gates_a_script_and_passes_a_coding_agents_read(shell):
    assert shell("init", "--gateway").returncode == 0
    dev = shell.start("dev", "myapp:app", "--port", "0").wait_for("worker ready")
    assert shell("rules", "apply", "rules.yaml").returncode == 0
    token = shell("tokens", "create", "agent", "--rights", "call", "--only", "gate").stdout
    env = {"INTERLOCK_URL": re.search(r"http://127.0.0.1:\d+", dev.output)[0], "INTERLOCK_TOKEN": token}
    read = json.dumps({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git status"}})
    assert shell.in_a_process("hook", "claude", "--gateway", "gate", stdin=read, **env).returncode == 0
    script = shell.start("exec", "--gateway", "gate", "--", "touch", "ran", **env).wait_for("Waiting for a person")
    assert not (shell.folder / "ran").exists()
    assert shell("approve", shell.json("pending")[0]["id"]).returncode == 0
    assert script.process.wait(40) == 0 and (shell.folder / "ran").exists()


@pytest.mark.parametrize(
    ("server", "adapter"),
    [("", "OpenAIResponses"), ("https://api.openai.com/v1", "OpenAIResponses"), ("http://127.0.0.1:1", "OpenAIChat")],
)
def test_the_environment_chooses_a_real_model(tmp_path, monkeypatch, server, adapter):
    init(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server)
    monkeypatch.setenv("AGENT_MODEL", " mine ")
    assert repr(runpy.run_path(str(tmp_path / "myapp.py"))["ops"].llm) == f"{adapter}('mine')"


def test_nothing_is_overwritten(shell):
    (shell.folder / "myapp.py").write_text("mine")
    (shell.folder / "Procfile").symlink_to("elsewhere")
    done = shell("init")
    assert done.returncode == 0
    assert "kept myapp.py" in done.stdout and "wrote test_myapp.py" in done.stdout
    assert shell.read("myapp.py") == "mine"
    assert not (shell.folder / "elsewhere").exists()
    assert "not a folder" in error_line(shell("init", "myapp.py"))
