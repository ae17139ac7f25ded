"""The hook as a process, given what each program sends."""

import json
import signal
import sys

import pytest

from interlock import Reject
from interlock.gateway.hooks.programs import PROGRAMS
from tests.gateway.hooks.kit import EVENTS, INTERLOCK, ended
from tests.support.waiting import until

each_program = pytest.mark.parametrize("program", PROGRAMS)
CLAUDES_YES = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}


def hook(desk, program, *flags, start=INTERLOCK, env=None, **changed):
    stdin = changed.get("stdin", json.dumps(EVENTS[program] | changed, ensure_ascii=False))
    return desk.start(*start, "hook", program, "--gateway", "dev", *flags, stdin=stdin, env=env)


def answer(process):
    done = ended(process)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout) if done.stdout else None


def reason(process):
    if "cursor" in process.args:
        denial = answer(process)
        assert denial["permission"] == "deny"
        return denial["agent_message"]
    done = ended(process)
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("Interlock blocked this call. ")
    return done.stderr


@each_program
def test_each_programs_call_is_allowed_approved_edited_and_rejected(desk, program):
    plain = {"cursor": {"permission": "allow"}}.get(program)
    assert answer(hook(desk, program, tool_input={"command": "git status"})) == plain

    asked, waiting = EVENTS[program]["tool_input"], hook(desk, program)
    request = desk.decide()
    assert (request.tool_name, request.arguments) == (EVENTS[program]["tool_name"], asked)
    assert "/shop" in request.prompt
    assert answer(waiting) == ({"hookSpecificOutput": CLAUDES_YES} if program == "claude" else plain)

    edit, waiting = asked | {"command": "touch 🎁.txt"}, hook(desk, program)
    desk.edit(**edit)
    given = answer(waiting)
    if program == "cursor":
        assert (given["permission"], given["updated_input"]) == ("allow", edit)
    elif program == "gemini":
        assert given["hookSpecificOutput"]["tool_input"] == edit
    else:
        assert given["hookSpecificOutput"].items() >= (CLAUDES_YES | {"updatedInput": edit}).items()

    waiting = hook(desk, program)
    desk.decide(Reject("not on a Friday 🙅"))
    assert "not on a Friday 🙅" in reason(waiting)


@pytest.mark.parametrize(("program", "edit"), [("gemini", {}), ("codex", {"workdir": "scratch"})])
def test_an_edit_that_the_program_would_not_apply_exactly_blocks(desk, program, edit):
    waiting = hook(desk, program)
    desk.edit(command="touch b.txt", **edit)
    assert "touch b.txt" in reason(waiting)


def test_after_its_timeout_only_the_same_session_joins_the_request(desk):
    assert "Pending" in reason(hook(desk, "claude", "--timeout", "0.2"))
    request = desk.request()
    assert request.id not in reason(hook(desk, "claude", "--timeout", "0.2", session_id="another"))
    assert request.id in reason(hook(desk, "claude", "--timeout", "0.2"))


def test_rules_see_what_the_session_has_called(desk):
    rules = [
        {"name": "all", "when": "metadata.program == 'claude'", "allow": True},
        {"name": "after-the-web", "when": "'WebFetch' in called", "deny": "It has read the web."},
    ]
    desk.client.rules.apply(json.dumps({"rules": rules}), by="ann")
    assert answer(hook(desk, "claude", tool_name="WebFetch")) is None
    assert "It has read the web." in reason(hook(desk, "claude"))
    assert answer(hook(desk, "claude", session_id="another")) is None


def test_a_signal_blocks_the_call_and_withdraws_its_request(desk):
    waiting = hook(desk, "claude")
    desk.request()
    waiting.send_signal(signal.SIGTERM)
    assert "SIGTERM" in reason(waiting)
    until(lambda: not desk.client.pending())


def test_a_hook_that_is_stuck_blocks_by_itself(desk):
    code = "from interlock.gateway.hooks import answering as a; a.OVERTIME = 0; import interlock.cli.__main__"
    stuck = hook(desk, "gemini", "--timeout", "0.1", start=(sys.executable, "-c", code), stdin=None)
    assert "no answer in time" in reason(stuck)


def test_bad_input_blocks_with_its_cause(desk):
    cases = [
        ("no gateway named 'prod'", hook(desk, "claude", "--gateway", "prod")),
        ("refused the token", hook(desk, "codex", "--token", desk.token[:-4] + "0000")),
        ("set INTERLOCK_TOKEN", hook(desk, "gemini", "--token", "")),
        ("No such file", hook(desk, "cursor", "--token-file", "lost")),
        ("cannot reach Interlock", hook(desk, "cursor", "--url", desk.dead_url())),
        ("--timeout takes", hook(desk, "claude", "--timeout", "nan")),
        ("not among these", hook(desk, "claude", "--tokn", desk.token)),
        ("usage:", hook(desk, "claude", "--help")),
        ("use one of", desk.start(*INTERLOCK, "hook", "vim", "--gateway", "dev")),
        ("cannot be read", hook(desk, "claude", stdin="")),
        ("cannot be read", hook(desk, "claude", stdin='{"tool_input": {"command": "ls", "command": "rm x"}}')),
        ("not a BeforeTool event", hook(desk, "gemini", hook_event_name="AfterTool")),
        ("tool_input is missing", hook(desk, "codex", tool_input=[])),
    ]
    for cause, process in cases:
        text = reason(process)
        assert cause in text and desk.token[:-4] not in text
    assert desk.client.runs(agent="dev") == []


def test_a_broken_import_blocks(desk):
    (desk.folder / "msgspec.py").write_text("def broken(:")
    assert "msgspec.py" in reason(hook(desk, "claude"))


def test_a_hook_imports_nothing_slow(desk):
    start = (sys.executable, "-X", "importtime", *INTERLOCK[1:])
    done = ended(hook(desk, "claude", start=start, tool_input={"command": "ls"}))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "interlock.gateway.remote" in imported
    assert not imported & {"typer", "rich", "redis", "asyncio", "dramatiq", "interlock.names", "interlock.client"}
