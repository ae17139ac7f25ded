"""Where a type has a time that needs no offset. JSON Schema has no format for one, so msgspec calls it plain text."""

import copy
from typing import Any

from msgspec import inspect

from interlock.agents.values.annotations import understood
from interlock.agents.values.secrets import Schema, branches

_FORMATS = {inspect.DateTimeType: "local-date-time", inspect.TimeType: "local-time"}


def with_local_formats(kind: Any, schema: Schema) -> Schema | None:
    """The type's schema with a format for each such time, or None if it has none."""
    root, seen = copy.deepcopy(schema), set()
    waiting: list[tuple[Any, Any]] = [(inspect.type_info(understood(kind)), root)]
    while waiting:
        info, place = waiting.pop()
        for each in branches(root, [place], set()):
            if (id(info), id(each)) not in seen:
                seen.add((id(info), id(each)))
                if type(info) in _FORMATS and each.get("type") == "string":
                    each.setdefault("format", _FORMATS[type(info)])
                waiting += _inside(info, each)
    return None if root == schema else root


def _inside(info: Any, schema: Schema) -> list[tuple[Any, Any]]:
    properties = schema.get("properties", {})
    pairs = [
        (info.type if isinstance(info, inspect.Metadata) else None, schema),
        *((member, schema) for member in getattr(info, "types", ())),
        *((field.type, properties.get(field.encode_name)) for field in getattr(info, "fields", ())),
        *zip(getattr(info, "item_types", ()), schema.get("prefixItems", ()), strict=False),
        (getattr(info, "item_type", None), schema.get("items")),
        (getattr(info, "value_type", None), schema.get("additionalProperties")),
    ]
    return [(inner, place) for inner, place in pairs if inner is not None]
