"""What tells a replay of a model's tool call from a new call."""

import re

_WORD = re.compile(r"[a-zA-Z0-9]{8,}")


def key_of(call_id: str | None, tool: str) -> str | None:
    """The id if it is random, as `call_x7Kp2mQ9` is. Some servers count instead: `call_0`, `functions.restart:0`."""
    words = _WORD.findall((call_id or "").replace(tool, ""))
    return call_id if any(not (word.isalpha() and word.islower()) for word in words) else None
