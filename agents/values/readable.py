"""What a tool returned, as text. Bytes are decoded, since masking and guardrails cannot see through Base64."""

import json
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from interlock.agents.values import pydantic_types
from interlock.agents.values.typed import to_json
from interlock.schemas.exact import read_exactly
from interlock.schemas.limits import check_nesting
from interlock.schemas.text import storable

_BYTES = (bytes, bytearray, memoryview)


class WorkLeftUndone(Exception):
    pass


def readable_text(returned: Any) -> str:
    """JSON, but for NaN, infinities and keys that collide, which are written out as they are."""
    if returned is None or isinstance(returned, str):
        return storable(returned or "")
    if isinstance(returned, _BYTES):
        return _decoded(returned)
    check_nesting("its result", returned)
    unknown: list[Any] = []
    try:
        text = _as_json_text(returned, unknown)
    except (TypeError, ValueError, RecursionError):
        return storable(str(returned))
    return storable(str(returned) if any(each is returned for each in unknown) else text)


def readable_data(data: Any) -> Any:
    """Raises `TypeError` or `ValueError` unless JSON holds it exactly."""
    check_nesting("its data", data)
    return None if to_json(data) is None else read_exactly(_as_json_text(data, []))


def _as_json_text(value: Any, unknown: list[Any]) -> str:
    def plain(part: Any) -> Any:
        if _is_lazy(part):
            raise WorkLeftUndone(
                f"returned a {type(part).__name__}, so the work in that has not been done; it must return the results"
            )
        with suppress(TypeError, ValueError):
            return pydantic_types.dumped(part)
        if isinstance(fields := pydantic_types.as_python(part), dict | list):
            return fields
        unknown.append(part)
        return str(part)

    builtins = msgspec.to_builtins(value, builtin_types=_BYTES, enc_hook=plain)
    return json.dumps(builtins, ensure_ascii=False, separators=(",", ":"), default=_decoded)


def _is_lazy(value: Any) -> bool:
    """Only the language's own kinds. Another iterator, such as a database cursor, may stand for work that is done."""
    value = getattr(value, "__dict__", {}).get("gen", value)  # a context manager that was made from a generator
    is_standard = type(value).__module__ in ("builtins", "itertools")
    return is_standard and isinstance(value, Iterator | AsyncIterator | Coroutine)


def _decoded(raw: Any) -> str:
    return bytes(raw).decode(errors="backslashreplace")
