"""A tool's schemas, as servers really write them."""

from contextlib import suppress
from typing import Any

from interlock.agents.mcp.results import Json
from interlock.agents.values.drafts import in_current_draft
from interlock.agents.values.validation import Validator
from interlock.schemas.errors import SchemaError

_WHAT = "its input schema"


def usable_schema(schema: Any) -> Json:
    """The server's own schema if that is valid, and else what it meant. Raises `SchemaError`."""
    schema = {} if schema is None else schema
    if not isinstance(schema, dict) or schema.get("type") not in ("object", None):
        raise SchemaError(f"{_WHAT} does not describe an object")
    original: Json = schema | {"type": "object"}
    with suppress(SchemaError):
        Validator(original, what=_WHAT)
        return original
    current: Json = in_current_draft(original)
    Validator(current, what=_WHAT)
    return current


def usable_output_schema(schema: Any) -> Json:
    """Only one that every revision can list and every client can compile. Raises `SchemaError`."""
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise SchemaError("its output schema does not describe an object")
    return usable_schema(schema)
