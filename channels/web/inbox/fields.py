"""The fields in which a person answers a request, and the answer that they hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from interlock.channels.terminal import literal
from interlock.channels.view.typed_answers import typed_answer
from interlock.schemas.requests import PendingAction, Question

Form = Mapping[str, str]

_HINTS = {"string": "", "integer": "a whole number", "number": "a number", "array": "a JSON list"}


class Choice(NamedTuple):
    value: Any
    label: str
    description: str = ""
    recommended: bool = False


class Field(NamedTuple):
    """Fields and choices are named by position in the page, so that no model's text has to survive a round trip."""

    name: str
    label: str
    hint: str = ""
    text: str = ""
    required: bool = False
    secret: bool = False
    choices: tuple[Choice, ...] = ()


def answer_fields(action: PendingAction) -> list[Field]:
    question = action.question
    if question is None:
        return [Field("answer", "It did happen, with this result", "the agent reads it", required=True)]
    details = question.details if isinstance(question.details, dict) else {}
    if question.form == "secret":
        return [Field("answer", details["kind"], "encrypted, and never shown again", secret=True)]
    if question.form == "select":
        choices = (
            Choice(o.id, o.label, o.description, o.id == details.get("recommendation")) for o in question.options
        )
        return [Field("answer", "Choose one", required=True, choices=tuple(choices))]
    if parts := _properties(question):
        required = _resolved(question.schema, question).get("required", ())
        return [_field(f"answer-{n}", name, schema, name in required) for n, (name, schema) in enumerate(parts.items())]
    return [_field("answer", "Your answer", _resolved(question.schema, question), required=True)]


def read_answer(action: PendingAction, form: Form) -> Any:
    """Raises `ValueError` with what is wanted. The worker checks the value against the whole schema."""
    question, fields = action.question, answer_fields(action)
    if question is None:
        return form.get("answer", "")
    if question.form == "secret":
        return form.get("answer", "").strip()
    if parts := _properties(question):
        return {
            name: _read(field, schema, question, form)
            for (name, schema), field in zip(parts.items(), fields, strict=True)
            if field.required or form.get(field.name, "").strip()
        }
    return _read(fields[0], question.schema or {}, question, form)


def _read(field: Field, schema: dict[str, Any], question: Question, form: Form) -> Any:
    text = form.get(field.name, "")
    if field.choices:
        offered = {str(position): choice.value for position, choice in enumerate(field.choices)}
        if text not in offered:
            raise ValueError(f"{field.label}: pick one of the options")
        return offered[text]
    definitions = (question.schema or {}).get("$defs", {})
    try:
        return typed_answer(Question(form="input", schema=schema | {"$defs": definitions}), text)
    except ValueError as error:
        raise ValueError(f"{field.label}: {error}") from None


def _field(name: str, label: str, schema: dict[str, Any], required: bool) -> Field:
    choices = tuple(Choice(each, each if isinstance(each, str) else literal(each)) for each in schema.get("enum", ()))
    if schema.get("type") == "boolean":
        choices = (Choice(True, "Yes"), Choice(False, "No"))
    wanted = _HINTS.get(str(schema.get("type")), f"JSON that fits {literal(schema)}" if schema else "text or JSON")
    hints = (schema.get("description"), "" if choices else wanted, "" if required else "optional")
    return Field(name, label, "; ".join(filter(None, hints)), required=required, choices=choices)


def _properties(question: Question) -> dict[str, dict[str, Any]]:
    properties = _resolved(question.schema, question).get("properties", {})
    return {name: _resolved(schema, question) for name, schema in properties.items()}


def _resolved(schema: object, question: Question) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}
    target = (question.schema or {}).get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2])
    return target | schema if isinstance(target, dict) else schema
