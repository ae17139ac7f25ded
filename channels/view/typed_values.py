"""From text as people type it to the value that a schema asks for. No error quotes the text, which may be a secret."""

import json
import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from interlock.channels.view.shapes import Shape
from interlock.schemas.exact import read_exactly, refuse_non_finite

_BOOLEANS = dict.fromkeys(("y", "yes", "true"), True) | dict.fromkeys(("n", "no", "false"), False)
_MINUS = "\u2212"
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
_WHOLE = re.compile(r"([+-]?\d+)\.?")
_WITH_COMMAS = re.compile(r"[+-]?[\d.]*(?:,[\d.]+)+")
_MOMENTS: dict[str, type[date] | type[time]] = {"date": date, "date-time": datetime, "time": time}


def typed_value(shape: Shape, text: str) -> Any:
    """Raises `ValueError` with what is wanted."""
    word, types = text.strip(), shape.types
    if alike := [name for name in shape.names if name.casefold() == word.casefold()]:
        return alike[0] if len(alike) == 1 else word
    if types == {"string"}:
        return _text(shape, text)
    if "boolean" in types and word.lower() in _BOOLEANS:
        return _BOOLEANS[word.lower()]
    if not types.isdisjoint(("integer", "number")) and (number := typed_number(word)) is not None:
        if "number" in types:
            return number
        with suppress(ArithmeticError):  # a float would round a long one
            if (exact := Decimal(word.replace(_MINUS, "-"))) == exact.to_integral_value():
                return int(exact)
    elif shape.item and shape.item.flat and not _is_json(shape, word, "["):
        return [_on_line(shape.item, line, place) for place, line in _lines(text)]
    elif shape.entry and shape.entry.flat and not _is_json(shape, word, "{"):
        return _entries(shape.entry, text)
    elif meant_as_json(word):
        return read_exactly(word)
    if not types or "string" in types:
        return text
    raise ValueError(f"this question takes {shape.noun}")


def typed_number(text: str) -> int | float | None:
    """None if it is no number. Raises `ValueError` if it could be read as two."""
    word = text.strip().replace(_MINUS, "-")
    if _WITH_COMMAS.fullmatch(word):
        raise ValueError("a comma may mark thousands or decimals; write it like 1000 or 1.5")
    if whole := _WHOLE.fullmatch(word):
        return int(whole[1])
    if not _NUMBER.fullmatch(word):
        return None
    refuse_non_finite(number := float(word))
    return number


def typed_secret(text: str) -> str:
    """Nobody can see the spaces around a masked word. A key of several lines needs even its last line break."""
    return text if "\n" in text.strip() else text.strip()


def without_enter(text: str) -> str:
    """Enter at the end of a single line was meant to send it."""
    line = text.rstrip("\r\n")
    return text if "\n" in line else line


def meant_as_json(text: str) -> bool:
    """Also true of JSON that `read_exactly` refuses, which must not pass for plain text instead."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return not isinstance(error, json.JSONDecodeError)
    return True


def _is_json(shape: Shape, word: str, opening: str) -> bool:
    return (word.startswith(opening) and meant_as_json(word)) or (shape.nullable and word == "null")


def _text(shape: Shape, text: str) -> str:
    form = shape.get("format", "")
    if shape.secret:
        return typed_secret(text)
    if kind := _MOMENTS.get(form.removeprefix("local-")):
        with suppress(ValueError):
            moment = kind.fromisoformat(text.strip().upper())
            if form.startswith("local-") or getattr(moment, "tzinfo", True):
                return moment.isoformat()
    elif form != "decimal":
        return text.strip() if form else text
    elif typed_number(text) is not None:
        return text.strip().replace(_MINUS, "-")  # as text, which keeps every digit
    raise ValueError(f"this question takes {shape.noun}")


def _lines(text: str) -> list[tuple[int, str]]:
    return [(place, line) for place, line in enumerate(re.split(r"\r?\n", text), 1) if line.strip()]


def _on_line(shape: Shape, text: str, place: int) -> Any:
    try:
        return typed_value(shape, text)
    except ValueError as error:
        raise ValueError(f"on line {place}, {error}") from None


def _entries(shape: Shape, text: str) -> dict[str, Any]:
    found = {}
    for place, line in _lines(text):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not equals or name in found:
            raise ValueError(f"line {place} needs a name of its own, then = and a value")
        found[name] = _on_line(shape, value, place)
    return found
