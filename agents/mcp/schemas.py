"""A tool's input schema, as servers really write it."""

from contextlib import suppress
from typing import Any

from interlock.agents.mcp.results import Json
from interlock.agents.values.validation import Validator
from interlock.schemas.errors import SchemaError

_WHAT = "its input schema"
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")


def usable_schema(schema: Any) -> Json:
    """The server's own schema if that is valid, and else what it meant. Raises `SchemaError`."""
    schema = {} if schema is None else schema
    if not isinstance(schema, dict) or schema.get("type") not in ("object", None):
        raise SchemaError(f"{_WHAT} does not describe an object")
    original: Json = schema | {"type": "object"}
    with suppress(SchemaError):
        Validator(original, what=_WHAT)
        return original
    current: Json = _in_current_draft(original)
    Validator(current, what=_WHAT)
    return current


def _in_current_draft(given: Any) -> Any:
    """Servers use older drafts' forms without saying so, and write null for a keyword that they leave out."""
    if isinstance(given, list):
        return [_in_current_draft(each) for each in given]
    if not isinstance(given, dict):
        return given
    schema = {key: value for key, value in given.items() if key != "$schema" and (value is not None or key == "const")}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    if schema.get("properties") == []:  # PHP's empty object
        schema["properties"] = {}
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    if isinstance(properties := schema.get("properties"), dict) and isinstance(schema.get("required", []), list):
        for name, inner in properties.items():
            if isinstance(inner, dict) and inner.get("required") is True and name not in schema.get("required", []):
                schema["required"] = [*schema.get("required", []), name]
    for key, value in schema.items():
        if key in _NESTED:
            schema[key] = _in_current_draft(value)
        elif key in _BY_NAME and isinstance(value, dict):
            schema[key] = {name: _in_current_draft(inner) for name, inner in value.items()}
    return schema
