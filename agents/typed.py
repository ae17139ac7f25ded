"""Python types as JSON Schemas, and JSON as values of those types."""

from typing import Any

import msgspec

from interlock.agents import pydantic_types
from interlock.schemas.errors import SchemaError
from interlock.schemas.limits import MAX_NESTING


def schema_of(kind: Any, *, what: str) -> dict[str, Any]:
    """The schema with its top level inline, since providers want `type: object` there."""
    models = pydantic_types.Schemas()
    try:
        schema = msgspec.json.schema(kind, schema_hook=models)
        pydantic_types.refuse_unread_rules(kind, set())
    except (TypeError, NameError) as error:
        raise SchemaError(f"{what} has no JSON Schema: {error}") from error
    if models.definitions:
        schema["$defs"] = schema.get("$defs", {}) | models.definitions
    if "$ref" not in schema:
        return schema
    ref, definitions = schema["$ref"], schema["$defs"]
    name = ref.rpartition("/")[2]
    top = {key: value for key, value in definitions[name].items() if key != "title"}
    if f'"{ref}"' not in msgspec.json.encode(definitions).decode():
        del definitions[name]
    return top | ({"$defs": definitions} if definitions else {})


def from_json(value: Any, kind: Any) -> Any:
    """Raises `ValueError` if the value does not fit."""
    try:
        return msgspec.convert(value, kind, dec_hook=pydantic_types.validated)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


_encode = msgspec.json.Encoder(enc_hook=pydantic_types.dumped).encode
# Sets have no order of their own, and a digest needs the same one in every process.
_encode_arguments = msgspec.json.Encoder(enc_hook=pydantic_types.laid_open, order="deterministic").encode


def to_json(value: Any, *, as_arguments: bool = False) -> Any:
    """Raises `TypeError` or `ValueError` for what JSON cannot hold. `as_arguments` keeps secrets whole."""
    try:
        return msgspec.json.decode((_encode_arguments if as_arguments else _encode)(value))
    except RecursionError:
        raise ValueError(f"the value is nested more than {MAX_NESTING} levels deep") from None
