"""Writing a hook into a coding agent's settings."""

import json
import math
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from interlock.gateway.hooks.answering import OVERTIME
from interlock.gateway.hooks.programs import Cursor, Json, Program
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.exact import read_exactly

# For a hook that is missing or killed. Gemini CLI needs a reason too, and a shell that outlives a signal.
_OR_BLOCK = "trap : HUP INT TERM; %s || { echo 'Interlock did not allow this call.' >&2; exit 2; }"
_OURS = re.compile(r"\binterlock(\.cli)?'? hook (claude|codex|gemini|cursor) |'Interlock did not allow this call\.'")
_TO_START = 25  # seconds that a busy machine may take before the hook's own clock runs


def settings_path(program: Program, *, user: bool) -> Path:
    if not user:
        return Path(program.settings_file)
    if folder := os.environ.get(program.folder_variable):
        return Path(folder, Path(program.settings_file).name)
    return Path(os.environ.get(f"{program.name.upper()}_CLI_HOME") or Path.home(), program.settings_file)


def install(program: Program, path: Path, argv: Sequence[str], timeout: float) -> bool:
    """Puts the hook in place of any earlier one of Interlock's. False if the file already had it."""
    for word in argv:
        if "$" in word or not word.isprintable():  # the programs fill in variables, even between quotes
            raise ConfigurationError(f"a hook's command cannot hold a $ or a control character, as {word!r} does")
    entry = program.entry(_OR_BLOCK % shlex.join(argv), math.ceil(timeout) + OVERTIME + _TO_START)
    try:
        text = path.read_text("utf-8-sig") if path.exists() else ""
        before = read_exactly(text.strip() or "{}")
        after = _with_hook(before, program, entry)
        if after != before:
            indent = re.search(r"\n([ \t]+)", text)
            _replace(path.resolve(), json.dumps(after, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n")
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno} is not plain JSON, and a comment would be lost"
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or str(error)
    else:
        return bool(after != before)
    raise ConfigurationError(
        f"{path} was left as it is: {problem}. Put that right, or add to hooks.{program.event}: {json.dumps(entry)}"
    )


def _with_hook(settings: Any, program: Program, entry: Json) -> Json:
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not isinstance(entries := hooks.get(program.event, []), list):
        raise ValueError(f"it must be an object, in which hooks.{program.event} is a list")
    switches = settings["hooksConfig"] if isinstance(settings.get("hooksConfig"), dict) else {}
    is_off = switches.get("enabled") is False or "interlock" in (switches.get("disabled") or ())
    if is_off or settings.get("disableAllHooks"):
        raise ValueError("its disableAllHooks or hooksConfig turns the hook off")
    others = _without_ours(entries)
    if entry not in entries or [each for each in entries if each != entry] != others:
        entries = [*others, entry]
    version = {"version": 1} if isinstance(program, Cursor) else {}
    return {**version, **settings, "hooks": hooks | {program.event: entries}}


def _without_ours(entries: list[Any]) -> list[Any]:
    kept = []
    for entry in entries:
        if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) and entry["hooks"]:
            if inner := _without_ours(entry["hooks"]):
                kept.append(entry | {"hooks": inner})
        elif not (isinstance(entry, dict) and _OURS.search(str(entry.get("command")))):
            kept.append(entry)
    return kept


def _replace(path: Path, text: str) -> None:
    """At once, since a program that reads half of its settings goes on with none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        draft.write_text(text, "utf-8")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
