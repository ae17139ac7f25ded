"""Coding agents' file edits as diffs. The worker cannot see the caller's files, so it has only the arguments."""

import difflib
import json
from collections.abc import Iterator
from typing import Any

from interlock.schemas.limits import MAX_PREVIEW_BYTES
from interlock.schemas.text import storable

EDITING_TOOLS = frozenset(
    {"Edit", "MultiEdit", "Write", "NotebookEdit", "apply_patch", "replace", "write_file", "StrReplace"}
)
_MOST_PAIRS = 300 * 300  # of lines; matching them can take cubic time
_CUT = "\n(The diff is cut short here. The arguments hold all of it.)"


def diff_of(arguments: dict[str, Any]) -> str:
    """Empty for arguments of another shape, which the approver reads as they are."""
    text = storable("\n".join(_lines(arguments))).encode()
    if len(text) <= MAX_PREVIEW_BYTES:
        return text.decode()
    return text[: MAX_PREVIEW_BYTES - len(_CUT)].decode(errors="ignore") + _CUT


def _lines(arguments: dict[str, Any]) -> Iterator[str]:
    paths, patches = _texts(arguments, "file_path", "notebook_path", "path"), _texts(arguments, "command")
    if not paths:
        yield from patches  # Codex writes its own
        return
    edits = arguments.get("edits")
    hunks = [line for edit in [arguments, *(edits if isinstance(edits, list) else ())] for line in _hunks(edit)]
    if hunks and len(paths) == 1:  # of two, either may be the one that the program heeds
        path = paths[0] if paths[0].isprintable() else json.dumps(paths[0])
        yield from (f"--- {path}", f"+++ {path}", *hunks)


def _hunks(edit: object) -> Iterator[str]:
    """One for each change that it names, so that a harmless one cannot stand in front of the real one."""
    match edit:
        case {"old_string": str(old), "new_string": str(new), **rest}:
            everywhere = rest.get("replace_all") or rest.get("allow_multiple") or rest.get("expected_replacements")
            yield "@@ wherever it occurs @@" if everywhere else "@@ in one place @@"
            yield from _changes(old.split("\n") if old else [], new.split("\n") if new else [])
    if isinstance(edit, dict):
        for content in _texts(edit, "content", "contents"):
            yield "@@ the whole file, in place of whatever it holds @@"
            yield from _changes([], content.removesuffix("\n").split("\n"))
        for source in _texts(edit, "new_source"):
            mode = edit.get("edit_mode")
            yield f"@@ {mode if mode in ('insert', 'delete') else 'replace'} a cell @@"
            yield from _changes([], [] if mode == "delete" else source.split("\n"))


def _changes(old: list[str], new: list[str]) -> Iterator[str]:
    steps: list[Any] = [("replace", 0, len(old), 0, len(new))]
    if 0 < len(old) * len(new) <= _MOST_PAIRS:
        steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    for change, old_from, old_to, new_from, new_to in steps:
        yield from ((" " if change == "equal" else "-") + line for line in old[old_from:old_to])
        yield from ("+" + line for line in new[new_from:new_to] if change != "equal")


def _texts(arguments: dict[str, Any], *names: str) -> list[str]:
    return [arguments[name] for name in names if isinstance(arguments.get(name), str)]
