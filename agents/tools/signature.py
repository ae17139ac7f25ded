"""A tool's parameters, read from its function or from a JSON Schema."""

import copy
import inspect
import math
import re
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import docstring_parser
import msgspec

from interlock.agents.tools.context import Context
from interlock.agents.tools.parameters import has_own_factory, struct_of
from interlock.agents.values.secrets import Path, Secret, replaced
from interlock.agents.values.typed import from_json, let_decimals_be_numbers, schema_of, to_json
from interlock.agents.values.validation import Validator
from interlock.agents.values.walking import record_types, typed_parts
from interlock.schemas.codec import encode
from interlock.schemas.errors import SchemaError

_NO_NUMBER = re.compile(rb"NaN|Infinity")


class Bound(NamedTuple):
    """A call's final arguments, twice: as JSON for people and digests, and as the values that the function gets."""

    arguments: dict[str, Any]
    values: dict[str, Any]
    defaults: dict[Path, Any]  # the parts of `arguments` that were not given


class Signature:
    def __init__(self, name: str, fn: Callable[..., Any], schema: dict[str, Any] | None) -> None:
        what = f"tool {name!r}: parameters"
        try:
            hints = typing.get_type_hints(_annotated(fn), localns={"Context": Context}, include_extras=True)
        except NameError as error:
            raise SchemaError(
                f"{what} name a type that cannot be found ({error}); define it at module level"
            ) from error
        parameters = dict(inspect.signature(fn).parameters)
        self.context_parameter = next((p for p in parameters if hints.get(p) in (Context, Context | None)), None)
        parameters.pop(self.context_parameter or "", None)
        docstring = docstring_parser.parse(inspect.getdoc(_annotated(fn)) or "")
        self.description = (docstring.description or "").strip()
        self._struct: type[msgspec.Struct] | None = None
        self._defaults: dict[str, Any] = {}
        self.aliases: dict[str, str] = {}
        self._choices: dict[str, Any] = {}
        self.made_afresh: set[str] = set()  # the parameters whose default comes from a factory

        if schema is None:
            self._struct = struct_of(name, parameters, hints)
            fields = msgspec.structs.fields(self._struct)
            self.aliases = {field.name: field.encode_name for field in fields}
            self._choices = {field.name: field.type for field in fields if getattr(field.type, "is_choice", False)}
            self.made_afresh = {field.encode_name for field in fields if has_own_factory(field)}
            schema = schema_of(self._struct, what=what)
            let_decimals_be_numbers(schema)
            for inner in schema["properties"].values():
                if isinstance(inner.get("default"), float) and not math.isfinite(inner["default"]):
                    del inner["default"]  # the model would read it as null
            for documented in docstring.params:
                if (key := self.aliases.get(documented.arg_name)) and documented.description:
                    schema["properties"][key].setdefault("description", documented.description)
        else:
            Validator(schema, what=what)
            schema = {"type": "object", **copy.deepcopy(schema)}
            if schema["type"] != "object":
                raise SchemaError(f"{what} must describe an object, not {schema['type']!r}")
            self._defaults = _defaults(schema, parameters)
            for secret in (p for p in parameters if hints.get(p) in (Secret, Secret | None)):
                schema.setdefault("properties", {}).setdefault(secret, {})["writeOnly"] = True
        self.schema = schema
        self._validator = Validator(schema, what=what, typed=self._struct is not None)

    def fits(self, arguments: object) -> bool:
        return self._validator.problem(arguments) is None

    def bind(self, arguments: object, earlier_defaults: Mapping[Path, Any] | None = None) -> Bound:
        """Checks, fills in defaults and converts. Raises `ValueError` with what the model should be told.

        A default that now comes out otherwise, as a random one does, keeps its earlier value.
        """
        if not isinstance(arguments, dict):
            raise ValueError("the arguments are not a JSON object")
        if problem := self._validator.problem(arguments):
            raise ValueError(problem)
        bound = self._converted(arguments, arguments)
        # Only those, so that Pydantic still knows which fields were left unset.
        moved = {path: was for path, was in (earlier_defaults or {}).items() if bound.defaults.get(path, was) != was}
        return self._converted(replaced(arguments, moved), arguments) if moved else bound

    def _converted(self, arguments: dict[str, Any], given: dict[str, Any]) -> Bound:
        if self._struct is None:
            with_defaults = arguments | {k: v for k, v in self._defaults.items() if k not in arguments}
            values = {name: _shown(name, value) for name, value in with_defaults.items()}
        else:
            values = msgspec.structs.asdict(from_json(to_json(arguments), self._struct))
        final = {self.aliases.get(name, name): _shown(name, value) for name, value in values.items()}
        for name, kind in self._choices.items():
            if _reads_as_another(final[self.aliases[name]], kind, values[name]):
                raise ValueError(f"{name} would be shown just like another member of its union, so it is ambiguous")
        return Bound(final, values, dict(_not_given(given, final, ())))


def _shown(name: str, value: Any) -> Any:
    if type(value) in (str, int, bool):
        return value
    try:
        shown = to_json(value, as_arguments=True)
        parts = typed_parts(value, name) if _NO_NUMBER.search(encode(shown)) else ()
        if any(isinstance(part, Decimal) and not part.is_finite() for _, part in parts):
            raise ValueError("it holds NaN or an infinity")
        return shown
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be shown exactly: {error}; pass a value that can") from None


def _reads_as_another(shown: Any, kind: Any, value: Any) -> bool:
    """JSON names no class. An approver, an edit and a kept default all rely on its fields to tell which is meant."""
    with suppress(ValueError):
        return record_types(from_json(shown, kind)) != record_types(value)
    return False


def _not_given(given: Any, final: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(given, dict) and isinstance(final, dict):
        for key, item in final.items():
            yield from _not_given(given[key], item, (*path, key)) if key in given else [((*path, key), item)]
    elif isinstance(given, list) and isinstance(final, list) and len(given) == len(final):
        for index, pair in enumerate(zip(given, final, strict=True)):
            yield from _not_given(*pair, (*path, index))
    elif isinstance(given, float) and isinstance(final, str) and float(f"{given:.{sys.float_info.dig}g}") != given:
        raise ValueError(f"{'.'.join(map(str, path))} has more digits than a JSON number keeps; pass it as a string")


def _annotated(fn: Callable[..., Any]) -> Any:
    while isinstance(fn, partial):
        fn = fn.func
    return fn if inspect.isroutine(fn) else type(fn).__call__


def _defaults(schema: dict[str, Any], parameters: dict[str, inspect.Parameter]) -> dict[str, Any]:
    """The function's defaults count too: an approver must see all that it will run with."""
    properties = {name: inner for name, inner in schema.get("properties", {}).items() if isinstance(inner, dict)}
    in_code = {p.name: p.default for p in parameters.values() if p.default is not p.empty and p.name in properties}
    return in_code | {name: inner["default"] for name, inner in properties.items() if "default" in inner}
