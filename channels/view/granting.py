"""From what a person fills in to a grant: how long, how often, and which arguments must stay the same."""

import re
from collections.abc import Collection
from typing import Any

from interlock.channels.view.text import literal, one_line
from interlock.schemas.decisions import Grant
from interlock.schemas.durations import read_duration, written_duration
from interlock.schemas.limits import MAX_CONDITION_LENGTH
from interlock.schemas.requests import PendingAction
from interlock.schemas.text import MASK, visible

_FIELD = re.compile(r"(?!(?:true|false|null|in)$)[A-Za-z_][A-Za-z0-9_]*")
_USES = re.compile(r"[0-9]{1,9}")


def fixable(action: PendingAction) -> list[str]:
    """The arguments that can be held to their values. Nobody has seen a secret's, so it cannot."""
    return [
        name for name, value in action.arguments.items() if not (action.takes_credential and MASK in literal(value))
    ]


def grant_from(action: PendingAction, *, duration: str, uses: str, same: Collection[str], when: str) -> Grant:
    """Raises `ValueError` with a message for people. Without `uses`, only time limits it."""
    return Grant(read_seconds(action, duration), read_uses(uses), read_condition(action, same, when))


def read_seconds(action: PendingAction, typed: str) -> float:
    if not action.max_grant:
        raise ValueError("this request's policy allows no grant")
    if not 0 < (seconds := read_duration(typed)) <= action.max_grant:
        raise ValueError(f"give a length of time above zero and up to {written_duration(action.max_grant)}")
    return seconds


def read_uses(typed: str) -> int | None:
    if not (text := typed.strip()):
        return None
    if not _USES.fullmatch(text) or not int(text):
        raise ValueError("give the number of calls as a whole number from 1, or leave it empty for no limit")
    return int(text)


def read_condition(action: PendingAction, same: Collection[str], typed: str) -> str | None:
    """None stands for these very arguments. The worker checks that a condition compiles and fits the call."""
    offered, when = fixable(action), typed.replace("\r\n", "\n").strip()
    if unknown := [name for name in same if name not in offered]:
        raise ValueError(f"{one_line(unknown[0])} is not an argument that can be kept the same")
    pinned = [name for name in offered if name in same]
    everything = pinned == offered
    if everything and not when and not action.takes_credential:
        return None
    parts = [f"{_argument(name)} == {_value(action.arguments[name])}" for name in pinned]
    if everything and pinned:  # or a later call could add an argument that nobody was asked about
        parts.append(f"size(args) == {len(action.arguments)}")
    if when:
        parts.append(f"({when})" if parts else when)
    if len(condition := " && ".join(parts) or "true") > MAX_CONDITION_LENGTH:
        raise ValueError(
            f"the condition would have {len(condition):,} characters, and the limit is {MAX_CONDITION_LENGTH:,}; "
            "keep every argument the same without a condition, or leave out the long ones"
        )
    return condition


def _argument(name: str) -> str:
    return f"args.{name}" if _FIELD.fullmatch(name) else f"args[{_value(name)}]"


def _value(value: Any) -> str:
    """As a CEL literal. JSON would not do: it spells some characters as surrogate pairs, which CEL refuses."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_value(name)}: {_value(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    # Conditions see a NUL as U+FFFD and a huge number rounded, so other values would pass for these.
    if (isinstance(value, str) and "\0" in value) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        raise ValueError("a condition cannot hold a NUL or so large a number; keep every argument the same")
    if isinstance(value, str):
        return '"' + "".join(map(_character, value)) + '"'
    return literal(value)


def _character(char: str) -> str:
    return literal(char)[1:-1] if ord(char) <= 0xFFFF or visible(char) == char else f"\\U{ord(char):08x}"
