import json

from tests.actors.rules.kit import deploy, deployer
from tests.sdk.cli.shell import error_line, interlock

FILE = """\
rules:
  - name: freeze
    when: args.target == "prod"
    deny: Frozen.
tests:
  - call: {tool: deploy, args: {target: prod}}
    expect: deny
"""


def test_a_file_is_tested_without_redis():
    assert interlock("rules", "test", "-", stdin=FILE).returncode == 0
    failed = interlock("rules", "test", "-", stdin=FILE.replace("target: prod", "target: dev"))
    assert error_line(failed) == "error: line 6: expected deny, got none (no rule matches)"
    assert "line 3" in error_line(interlock("rules", "test", "-", stdin=FILE.replace("args.", "arg.")))


def test_a_draft_is_replayed_applied_shown_and_rolled_back(serve_real, tmp_path):
    def command(*arguments):
        done = interlock("rules", *arguments, "--redis-url", serve_real.url, "--namespace", serve_real.namespace)
        assert done.returncode == 0, done.stderr
        return done.stdout

    client, path = serve_real(deployer()[0]), tmp_path / "rules.yaml"
    path.write_text(FILE)
    run_id = deploy(client, "prod", "\x1b[2Jdev").run_id
    _, row, summary = command("replay", str(path)).splitlines()
    assert (row.split()[0], row.split()[3:6]) == (run_id, ["none", "deny", "freeze"])
    assert summary == "1 of 2 calls in 1 runs would be decided otherwise."
    assert command("apply", str(path), "--by", "Sec") == "Version 1 is in force, applied by sec: added freeze.\n"
    assert command("show") == FILE
    assert "rolled back to 0 by eve: removed freeze" in command("rollback", "--by", "eve")
    assert [each["by"] for each in json.loads(command("history", "--json"))] == ["eve", "sec"]
    assert "added freeze" in command("history")
    assert command("history", "--tenant", "acme") == "No rules have been applied.\n"
