"""Untrusted values as text that hides nothing."""

import json
from collections.abc import Mapping
from typing import Any

from interlock.schemas.text import visible


def one_line(value: object) -> str:
    """For a place where a line break would let the text pose as a line of ours."""
    return visible(str(value)).replace("\n", "\\n").replace("\t", "\\t")


def literal(value: object) -> str:
    """A value as JSON, so that `"1"` differs from `1` and spaces at the ends show."""
    return escaped(json.dumps(value, ensure_ascii=False))


def pretty(value: object) -> str:
    """JSON, on one line if that is short. Hidden characters are left for the caller to mark or escape."""
    compact = json.dumps(value, ensure_ascii=False)
    return compact if len(compact) <= 60 else json.dumps(value, ensure_ascii=False, indent=2)


def escaped(json_text: str) -> str:
    """Spells out hidden characters in such a way that the JSON still parses to the same value."""
    if visible(json_text) == json_text:
        return json_text
    return "".join(char if visible(char) == char else json.dumps(char)[1:-1] for char in json_text)


def value_lines(values: Mapping[str, Any]) -> list[str]:
    """One line for each, so that a name or a value with a line feed in it cannot pose as another."""
    return [f"{one_line(name)} = {literal(value)}" for name, value in values.items()]
