"""`interlock demo`, judged by the files that it leaves."""

import pytest

from tests.sdk.cli.shell import error_line
from tests.support.openai_server import API_KEY, MODEL, OpenAIServer, call, completion

KEPT = {"app.log", "orders.db"}
ROTATED = {"app.log.1", "app.log.2"}


@pytest.mark.parametrize(
    ("flags", "typed", "left"),
    [
        (["--yes"], "", KEPT),
        ([], "maybe\n Y \r\n", KEPT),
        ([], "n\ny\n", KEPT | ROTATED),
        ([], "", KEPT | ROTATED),
    ],
    ids=["unattended", "unclear then yes", "no", "end of input"],
)
def test_files_are_deleted_only_after_a_yes(shell, flags, typed, left):
    run = shell.in_a_process if flags else shell.here  # one of them also shows that the process ends
    done = run("demo", "--keep", *flags, stdin=typed)
    assert (done.returncode, done.stderr) == (0, "")
    assert {path.name for path in shell.folder.glob("interlock-demo-*/*")} == left
    for expected in ("scripted", "blocked", "Approval needed"):
        assert expected in done.stdout
    assert ("Done: I deleted 2 files" in done.stdout) == (left == KEPT)


def test_a_real_model_drives_the_demo_and_stays_inside_the_folder(shell):
    with OpenAIServer() as server:
        server.script(
            completion(calls=[call("delete_files", {"names": ["../shop.py"]})]),
            completion(calls=[call("delete_files", {"names": ["app.log.2"]}, id="call_2")]),
            completion("One log is gone."),
        )
        done = shell("demo", "--yes", "--keep", "--model", MODEL, "--base-url", server.url, OPENAI_API_KEY=API_KEY)
    assert done.returncode == 0, done.stderr
    assert "One log is gone." in done.stdout
    assert "scripted" not in done.stdout
    assert (shell.folder / "shop.py").exists()
    assert {path.name for path in shell.folder.glob("interlock-demo-*/*")} == KEPT | {"app.log.1"}


def test_a_model_that_cannot_be_used_is_one_line_and_leaves_no_folder(shell):
    assert "OPENAI_API_KEY" in error_line(shell("demo", "--model", "any"))
    assert not list(shell.folder.glob("interlock-demo-*"))
