"""JSON that says exactly one thing. The fast codec would keep a repeated key's last value, and write NaN as null."""

import json
import math
from collections.abc import Callable
from typing import Any, Literal, NoReturn

import msgspec

from interlock.schemas.limits import MAX_NESTING


def read_exactly(text: str | bytes) -> Any:
    """For JSON that a person, a model or another program wrote. Its `ValueError` quotes no value."""
    try:
        value = _decode(text if isinstance(text, str) else text.decode())
        msgspec.json.encode(value)  # refuses half a surrogate pair
    except UnicodeError:
        raise ValueError("it is not valid Unicode text") from None
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_NESTING} levels deep") from None
    return value


def exactly(
    value: object, *, enc_hook: Callable[[Any], Any] | None = None, order: Literal["deterministic"] | None = None
) -> Any:
    """The value as it would come back from storage. Raises `TypeError` or `ValueError` if that would lose anything."""
    try:
        encoded = msgspec.json.encode(value, enc_hook=enc_hook, order=order)
        if b"null" in encoded:
            refuse_non_finite(msgspec.to_builtins(value, enc_hook=enc_hook))
        return _decode(encoded.decode())
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_NESTING} levels deep") from None


def refuse_non_finite(value: object) -> None:
    if isinstance(value, float):
        _finite(value)
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            refuse_non_finite(item)


def _finite(number: str | float) -> float:
    return value if math.isfinite(value := float(number)) else _not_finite(number)


def _not_finite(_: object) -> NoReturn:
    raise ValueError("it holds NaN, an infinity or a number too large for a float")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        repeated = next(key for key, _ in pairs if found.pop(key, found) is found)
        raise ValueError(f"the key {repeated!r:.80} is given twice, which is ambiguous")
    return found


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_finite, parse_constant=_not_finite).decode
