"""A tool's parameters, read from its function or from a JSON Schema."""

import copy
import inspect
import typing
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import docstring_parser
import msgspec

from interlock.agents.context import Context
from interlock.agents.secrets import Secret
from interlock.agents.typed import from_json, schema_of, to_json
from interlock.agents.validation import Validator
from interlock.schemas.errors import SchemaError


class Bound(NamedTuple):
    """A call's final arguments, twice: as JSON for people and digests, and as the values that the function gets."""

    arguments: dict[str, Any]
    values: dict[str, Any]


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

        if schema is None:
            self._struct = _struct_of(name, parameters, hints)
            schema = schema_of(self._struct, what=what)
            for documented in docstring.params:
                if documented.arg_name in schema["properties"] and documented.description:
                    schema["properties"][documented.arg_name].setdefault("description", documented.description)
        else:
            Validator(schema, what=what)
            schema = {"type": "object", **copy.deepcopy(schema)}
            if schema["type"] != "object":
                raise SchemaError(f"{what} must describe an object, not {schema['type']!r}")
            self._defaults = _defaults(schema, parameters)
            for secret in (p for p in parameters if hints.get(p) in (Secret, Secret | None)):
                schema.setdefault("properties", {}).setdefault(secret, {})["writeOnly"] = True
        self.schema = schema
        self._validator = Validator(schema, what=what)

    def fits(self, arguments: object) -> bool:
        return self._validator.problem(arguments) is None

    def bind(self, arguments: object) -> Bound:
        """Checks, fills in defaults and converts. Raises `ValueError` with what the model should be told."""
        if not isinstance(arguments, dict):
            raise ValueError("the arguments are not a JSON object")
        if problem := self._validator.problem(arguments):
            raise ValueError(problem)
        if self._struct is None:
            values = to_json(arguments | {k: v for k, v in self._defaults.items() if k not in arguments})
        else:
            values = msgspec.structs.asdict(from_json(to_json(arguments), self._struct))
        final = to_json(values, as_arguments=True)
        return Bound({name: final[name] for name in values}, values)


def _annotated(fn: Callable[..., Any]) -> Any:
    while isinstance(fn, partial):
        fn = fn.func
    return fn if inspect.isroutine(fn) else type(fn).__call__


def _struct_of(name: str, parameters: dict[str, inspect.Parameter], hints: dict[str, Any]) -> type[msgspec.Struct]:
    fields: list[Any] = []
    for parameter in parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SchemaError(f"tool {name!r}: `{parameter}` cannot be passed by name; name it, or give parameters=")
        field: tuple[Any, ...] = (parameter.name, hints.get(parameter.name, Any))
        if parameter.default is not parameter.empty:
            field += (_default_of(name, parameter),)
        fields.append(field)
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _default_of(name: str, parameter: inspect.Parameter) -> Any:
    try:
        to_json(parameter.default)
    except (TypeError, ValueError) as error:
        raise SchemaError(f"tool {name!r}: the default of `{parameter.name}` cannot be shown as JSON") from error
    if isinstance(parameter.default, str | int | float | None):
        return parameter.default
    return msgspec.field(default_factory=partial(copy.deepcopy, parameter.default))


def _defaults(schema: dict[str, Any], parameters: dict[str, inspect.Parameter]) -> dict[str, Any]:
    """The function's defaults count too: an approver must see all that it will run with."""
    properties = {name: inner for name, inner in schema.get("properties", {}).items() if isinstance(inner, dict)}
    in_code = {p.name: p.default for p in parameters.values() if p.default is not p.empty and p.name in properties}
    return in_code | {name: inner["default"] for name, inner in properties.items() if "default" in inner}
