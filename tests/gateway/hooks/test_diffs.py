import pytest

from interlock import Gateway
from interlock.agents.gateway.file_edits import diff_of
from interlock.schemas.calls import Runner
from tests.gateway.kit import Attempt

EDIT = {"old_string": "a\nb", "new_string": "a\n🎁"}
HEAD, HUNK = "--- x.py\n+++ x.py\n", "@@ in one place @@\n a\n-b\n+🎁"
WRITTEN = HEAD + "@@ the whole file, in place of whatever it holds @@\n+a\n+b"
PATCH = "*** Begin Patch\n*** Delete File: x.py\n*** End Patch"


def test_each_programs_edits_show_as_diffs_and_odd_ones_are_still_asked_about(serve):
    client, path = serve(gateways=[Gateway("gate")]), {"file_path": "x.py"}
    for tool, arguments, preview in [
        ("Edit", path | EDIT, HEAD + HUNK),
        ("replace", path | EDIT | {"allow_multiple": True}, HEAD + HUNK.replace("in one place", "wherever it occurs")),
        ("StrReplace", {"path": "x.py"} | EDIT, HEAD + HUNK),
        ("MultiEdit", path | {"edits": [EDIT, 7, EDIT]}, f"{HEAD}{HUNK}\n{HUNK}"),
        ("Write", path | {"content": "a\nb\n"}, WRITTEN),
        ("write_file", path | {"content": "a\nb"}, WRITTEN),
        ("NotebookEdit", {"notebook_path": "x.py", "new_source": "a"}, HEAD + "@@ replace a cell @@\n+a"),
        ("apply_patch", {"command": PATCH}, PATCH),
        ("Edit", path | {"old_string": None, "new_string": [1], "edits": "all"}, ""),
        ("Write", {"file_path": {}, "content": 7}, ""),
        ("Bash", {"command": "rm x.py"}, None),
    ]:
        assert Attempt(client, tool, arguments, runner=Runner.HOST).leave_pending().preview == preview
    huge = path | {"old_string": "é\n" * 100_000, "new_string": "é\n\n" * 80_000}
    assert Attempt(client, "Edit", huge, runner=Runner.HOST).leave_pending().preview.endswith("hold all of it.)")


@pytest.mark.parametrize("decoy", [EDIT, {"command": PATCH}, {"contents": "harmless"}])
def test_an_argument_that_the_tool_ignores_cannot_hide_the_change(decoy):
    assert "\n+real" in diff_of(decoy | {"file_path": "x.py", "content": "real"})


def test_a_path_cannot_pass_for_lines_of_the_diff():
    assert diff_of({"file_path": "x\n+y", "content": ""}).startswith('--- "x\\n+y"\n')
