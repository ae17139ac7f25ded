"""Turning what a person typed into the value that a question asks for."""

import json
from contextlib import suppress
from typing import Any

from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import Option, Question

_BOOLEANS = dict.fromkeys(("y", "yes", "true"), True) | dict.fromkeys(("n", "no", "false"), False)
_WANTED = {"integer": "a whole number", "number": "a number", "boolean": "yes or no", "null": "null"}


def numbered(options: tuple[Option, ...]) -> bool:
    """Options go by number too, unless a number could also be taken for an id or a label."""
    return not any(name.strip().isdecimal() for option in options for name in (option.id, option.label))


def typed_answer(question: Question, text: str) -> Any:
    """Raises `ValueError` with what is wanted. The worker checks the value against the whole schema."""
    if question.options:
        return _option(question.options, text)
    if question.form == "secret":
        return text.strip()
    schema: dict[str, Any] = {"type": "boolean"} if question.form == "authorize" else question.schema or {}
    branches = _branches(schema, schema.get("$defs", {}))
    word = text.strip()
    choices = [choice for branch in branches for choice in branch.get("enum", ()) if isinstance(choice, str)]
    alike = [choice for choice in choices if choice.casefold() == word.casefold()]
    if alike:
        return alike[0] if len(alike) == 1 else word
    types = {name for branch in branches for name in _listed(branch.get("type", ()))}
    if "string" in types and types <= {"string", "null"}:
        return text
    if "boolean" in types and word.lower() in _BOOLEANS:
        return _BOOLEANS[word.lower()]
    if meant_as_json(word):
        return read_exactly(word)
    if not types.isdisjoint(("integer", "number")):
        with suppress(ValueError):
            return int(word)  # such as +5 and 007, which are not JSON
    if not types or "string" in types:
        return text
    wanted = " or ".join(_WANTED.get(name, f"a JSON {name}") for name in sorted(types))
    raise ValueError(f"this question takes {wanted}")


def meant_as_json(text: str) -> bool:
    """Also true of JSON that `read_exactly` refuses, which must not pass for plain text instead."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return not isinstance(error, json.JSONDecodeError)
    return True


def _branches(schema: Any, definitions: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    name = schema.get("$ref", "").rpartition("/")[2]
    inner = [definitions.get(name), *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    unvisited = {other: value for other, value in definitions.items() if other != name}
    return [schema, *(branch for each in inner for branch in _branches(each, unvisited))]


def _listed(types: str | list[str]) -> list[str]:
    return [types] if isinstance(types, str) else types


def _option(options: tuple[Option, ...], text: str) -> str:
    word = text.strip()
    if any(option.id == word for option in options):
        return word
    if word.isdecimal() and numbered(options) and 1 <= int(word) <= len(options):
        return options[int(word) - 1].id
    matches = [o.id for o in options if word.casefold() in (o.id.strip().casefold(), o.label.strip().casefold())]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"that fits several options; give one of the ids {', '.join(matches)}")
    raise ValueError(f"choose one of {', '.join(option.id for option in options)}")
