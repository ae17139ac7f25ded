"""Python types as JSON Schemas, and JSON as values of those types."""

from pathlib import PurePath
from typing import Any

import msgspec

from interlock.agents.values import pydantic_types
from interlock.agents.values.annotations import is_path, schema_hook, understood
from interlock.agents.values.walking import Position, with_typed_parts
from interlock.schemas.codec import canonical
from interlock.schemas.errors import SchemaError
from interlock.schemas.exact import exactly


def schema_of(kind: Any, *, what: str) -> dict[str, Any]:
    """The schema with its top level inline, since providers want `type: object` there."""
    models = pydantic_types.Schemas()
    try:
        schema = msgspec.json.schema(understood(kind), schema_hook=schema_hook(models))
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
        return msgspec.convert(value, understood(kind), dec_hook=_converted, str_keys=True)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def to_json(value: Any, *, as_arguments: bool = False) -> Any:
    """Raises `TypeError` or `ValueError` for what JSON cannot hold exactly. `as_arguments` keeps secrets whole."""
    if not as_arguments:
        return exactly(value, enc_hook=_dumped)
    # Sets have no order of their own, and a digest needs the same one in every process.
    try:
        return exactly(value, enc_hook=_laid_open, order="deterministic")
    except TypeError:  # msgspec orders neither enums nor records, nor any key but text
        return exactly(with_typed_parts(value, _sets_sorted), enc_hook=_laid_open)


def _sets_sorted(_position: Position, part: Any, rebuilt: Any) -> Any:
    if not isinstance(part, set | frozenset):
        return rebuilt
    return tuple(sorted(rebuilt, key=lambda item: canonical(exactly(item, enc_hook=_laid_open))))


def _converted(kind: Any, value: Any) -> Any:
    return kind(value) if is_path(kind) else pydantic_types.validated(kind, value)


def _dumped(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else pydantic_types.dumped(value)


def _laid_open(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else pydantic_types.laid_open(value)


def let_decimals_be_numbers(schema: Any) -> None:
    """Models write 19.99 as often as "19.99"."""
    if isinstance(schema, dict) and (schema.get("type"), schema.get("format")) == ("string", "decimal"):
        schema["anyOf"] = [{"type": "number"}, {"type": schema.pop("type"), "format": schema.pop("format")}]
    elif isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            let_decimals_be_numbers(inner)
