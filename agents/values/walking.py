"""Going through a tool's typed arguments, whatever they are made of."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

# An argument, the innermost field, and a type. So a tool has few of them, however large or deep its arguments are.
Position = tuple[str, str, type]

_AS_IN_JSON = (str, int, float, bool, type(None), list, dict)


def with_typed_parts(value: Any, change: Callable[[Position, Any, Any], Any], name: str = "", field: str = "") -> Any:
    """A shallow copy, in which `change(position, part, its copy)` stands for each part that JSON spells otherwise."""

    def inner(part: Any, inner_field: str = field) -> Any:
        return with_typed_parts(part, change, name, inner_field)

    rebuilt = value
    if type(value) is dict:
        rebuilt = {inner(key, "(key)"): inner(item) for key, item in value.items()}
    elif type(value) in (list, tuple, set, frozenset):
        rebuilt = type(value)(map(inner, value))
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        rebuilt = tuple.__new__(type(value), map(inner, value, value._fields))
    elif fields := fields_of(value):
        rebuilt = copy.copy(value)
        assign = msgspec.structs.force_setattr if isinstance(value, msgspec.Struct) else object.__setattr__
        for each in fields:
            assign(rebuilt, each, inner(getattr(value, each), each))
    return rebuilt if type(value) in _AS_IN_JSON else change((name, field, type(value)), value, rebuilt)


def typed_parts(value: Any, name: str) -> list[tuple[Position, Any]]:
    found: list[tuple[Position, Any]] = []

    def note(position: Position, part: Any, _copy: Any) -> Any:
        found.append((position, part))
        return part

    with_typed_parts(value, note, name)
    return found


def record_types(value: Any) -> set[Position]:
    """Which dataclasses and models it holds, and where."""
    found = typed_parts(value, "")
    return {
        position for position, part in found if dataclasses.is_dataclass(part) or hasattr(type(part), "model_fields")
    }


def fields_of(value: Any) -> Iterable[str]:
    if isinstance(value, msgspec.Struct):
        return value.__struct_fields__
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    if "pydantic" in sys.modules and isinstance(value, sys.modules["pydantic"].BaseModel):
        return list(type(value).model_fields)
    return [field.name for field in getattr(value, "__attrs_attrs__", ())]
