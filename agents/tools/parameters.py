"""A function's parameters as the fields of one Struct, whether they are declared plainly or with Pydantic's `Field`."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_args, get_origin

import msgspec

from interlock.agents.values.annotations import understood
from interlock.agents.values.pydantic_types import is_field
from interlock.agents.values.typed import from_json, to_json
from interlock.schemas.errors import SchemaError

_LEFT_TO_PYDANTIC = ("discriminator", "title", "examples", "json_schema_extra")


def struct_of(name: str, parameters: dict[str, inspect.Parameter], hints: dict[str, Any]) -> type[msgspec.Struct]:
    fields: list[Any] = []
    for parameter in parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SchemaError(f"tool {name!r}: `{parameter}` cannot be passed by name; name it, or give parameters=")
        kind, default = hints.get(parameter.name, Any), parameter.default
        has_field = any(map(is_field, [default, *(get_args(kind) if get_origin(kind) is Annotated else ())]))
        try:
            field = _from_pydantic(kind, default) if has_field else (understood(kind), msgspec.field(**_kept(default)))
        except (TypeError, ValueError, NameError) as error:
            raise SchemaError(f"tool {name!r}: the parameter `{parameter.name}` cannot be used: {error}") from error
        fields.append((parameter.name, *field))
    try:
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
    except ValueError as error:
        raise SchemaError(f"tool {name!r}: two parameters have the same alias or name") from error


def has_own_factory(field: msgspec.structs.FieldInfo) -> bool:
    factory = field.default_factory
    return factory is not msgspec.NODEFAULT and getattr(factory, "func", None) is not copy.deepcopy


def _kept(default: Any) -> dict[str, Any]:
    if default is inspect.Parameter.empty:
        return {}
    if isinstance(default, str | int | float | None):
        return {"default": default}  # an infinity refuses only the calls that rely on it
    try:
        to_json(default, as_arguments=True)
    except (TypeError, ValueError) as error:
        raise TypeError("its default cannot be shown as JSON") from error
    return {"default_factory": partial(copy.deepcopy, default)}


def _from_pydantic(kind: Any, default: Any) -> tuple[Any, Any]:
    """A `Field` that only describes, renames or gives a default leaves the type to be read as it is without one."""
    from pydantic import Field
    from pydantic.fields import FieldInfo

    given = default is not inspect.Parameter.empty
    field = FieldInfo.from_annotated_attribute(kind, default) if given else FieldInfo.from_annotation(kind)
    if field.default_factory_takes_validated_data or not isinstance(field.validation_alias, str | None):
        raise TypeError("a default made of other fields, or a choice of aliases, works only in a BaseModel")
    rest = {name: value for name in _LEFT_TO_PYDANTIC if (value := getattr(field, name)) is not None}
    rules = [*field.metadata, *([Field(**rest)] if rest else [])]
    kind = understood(Annotated[field.annotation, *rules] if rules else field.annotation)

    options: dict[str, Any] = {}
    if field.validate_default and not field.is_required():
        options = {"default_factory": partial(_checked, partial(field.get_default, call_default_factory=True), kind)}
    elif not field.is_required():
        options = {"default_factory": field.default_factory} if field.default_factory else _kept(field.default)
    described = Annotated[kind, msgspec.Meta(description=field.description)] if field.description else kind
    return described, msgspec.field(name=field.validation_alias, **options)


def _checked(default: Callable[[], Any], kind: Any) -> Any:
    return from_json(to_json(default(), as_arguments=True), kind)
