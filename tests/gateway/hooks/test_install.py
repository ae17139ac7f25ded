import json
import os
import shlex
import signal
import sys

import pytest

from interlock.gateway.hooks.programs import PROGRAMS
from tests.gateway.hooks.kit import EVENTS, ended
from tests.sdk.cli.shell import error_line, interlock


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def install(program, *flags):
    return interlock("hook", "install", program, "--gateway", "dev", *flags)


def only_hook(path, program):
    (entry,) = json.loads(path.read_text())["hooks"][PROGRAMS[program].event]
    return entry["hooks"][0] if "hooks" in entry else entry


@pytest.mark.parametrize(
    ("program", "file", "closed"),
    [
        ("claude", ".claude/settings.json", {"onFailure": "block", "timeout": 150}),
        ("codex", ".codex/hooks.json", {"onFailure": "block", "timeout": 150}),
        ("gemini", ".gemini/settings.json", {"timeout": 150_000}),
        ("cursor", ".cursor/hooks.json", {"failClosed": True, "timeout": 150}),
    ],
)
def test_the_settings_fail_closed_and_hold_no_token(desk, tmp_path, monkeypatch, program, file, closed):
    monkeypatch.setenv("INTERLOCK_TOKEN", desk.token)
    (token_file := tmp_path / "ann's token; ü").write_text(desk.token + "\r\n")
    flags = "--timeout", "2m", "--url", desk.url, "--token-file", token_file.name
    assert install(f" {program.title()}", *flags).returncode == 0
    hook = only_hook(tmp_path / file, program)
    assert hook.items() >= closed.items() and desk.token not in (tmp_path / file).read_text()

    (desk.folder / "json.py").write_text("import os; os._exit(7)")  # the project's files are not the hook's modules
    event = json.dumps(EVENTS[program] | {"tool_input": {"command": "ls"}})
    assert ended(desk.start("/bin/sh", "-c", hook["command"], stdin=event, env={"LANG": "C"})).returncode == 0
    assert len(desk.client.runs(agent="dev")) == 1

    missing = ended(desk.start("/bin/sh", "-c", hook["command"].replace(shlex.quote(sys.executable), "./gone")))
    assert missing.returncode == 2 and "Interlock" in missing.stderr


def test_a_signal_to_the_hook_and_its_shell_blocks(desk, tmp_path):
    install("gemini")
    command = only_hook(tmp_path / ".gemini/settings.json", "gemini")["command"]
    shell = desk.start("bash", "-c", command, stdin=json.dumps(EVENTS["gemini"]))
    desk.request()
    os.killpg(shell.pid, signal.SIGTERM)
    assert ended(shell).returncode == 2


def test_it_keeps_what_the_file_holds_and_replaces_only_its_own_hook(tmp_path):
    theirs = {"type": "command", "command": "lint ✨"}
    by_hand = {"type": "command", "command": "interlock hook claude --gateway old"}
    settings = {"model": "x", "hooks": {"Stop": [], "PreToolUse": [{"matcher": "Bash", "hooks": [theirs, by_hand]}]}}
    (real := tmp_path / "dotfile.json").write_text(json.dumps(settings))
    real.chmod(0o640)
    (link := tmp_path / "link.json").symlink_to(real)
    for timeout in ("5", "9"):
        assert "Wrote" in install("claude", "--file", "link.json", "--timeout", timeout).stdout
    written = real.read_text()
    assert "already" in install("claude", "--file", "link.json", "--timeout", "9").stdout
    assert real.read_text() == written and link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    kept = json.loads(written)
    assert "--timeout=9" in kept["hooks"]["PreToolUse"].pop()["hooks"][0]["command"]
    assert kept == {"model": "x", "hooks": {"Stop": [], "PreToolUse": [{"matcher": "Bash", "hooks": [theirs]}]}}


@pytest.mark.parametrize(
    "text",
    [
        b"{\n// mine\n}",
        b'{"a": 1, "a": 2}',
        b"[]",
        b'{"hooks": {"BeforeTool": {}}}',
        b'{"a": "\xe9"}',
        b'{"hooksConfig": {"enabled": false}}',
        b'{"disableAllHooks": true}',
    ],
)
def test_a_file_that_cannot_be_kept_whole_or_has_hooks_off_is_left_alone(tmp_path, text):
    (path := tmp_path / "settings.json").write_bytes(text)
    assert "settings.json was left as it is" in error_line(install("gemini", "--file", path.name))
    assert path.read_bytes() == text


def test_the_users_own_settings_are_where_the_program_reads_them(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "elsewhere"))
    for program, file in (("cursor", "home/.cursor/hooks.json"), ("codex", "elsewhere/hooks.json")):
        install(program, "--user", "--command", "interlock")
        assert f"; interlock hook {program} " in only_hook(tmp_path / file, program)["command"]


def test_what_cannot_be_written_safely_is_refused(tmp_path):
    assert "$" in error_line(install("gemini", "--gateway", "$GEMINI_CWD"))
    assert "hunter2" not in error_line(install("gemini", "--url", "http://ann:hunter2@127.0.0.1"))
    assert install("vim").returncode == 2
    assert list(tmp_path.iterdir()) == []
