"""Results that a web framework's handler can return as they are. Pydantic is imported only when it asks."""

from functools import cache
from typing import Any

import msgspec
from msgspec import Struct, structs


def in_full(value: object) -> Any:
    """The value with every field, where the stored form omits those that are defaults."""
    if isinstance(value, Struct):
        return {name: in_full(field) for name, field in structs.asdict(value).items()}
    if isinstance(value, list | tuple):
        return [in_full(item) for item in value]
    return value


class Returnable(Struct, frozen=True):
    """FastAPI and Pydantic give it the JSON that Interlock's own API does."""

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """What FastAPI reads where a handler has no return type."""
        return dict(in_full(self))

    @property
    def __pydantic_serializer__(self) -> Any:
        """What Pydantic reads where the type is `Any` or a plain `dict`."""
        return _serializer(type(self))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        return _core_schema(cls)

    @classmethod
    def __get_pydantic_json_schema__(cls, _: object, handler: Any) -> Any:
        (own,), parts = msgspec.json.schema_components([cls], ref_template="{name}")
        return _inlined(own, parts)


def _core_schema(cls: type[Returnable]) -> Any:
    from pydantic_core import core_schema

    def declared_fields(value: Returnable) -> dict[str, Any]:
        return {name: in_full(getattr(value, name)) for name in cls.__struct_fields__}

    def read(value: object) -> Returnable:
        return value if isinstance(value, cls) else msgspec.convert(value, cls)

    as_fields = core_schema.plain_serializer_function_ser_schema(declared_fields)
    return core_schema.no_info_plain_validator_function(read, ref=f"interlock.{cls.__name__}", serialization=as_fields)


@cache
def _serializer(cls: type[Returnable]) -> Any:
    from pydantic_core import SchemaSerializer

    return SchemaSerializer(_core_schema(cls))


def _inlined(schema: Any, parts: dict[str, Any]) -> Any:
    """Pydantic refuses a reference that it did not make."""
    if isinstance(schema, list):
        return [_inlined(each, parts) for each in schema]
    if not isinstance(schema, dict):
        return schema
    whole = parts[schema["$ref"]] if "$ref" in schema else schema
    return {name: _inlined(each, parts) for name, each in whole.items()}
