"""Who reads an annotation: msgspec, or Pydantic for one that has its rules or is beyond msgspec."""

import dataclasses
import threading
from collections.abc import Generator, Iterable, Iterator
from importlib.util import find_spec
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints
from weakref import WeakSet

import msgspec
from cachetools import LRUCache, cached

from interlock.agents.values.pydantic_types import Delegated, InSchema, Schemas, is_field, is_pydantic
from interlock.agents.values.secrets import Secret

_META_RULES = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length", "tz", "extra_json_schema")


def understood(kind: Any) -> Any:
    """The type as msgspec can take it, with every rule kept. Raises `TypeError` or `NameError` if it cannot be."""
    if isinstance(kind, type) and kind in _plain_classes:
        return kind
    if (result := _understood(kind)[1]) is kind and isinstance(kind, type):
        _plain_classes.add(kind)
        with _caching:
            _cache.pop(id(kind), None)
    return result


_plain_classes: WeakSet[type] = WeakSet()  # held weakly, since each tool that is made at run time brings one
_cache, _caching = LRUCache[int, Any](4096), threading.Lock()


# By identity, since `A | B` equals `B | A`. The entry holds the type, so that its id is not used again.
@cached(_cache, key=id, lock=_caching)
def _understood(given: Any) -> tuple[Any, Any]:
    kind = _with_descriptions(given)
    parts = list(_parts(kind, set()))
    _refuse_unmarked_secrets(parts, set())
    if not any(map(_is_pydantic_rule, parts)):
        try:
            msgspec.json.schema(kind, schema_hook=schema_hook(Schemas()))
            return given, kind
        except TypeError:
            if not find_spec("pydantic") or any(map(_is_msgspec_rule, parts)):
                raise
    if not find_spec("pydantic"):
        raise TypeError("its bounds need Pydantic; install that, or use msgspec.Meta")
    for part in parts:
        _refuse_what_would_be_lost(part, parts)
    delegated = Delegated("Delegated", (), {"kind": kind, "is_choice": any(len(_records(each)) > 1 for each in parts)})
    Schemas()(delegated)
    return given, delegated


def schema_hook(models: Schemas) -> Any:
    return lambda kind: {"type": "string", "format": "path"} if is_path(kind) else models(kind)


def is_path(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, PurePath)


def _with_descriptions(kind: Any) -> Any:
    """Neither library reads the text in `Annotated[str, "a description"]`."""
    origin, given = get_origin(kind), get_args(kind)
    inner = () if origin is Literal else tuple(map(_with_descriptions, given))
    if origin is Annotated and (text := next((each for each in given[::-1] if isinstance(each, str)), None)):
        inner += (msgspec.Meta(description=text), InSchema(description=text))
    if not inner or inner == given:
        return kind
    return (Union if origin is UnionType else origin)[inner]


def _parts(kind: Any, seen: set[type]) -> Iterator[Any]:
    """All that an annotation is made of. A Pydantic model answers for its own fields."""
    yield kind
    inner = [get_origin(kind), *get_args(kind), getattr(kind, "__supertype__", None)]
    if (isinstance(kind, type) or hasattr(kind, "__value__")) and kind not in seen and not is_pydantic(kind):
        seen.add(kind)
        if not isinstance(kind, type):
            inner.append(kind.__value__)  # of a `type` statement
        elif dataclasses.is_dataclass(kind) or issubclass(kind, msgspec.Struct | dict | tuple):
            inner += get_type_hints(kind, include_extras=True).values()
            inner += [
                each.default for each in getattr(kind, "__dataclass_fields__", {}).values() if is_field(each.default)
            ]
    for each in inner:
        if each is not None:
            yield from _parts(each, seen)


def _is_pydantic_rule(part: Any) -> bool:
    if isinstance(part, type) and is_pydantic(part):  # a class with no instances, such as `EmailStr`, is only a rule
        return part.__bases__ == (object,) and "__init__" not in vars(part) and not isinstance(part, Delegated)
    if isinstance(part, type):
        return hasattr(part, "__pydantic_validator__")  # one of its dataclasses
    return is_pydantic(type(part)) or type(part).__module__.partition(".")[0] in ("pydantic", "annotated_types")


def _is_msgspec_rule(part: Any) -> bool:
    if isinstance(part, msgspec.Meta):
        return part is not get_args(Secret)[1] and any(getattr(part, rule) is not None for rule in _META_RULES)
    return isinstance(part, type) and issubclass(part, msgspec.Struct)


def _records(part: Any) -> list[type]:
    """The members of a union that JSON spells as objects with fields."""
    members = get_args(part) if get_origin(part) in (Union, UnionType) else ()
    bare = (get_args(each)[0] if get_origin(each) is Annotated else each for each in members)
    return [each for each in bare if dataclasses.is_dataclass(each) or hasattr(each, "model_fields")]


def _refuse_unmarked_secrets(parts: Iterable[Any], seen: set[type]) -> None:
    """Inside models too, where such a value would be stored in clear and shown as asterisks."""
    for part in (part for part in parts if isinstance(part, type) and is_pydantic(part) and part not in seen):
        import pydantic

        if issubclass(part, pydantic.Secret):
            raise TypeError("the schema of Pydantic's Secret does not say that it is one; use SecretStr")
        seen.add(part)
        for field in getattr(part, "model_fields", {}).values():
            _refuse_unmarked_secrets(_parts(field.annotation, set()), seen)


def _refuse_what_would_be_lost(part: Any, parts: list[Any]) -> None:
    """A rule that Pydantic would pass over, or a value that would not be shown as it is read."""
    import pydantic

    if _is_msgspec_rule(part):
        raise TypeError(f"{part!r} is msgspec's, and cannot be in one type with Pydantic's rules; use one or the other")
    config = getattr(part, "__pydantic_config__", {})
    renamed = config.get("alias_generator") or (is_field(part) and part.validation_alias)
    if renamed or config.get("extra") == "allow" or isinstance(part, dataclasses.InitVar):
        raise TypeError("an alias, an extra field or an InitVar would not be shown as it is read; use a BaseModel")
    if part is Iterable or part is Generator:
        raise TypeError("an iterable can be read only once; use a list")
    if part is bytes and pydantic.EncodedBytes not in map(type, parts):
        raise TypeError("Pydantic reads bytes as text, but they are shown in Base64; use Base64Bytes")
    shapes = [_shape(record) for record in _records(part)]
    if any(shapes.count(shape) > 1 for shape in shapes):
        raise TypeError(f"members of {part} have the same fields; give each a Literal field that names it")


def _shape(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        return get_type_hints(record, include_extras=True)
    return {field.alias or name: (field.annotation, field.metadata) for name, field in record.model_fields.items()}
