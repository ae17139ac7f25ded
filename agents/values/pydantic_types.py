"""Pydantic types inside msgspec's hooks. Pydantic is imported only once a value or a type of its own turns up."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from interlock.schemas.codec import encode
from interlock.schemas.exact import read_exactly, refuse_non_finite
from interlock.schemas.returnable import Returnable

_PROBLEMS_SHOWN = 5


class InSchema:
    """Adds keywords to the schema of what it annotates. Pydantic does not read `msgspec.Meta`."""

    def __init__(self, **keywords: Any) -> None:
        self._keywords = keywords

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(core_schema), **self._keywords}


class Delegated(type):
    """A class that stands for `kind`, so that msgspec leaves all of that to its hooks."""

    kind: Any
    is_choice: bool  # whether it holds a union of records

    def __instancecheck__(cls, _value: Any) -> bool:  # msgspec checks what a hook returns
        return True


def is_pydantic(kind: Any) -> bool:
    if isinstance(kind, type) and issubclass(kind, Returnable):  # a msgspec struct, which only speaks to Pydantic too
        return False
    return isinstance(kind, Delegated) or hasattr(kind, "__get_pydantic_core_schema__")


def is_field(value: Any) -> bool:
    return "pydantic.fields" in sys.modules and isinstance(value, sys.modules["pydantic.fields"].FieldInfo)


@lru_cache(maxsize=1024)
def _adapter(kind: Any) -> Any:
    if not is_pydantic(kind):
        raise TypeError(f"{kind!r} is not a supported type")
    from pydantic import PydanticSchemaGenerationError, TypeAdapter
    from pydantic_core import SchemaError

    try:
        return TypeAdapter(kind.kind if isinstance(kind, Delegated) else kind)
    except PydanticSchemaGenerationError as error:  # its advice is for models
        raise TypeError(f"{getattr(kind, 'kind', kind)!r} is not a supported type") from error
    except SchemaError as error:
        raise TypeError(str(error)) from error


class Schemas:
    """A `schema_hook`. It gathers the models' `$defs`, which belong at the top of the whole schema."""

    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self._numbers: dict[Any, int] = {}

    def __call__(self, kind: Any) -> dict[str, Any]:
        # Numbered, since two models may each hold another type of the same name.
        number = self._numbers.setdefault(kind, len(self._numbers) + 1)
        try:
            schema: dict[str, Any] = _adapter(kind).json_schema(ref_template=f"#/$defs/{{model}}.{number}")
        except RuntimeError as error:
            raise TypeError(str(error).splitlines()[0]) from error
        self.definitions |= {f"{name}.{number}": inner for name, inner in schema.pop("$defs", {}).items()}
        return schema


def validated(kind: Any, value: Any) -> Any:
    """A `dec_hook`. Pydantic's own message would quote the value."""
    adapter = _adapter(kind)
    from pydantic import ValidationError

    try:
        return adapter.validate_json(encode(value))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:_PROBLEMS_SHOWN])
        raise ValueError("; ".join(problem.removeprefix(": ") for problem in problems)) from None


def dumped(value: Any) -> Any:
    """An `enc_hook`: the value as its author wants it shown, so a `SecretStr` stays hidden."""
    kind: Any = type(value)
    if not is_pydantic(kind):
        raise TypeError(f"{kind.__name__} cannot be written as JSON")
    refuse_non_finite(as_python(value))  # Pydantic too writes those as null
    return read_exactly(_adapter(kind).dump_json(value))


def as_python(value: Any) -> Any:
    """A model's fields as its author wants them shown, still as Python values. Anything else stays as it is."""
    kind: Any = type(value)
    return _adapter(kind).dump_python(value) if is_pydantic(kind) else value


def laid_open(value: Any) -> Any:
    """An `enc_hook`: all that the value holds, under the names in its schema.

    A serializer or `exclude` must not hide from an approver, or from the digest, what the tool will get.
    """
    if "pydantic" not in sys.modules:
        return dumped(value)
    from pydantic import BaseModel, RootModel, SecretBytes, SecretStr
    from pydantic_core import to_jsonable_python

    if isinstance(value, SecretStr | SecretBytes):
        return to_jsonable_python(value.get_secret_value())
    if isinstance(value, Iterator):
        raise TypeError("showing an iterable would use it up")
    if isinstance(value, RootModel):
        return value.root
    if not isinstance(value, BaseModel):
        return to_jsonable_python(value)
    model = type(value)
    fields = {_name_in_schema(model, name): getattr(value, name) for name in model.model_fields}
    return (value.model_extra or {}) | fields


def _name_in_schema(model: Any, name: str) -> str:
    alias = model.model_fields[name].validation_alias if model.model_config.get("validate_by_alias", True) else None
    for choice in getattr(alias, "choices", [alias]):
        match getattr(choice, "path", [choice]):
            case [str(key)]:
                return key
    return name
