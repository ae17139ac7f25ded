"""The fields in which a person answers a request, and the answer that they hold."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from interlock.channels.view.text import literal
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import Option, PendingAction, Question

T = TypeVar("T")
Form = Mapping[str, str]

_HINTS = {"string": "", "integer": "a whole number", "number": "a number", "array": "a JSON list"}
_BOOLEANS = dict.fromkeys(("y", "yes", "true"), True) | dict.fromkeys(("n", "no", "false"), False)
_WANTED = {"integer": "a whole number", "number": "a number", "boolean": "yes or no", "null": "null"}


class Choice(NamedTuple):
    value: Any
    label: str
    description: str = ""
    recommended: bool = False

    @property
    def remarks(self) -> str:
        return "; ".join(filter(None, (self.description, "recommended" if self.recommended else "")))


class Field(NamedTuple):
    """Fields and choices are named by position, so that no model's text has to survive a round trip."""

    name: str
    label: str
    hint: str = ""
    text: str = ""
    required: bool = False
    secret: bool = False
    choices: tuple[Choice, ...] = ()
    takes: Question | None = None  # what typed text must answer; None for any text
    part: str | None = None  # its property, when the answer is an object


class FieldError(ValueError):
    def __init__(self, field: Field, problem: object) -> None:
        super().__init__(f"{field.label}: {problem}")
        self.name = field.name
        self.problem = str(problem)


def answer_fields(action: PendingAction, *, most: int = sys.maxsize) -> list[Field]:
    """`most` is how many things the channel can list. Longer lists of choices or of fields are typed instead."""
    question = action.question
    if question is None:
        hint = "the agent reads it, and the call is not run again"
        return [Field("answer", "What the call returned", hint, required=True)]
    details = question.details if isinstance(question.details, dict) else {}
    if question.form == "secret":
        hint = "encrypted, and never shown again"
        return [Field("answer", details["kind"], hint, required=True, secret=True, takes=question)]
    schema = _resolved(question.schema, question)
    if question.options:
        choices = (
            Choice(o.id, o.label, o.description, o.id == details.get("recommendation")) for o in question.options
        )
        fields = [Field("answer", "Your choice", required=True, choices=tuple(choices), takes=question)]
    elif 0 < len(schema.get("properties", ())) < most:
        fields = [
            _field(f"answer-{n}", name, inner, question, name in schema.get("required", ()))._replace(part=name)
            for n, (name, inner) in enumerate(schema["properties"].items())
        ]
    else:
        fields = [_field("answer", "Your answer", schema, question, required=True)]
    return [field if len(field.choices) <= most else field._replace(choices=()) for field in fields]


def choices_of(action: PendingAction) -> tuple[Choice, ...]:
    """The choices of a question that picking one answers whole."""
    field = answer_fields(action)[0]
    return field.choices if field.part is None else ()


def read_answer(fields: list[Field], form: Form) -> Any:
    """Raises `FieldError` with what is wanted. The worker checks the value against the whole schema."""
    if fields[0].part is None:
        return _read(fields[0], form)
    return {field.part: _read(field, form) for field in fields if field.required or form.get(field.name, "").strip()}


def _read(field: Field, form: Form) -> Any:
    text = form.get(field.name, "")
    if field.choices:
        offered = {str(position): choice.value for position, choice in enumerate(field.choices)}
        if text not in offered:
            raise FieldError(field, "pick one of the options")
        return offered[text]
    try:
        return text if field.takes is None else typed_answer(field.takes, text)
    except ValueError as error:
        raise FieldError(field, error) from None


def _field(name: str, label: str, unresolved: object, question: Question, required: bool) -> Field:
    schema = _resolved(unresolved, question)
    choices = tuple(Choice(each, each if isinstance(each, str) else literal(each)) for each in schema.get("enum", ()))
    if schema.get("type") == "boolean":
        choices = (Choice(True, "Yes"), Choice(False, "No"))
    wanted = _HINTS.get(str(schema.get("type")), f"JSON that fits {literal(schema)}" if schema else "text or JSON")
    hints = (schema.get("description"), "" if choices else wanted, "" if required else "optional")
    takes = Question(form="input", schema=schema | {"$defs": (question.schema or {}).get("$defs", {})})
    return Field(name, label, "; ".join(filter(None, hints)), required=required, choices=choices, takes=takes)


def _resolved(schema: object, question: Question) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}
    target = (question.schema or {}).get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2])
    return target | schema if isinstance(target, dict) else schema


def numbered(options: tuple[Option, ...]) -> bool:
    """Options go by number too, unless a number could also be taken for an id or a label."""
    return not any(name.strip().isdecimal() for option in options for name in (option.id, option.label))


def typed_answer(question: Question, text: str) -> Any:
    """Raises `ValueError` with what is wanted. The worker checks the value against the whole schema."""
    if question.options:
        return _option(question.options, text)
    if question.form == "secret":
        return text.strip()
    schema: dict[str, Any] = {"type": "boolean"} if question.form == "authorize" else question.schema or {}
    branches = _branches(schema, schema.get("$defs", {}))
    word = text.strip()
    choices = [choice for branch in branches for choice in branch.get("enum", ()) if isinstance(choice, str)]
    alike = [choice for choice in choices if choice.casefold() == word.casefold()]
    if alike:
        return alike[0] if len(alike) == 1 else word
    types = {name for branch in branches for name in _listed(branch.get("type", ()))}
    if "string" in types and types <= {"string", "null"}:
        return text
    if "boolean" in types and word.lower() in _BOOLEANS:
        return _BOOLEANS[word.lower()]
    if meant_as_json(word):
        return read_exactly(word)
    if not types.isdisjoint(("integer", "number")):
        with suppress(ValueError):
            return int(word)  # such as +5 and 007, which are not JSON
    if not types or "string" in types:
        return text
    wanted = " or ".join(_WANTED.get(name, f"a JSON {name}") for name in sorted(types))
    raise ValueError(f"this question takes {wanted}")


def meant_as_json(text: str) -> bool:
    """Also true of JSON that `read_exactly` refuses, which must not pass for plain text instead."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return not isinstance(error, json.JSONDecodeError)
    return True


def _branches(schema: Any, definitions: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    name = schema.get("$ref", "").rpartition("/")[2]
    inner = [definitions.get(name), *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    unvisited = {other: value for other, value in definitions.items() if other != name}
    return [schema, *(branch for each in inner for branch in _branches(each, unvisited))]


def _listed(types: str | list[str]) -> list[str]:
    return [types] if isinstance(types, str) else types


def _option(options: tuple[Option, ...], text: str) -> str:
    word = text.strip()
    if any(option.id == word for option in options):
        return word
    if word.isdecimal() and numbered(options) and 1 <= int(word) <= len(options):
        return options[int(word) - 1].id
    matches = [o.id for o in options if word.casefold() in (o.id.strip().casefold(), o.label.strip().casefold())]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"that fits several options; give one of the ids {', '.join(matches)}")
    raise ValueError(f"choose one of {', '.join(option.id for option in options)}")


def single_fields(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Raises `ValueError` for a repeated field, of which a dict would keep only one value."""
    fields: dict[str, T] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"the field {name!r:.80} is given twice, which is ambiguous")
        fields[name] = value
    return fields
