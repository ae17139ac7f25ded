"""Reading a call's arguments exactly as the model wrote them."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import structs

from interlock.schemas.codec import dumps
from interlock.schemas.exact import read_exactly
from interlock.schemas.messages import ToolCall, ToolSpec

# Only finds where a value ends, so it takes NaN, repeated keys and numbers of any size.
_scan = json.JSONDecoder(parse_int=str).raw_decode


class InlineArguments:
    """Arguments that a server sends as a JSON value under `field`, not as a string.

    The body's decoder would keep the last of a repeated key, and refuse the whole reply over a NaN.
    """

    def __init__(self, field: str) -> None:
        # This cannot match inside a string, where quotes are escaped.
        self._find = re.compile(rf'[{{,]\s*"{field}"\s*:\s*(?=[{{\[])').search

    def quoted(self, body: str) -> str:
        """The body, with each such value as a string that holds its text."""
        parts, done = [], 0
        while found := self._find(body, done):
            if (end := _end_of_value(body, found.end())) is None:
                break
            parts += [body[done : found.end()], dumps(body[found.end() : end])]
            done = end
        return "".join([*parts, body[done:]])


def _end_of_value(text: str, start: int = 0) -> int | None:
    try:
        return _scan(text, start)[1]
    except (ValueError, RecursionError):
        return None


def is_closed(arguments: str) -> bool:
    """Whether the text is one whole object, so that no more can belong to it."""
    text = arguments.strip()
    return text.startswith("{") and _end_of_value(text) == len(text)


def arguments_text(arguments: Any) -> str:
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else dumps(arguments)


def read_call(call: ToolCall, tools: Sequence[ToolSpec]) -> ToolCall:
    """With its arguments as an unambiguous JSON object, or else as the raw text, for which the call is denied."""
    text = arguments_text(call.arguments)
    # Servers send nothing or null for "no arguments", but also for a call that was cut off after its name.
    if text.strip() in ("", "null", '""', "[]") and not any(
        tool.name == call.name and tool.parameters.get("properties") for tool in tools
    ):
        text = "{}"
    with suppress(ValueError):
        if isinstance(value := read_exactly(text), dict):
            return structs.replace(call, arguments=value)
    return structs.replace(call, arguments=text)
