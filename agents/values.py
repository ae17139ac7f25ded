"""Going through a tool's typed arguments, whatever they are made of."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

# The fields that lead to a value, then its type. The items of one collection share a position.
Position = tuple[Any, ...]

_AS_IN_JSON = (str, int, float, bool, type(None), list, dict)


def with_typed_parts(value: Any, change: Callable[[Position, Any, Any], Any], path: tuple[str, ...] = ()) -> Any:
    """A shallow copy, in which `change(position, part, its copy)` stands for each part that JSON spells otherwise."""

    def inner(part: Any, step: str = "[]") -> Any:
        return with_typed_parts(part, change, (*path, step))

    rebuilt = value
    if type(value) is dict:
        rebuilt = {inner(key, "{}"): inner(item) for key, item in value.items()}
    elif type(value) in (list, tuple, set, frozenset):
        rebuilt = type(value)(map(inner, value))
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        rebuilt = tuple.__new__(type(value), map(inner, value, value._fields))
    elif names := _fields_of(value):
        rebuilt = copy.copy(value)
        assign = msgspec.structs.force_setattr if isinstance(value, msgspec.Struct) else object.__setattr__
        for name in names:
            assign(rebuilt, name, inner(getattr(value, name), name))
    return rebuilt if type(value) in _AS_IN_JSON else change((*path, type(value)), value, rebuilt)


def typed_parts(value: Any, name: str) -> list[tuple[Position, Any]]:
    found: list[tuple[Position, Any]] = []

    def note(position: Position, part: Any, _copy: Any) -> Any:
        found.append((position, part))
        return part

    with_typed_parts(value, note, (name,))
    return found


def _fields_of(value: Any) -> Iterable[str]:
    if isinstance(value, msgspec.Struct):
        return value.__struct_fields__
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    if "pydantic" in sys.modules and isinstance(value, sys.modules["pydantic"].BaseModel):
        return list(type(value).model_fields)
    return [field.name for field in getattr(value, "__attrs_attrs__", ())]
