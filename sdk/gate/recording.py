"""A result as JSON from which a replay, in any process, makes the same value again."""

import sys
from contextlib import suppress
from functools import reduce
from typing import Any

import msgspec

from interlock.agents.values.typed import from_json, to_json
from interlock.agents.values.walking import fields_of

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def recorded(value: Any, annotation: Any) -> dict[str, Any] | None:
    """None for a value that would not come back equal, such as an open file or a `SecretStr`."""
    for form, write in (("annotated", to_json), ("tagged", _tagged)):
        with suppress(Exception):  # the types are the user's, and the call has run whatever they raise
            data = {form: write(value)}
            again = rebuilt(data, annotation)
            if again == value and _types_in(again) == _types_in(value):
                return data
    return None


def rebuilt(data: dict[str, Any], annotation: Any) -> Any:
    return from_json(data["annotated"], annotation) if "annotated" in data else _untagged(data["tagged"])


def _types_in(value: Any) -> list[Any]:
    """A `StrEnum` equals its text, and 1 equals 1.0."""
    if isinstance(value, dict):
        return [type(value), *map(_types_in, value.items())]
    parts = value if isinstance(value, list | tuple) else [getattr(value, name) for name in fields_of(value)]
    return [type(value), *map(_types_in, parts)]


def _tagged(value: Any) -> Any:
    kind = type(value)
    if kind in (str, int, float, bool, type(None)):
        return to_json(value)
    if kind is dict:
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if kind in _COLLECTIONS.values():
        return {kind.__name__: [_tagged(item) for item in value]}
    name = f"{kind.__module__}:{kind.__qualname__}"
    if fields := fields_of(value):
        return {"class": name, "fields": {field: _tagged(getattr(value, field)) for field in fields}}
    return {"class": name, "value": to_json(value)}


def _untagged(data: Any) -> Any:
    match data:
        case {"dict": pairs}:
            return {_untagged(key): _untagged(item) for key, item in pairs}
        case {"class": name, "value": value}:
            return from_json(value, _class_named(name))
        case {"class": name, "fields": fields}:
            return _record(_class_named(name), {field: _untagged(item) for field, item in fields.items()})
        case dict():
            [(name, items)] = data.items()
            return _COLLECTIONS[name](map(_untagged, items))
    return data


def _class_named(name: str) -> Any:
    """Nothing is imported on the server's word."""
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), sys.modules[module])


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    if hasattr(kind, "model_construct"):
        return kind.model_construct(**fields)
    if issubclass(kind, msgspec.Struct):
        return kind(**fields)
    record = object.__new__(kind)
    for name in kind.__dataclass_fields__.keys() & fields.keys():
        object.__setattr__(record, name, fields[name])
    return record
