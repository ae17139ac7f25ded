import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from interlock import Client, cli_confirm
from tests.sdk.cli.shell import Shell, error_line
from tests.support.waiting import until


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("desk")) as shell:
        shutil.copy(Path(__file__).with_name("desk.py"), shell.folder)
        shell.env["INTERLOCK_AUDIT_KEY"] = "a long audit key"
        shell.start("dev", "desk:app").wait_for("worker ready")
        yield shell


@pytest.fixture(scope="module")
def client(served):
    with Client(served.read(".interlock/redis-url").strip()) as client:
        yield client


def test_questions_are_answered_by_type_number_and_pipe(served, client):
    run_id = client.submit("waiter", "hello")

    def asked():
        return client.wait(run_id, timeout=30).interrupt.pending.id

    assert "whole number" in error_line(served("answer", asked(), "many"))
    assert served("answer", asked(), " 41 ").returncode == 0
    second = asked()
    drawn = served("show", run_id).stdout
    assert "option 2" in drawn
    assert f"interlock answer {second} VALUE" in drawn
    assert served("answer", asked(), "2").returncode == 0
    refused = served("answer", asked(), "pin-9876")
    assert refused.returncode == 2
    assert "pin-9876" not in refused.stderr
    assert served("answer", asked(), stdin="pin-9876\r\n").returncode == 0
    assert client.wait(run_id, timeout=30).final_output == "42 l 8"
    assert "question: 3" in served("stats").stdout


def test_approve_always_covers_the_sessions_next_run(served, client):
    request = served.pause("porter", "go", "--session", "s")
    assert served.json("approve", request["id"], "--always")["outcome"] == "accepted"
    assert served("run", "porter", "again", "--session", "s").stdout == "rang\n"


def test_a_run_is_forked_with_a_new_message_or_an_edited_file(served, client):
    run_id = client.wait(client.submit("echo", "first"), timeout=30).run_id
    assert "first" in served("history", run_id).stdout
    assert served("fork", run_id, "--message", "second").stdout == "second\n"
    messages = served("history", run_id, "2").stdout
    (served.folder / "edit.json").write_text("\ufeff" + messages.replace("first", "third"))
    assert served("fork", run_id, "2", "--edit", "edit.json").stdout == "third\n"
    assert served("fork", run_id, "--edit", "-", stdin='[{"role": "user", "contnet": "x"}]').returncode == 2
    assert client.get(run_id).final_output == "first"


def test_a_feed_verifies_however_it_was_saved_until_it_is_edited(served, client):
    client.wait(client.submit("echo", "before"), timeout=30)
    feed = served.start("audit", "export", "--follow", "--output", "feed.jsonl")
    until(lambda: "trailer" in served.read("feed.jsonl"))
    client.wait(client.submit("echo", "meanwhile"), timeout=30)
    until(lambda: "meanwhile" in served.read("feed.jsonl"))
    assert feed.stop() == 0
    text = served.read("feed.jsonl")
    assert json.loads(text.splitlines()[-1])["final"]
    (served.folder / "saved.jsonl").write_text("\ufeff" + text.replace("\n", "\r\n\r\n"))
    assert served.json("audit", "verify", "saved.jsonl") == served.json("audit", "verify", "feed.jsonl")
    assert "edited" in served("audit", "verify", "-", stdin=text.replace("meanwhile", "never")).stderr
    assert "File exists" in error_line(served("audit", "export", "--output", "feed.jsonl"))


def test_cli_confirm_asks_one_at_a_time_and_takes_the_end_of_input_as_no(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(" YES \n"))
    with ThreadPoolExecutor(4) as pool:
        said = list(pool.map(lambda n: cli_confirm(SimpleNamespace(name="mail"), {"to": f"\x1b{n}"}), range(4)))
    assert sorted(said) == [False, False, False, True]
    shown = capsys.readouterr().err
    assert "\x1b" not in shown
    assert [prompt.count("[y/N]") for prompt in shown.split("Approval needed")[1:]] == [1] * 4
