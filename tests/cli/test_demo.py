"""`interlock demo`, judged by the files that it leaves."""

import pytest

from tests.cli.shell import error_line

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
    done = shell("demo", "--keep", *flags, stdin=typed)
    assert (done.returncode, done.stderr) == (0, "")
    assert {path.name for path in shell.folder.glob("interlock-demo-*/*")} == left
    for expected in ("scripted", "blocked", "Approval needed"):
        assert expected in done.stdout
    assert ("Done: I deleted 2 files" in done.stdout) == (left == KEPT)


def test_a_model_that_cannot_be_used_is_one_line_and_leaves_no_folder(shell):
    assert "OPENAI_API_KEY" in error_line(shell("demo", "--model", "any"))
    assert not list(shell.folder.glob("interlock-demo-*"))
