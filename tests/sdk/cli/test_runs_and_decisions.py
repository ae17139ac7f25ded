"""The commands that talk to a served app. They find its Redis through the data folder."""

import pytest

from interlock import Client
from tests.sdk.cli.shell import Shell, error_line
from tests.support.files import PDF, PNG

HOSTILE = "\x1b]0;title\x07\x1b[2J[bold red]x[/nope] :bomb: \u202e\x9b"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("served")) as shell:
        shell.start("dev", "shop:app").wait_for("worker ready")
        yield shell


@pytest.fixture(scope="module")
def finished(served):
    with Client(served.read(".interlock/redis-url").strip()) as client:
        yield lambda request: client.wait(request["run_id"], timeout=30)


def test_run_prints_only_the_answer_on_stdout(served):
    done = served.in_a_process("run", "echo", "-", stdin="\ufeffhéllo ⚠️")
    assert (done.returncode, done.stdout) == (0, "héllo ⚠️\n")


def test_files_are_known_by_their_bytes_and_named_in_the_timeline(served, tmp_path):
    for name, data in (("shot.JPG", PNG.data), ("a\x1b[2J", PDF.data), ("notes.png", b"text")):
        (tmp_path / name).write_bytes(data)
    files = ["--file", str(tmp_path / "shot.JPG"), "--file", str(tmp_path / "a\x1b[2J")]
    run_id = served.json("run", "mirror", "look", *files)["run_id"]
    for each in (run_id, served.json("fork", run_id, "--message", "look again")["run_id"]):
        drawn = served("show", each).stdout
        assert '"shot.JPG", image/png, 264 bytes' in drawn and "application/pdf" in drawn and "\x1b" not in drawn
    refused = served("run", "mirror", "look", "--file", str(tmp_path / "notes.png"))
    assert "notes.png is not a PNG" in error_line(refused)


def test_a_blocked_run_fails_with_the_guardrails_message(served):
    done = served("run", "echo", "something rude")
    assert (done.returncode, done.stdout) == (1, "")
    assert "blocked: be polite" in done.stderr


def test_an_approved_call_runs_once_and_shows_in_the_timeline(served, finished):
    request = served.pause("ops", "billing")
    listed = served("pending").stdout
    assert request["id"] in listed
    assert 'service = "billing"' in listed
    assert "billing" not in served.read("restarted")

    assert served.json("approve", f" {request['id'].upper()} ", "--note", "looks fine")["outcome"] == "accepted"
    assert finished(request).final_output == "billing restarted"
    assert "already_decided" in error_line(served("reject", request["id"]))
    assert served.read("restarted").count("billing") == 1

    drawn = served("show", request["run_id"]).stdout
    for expected in ("completed", 'restart(service="billing")', "olive", "looks fine", "billing restarted"):
        assert expected in drawn
    kinds = [step["kind"] for step in served.json("show", request["run_id"])["timeline"]]
    assert kinds.index("request_settled") < kinds.index("call_started") < kinds.index("run_ended")


def test_edited_arguments_are_checked_and_then_are_what_runs(served, finished):
    request = served.pause("ops", "everything")
    for malformed in ("{service: mail}", "null", ""):
        assert served("approve", request["id"], "--arguments", malformed).returncode == 2
    assert served.json("approve", request["id"], "--arguments", '{"x": 1}', status=1)["outcome"] == "invalid"
    assert served("approve", request["id"], "--arguments", '{"service": "mail"}').returncode == 0
    assert finished(request).final_output.endswith("mail restarted")
    assert "everything" not in served.read("restarted")


def test_the_model_reads_why_a_call_was_rejected(served, finished):
    request = served.pause("ops", "search")
    assert served("reject", request["id"], "--reason", "not during the sale").returncode == 0
    assert "not during the sale" in finished(request).final_output
    assert "search" not in served.read("restarted")


def test_a_quorum_counts_listed_approvers_only(served, finished):
    request = served.pause("pair", "ledger")
    assert "forbidden" in error_line(served("approve", request["id"]))
    assert served.json("approve", request["id"], "--by", "ann")["outcome"] == "counted"
    assert "1 of 2 (ann)" in served("show", request["run_id"]).stdout
    assert served.json("approve", request["id"], INTERLOCK_BY="bo")["outcome"] == "accepted"
    assert finished(request).status == "completed"


def test_cancel_closes_the_request_and_cannot_undo_a_finished_run(served):
    request = served.pause("ops", "cache")
    assert served.json("cancel", request["run_id"], "--reason", "obsolete")["status"] == "cancelled"
    assert served("approve", request["id"]).returncode == 1
    assert "already ended as completed" in error_line(served("cancel", served.json("run", "echo", "hi")["run_id"]))


def test_a_tenant_lists_and_decides_only_its_own(served):
    request = served.pause("ops", "theirs", "--tenant", "acme")
    newest = served.json("run", "echo", "hi", "--tenant", "acme")["run_id"]
    assert [run["run_id"] for run in served.json("runs", "--tenant", "acme")] == [newest, request["run_id"]]
    assert [run["run_id"] for run in served.json("runs", "--tenant", "acme", "--after", newest)] == [request["run_id"]]
    assert served.json("runs", "--tenant", "acme", "--user", "nobody") == []
    filters = ("pending", "--tenant", "acme", "--agent", "ops", "--tool", request["tool_name"])
    assert [each["id"] for each in served.json(*filters)] == [request["id"]]
    assert served.json(*filters, "--after", request["id"]) == []
    assert served.json("pending", INTERLOCK_TENANT="globex") == []
    assert served("approve", request["id"], "--tenant", "globex").returncode == 1

    waiting = served("runs", "--tenant", "acme", "--status", "Interrupted").stdout
    assert request["run_id"] in waiting
    assert newest not in waiting
    assert "--limit" in served("runs", "--limit", "1").stderr


def test_untrusted_text_is_inert_in_every_view(served):
    request = served.pause("ops", HOSTILE, "--user", HOSTILE, "--tenant", HOSTILE)
    assert request["arguments"] == {"service": HOSTILE}
    views = [("run", "echo", HOSTILE), ("pending",), ("pending", "--json"), ("runs",), ("show", request["run_id"])]
    for view in views:
        shown = served(*view).stdout
        assert "[bold red]x[/nope] :bomb:" in shown, view
        assert not set(shown) & set("\x1b\x07\u202e\x9b"), view


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("run", "opz", "hi"), "ops"),
        (("show", "run_0_" + "0" * 25), "run_0_"),
        (("cancel", "nonsense"), "nonsense"),
        (("approve", "nonsense"), "unknown_request"),
    ],
)
def test_an_unknown_name_is_one_line(served, arguments, named):
    assert named in error_line(served(*arguments))
