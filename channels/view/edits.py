"""Editing a call's arguments or a reviewed text. What the person did not touch comes back exactly as it was."""

import difflib
from collections.abc import Iterator
from typing import Any, NamedTuple

from interlock.channels.view.fields import Field, FieldError, Form
from interlock.channels.view.offers import offers
from interlock.channels.view.text import escaped, one_line, pretty
from interlock.schemas.codec import canonical
from interlock.schemas.decisions import Answer, Approve
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction
from interlock.schemas.text import visible


class Line(NamedTuple):
    change: str
    text: str


def edit_fields(action: PendingAction, *, whole: bool = False) -> list[Field]:
    """A field for a reviewed text, or for each argument or, if `whole`, one for them all."""
    if action.question is not None:
        return [Field("content", "Your version", text=_shown(action.question.details["content"]), required=True)]
    if whole:
        return [Field("arguments", "Arguments", "a JSON object", _shown(action.arguments))]
    return [
        Field(f"argument-{n}", one_line(name), "text" if isinstance(value, str) else "JSON", _shown(value))
        for n, (name, value) in enumerate(action.arguments.items())
    ]


def read_edit(action: PendingAction, form: Form, *, whole: bool = False) -> Approve | Answer:
    """A plain approval if nothing was changed. Raises `ValueError`, or `FieldError` if one field is at fault."""
    if "edit" not in offers(action):
        raise ValueError("this request cannot be edited")
    fields = edit_fields(action, whole=whole)
    if action.question is not None:
        before = action.question.details["content"]
        content = _read(fields[0], before, form)
        return Approve() if content == before else Answer(content)
    if whole:
        arguments = _read(fields[0], action.arguments, form)
        if not isinstance(arguments, dict):
            raise FieldError(fields[0], "this takes a JSON object")
    else:
        named = zip(fields, action.arguments.items(), strict=True)
        arguments = {name: _read(field, value, form) for field, (name, value) in named}
    return Approve(None if canonical(arguments) == canonical(action.arguments) else arguments)


def diff(action: PendingAction, edit: Approve | Answer) -> Iterator[Line]:
    if isinstance(edit, Approve):
        old, new = _lines(action.arguments), _lines(edit.arguments or {})
    else:
        assert action.question is not None
        old, new = action.question.details["content"].split("\n"), edit.value.split("\n")
    for change, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old, new).get_opcodes():
        yield from (Line("same" if change == "equal" else "removed", text) for text in old[old_from:old_to])
        if change != "equal":
            yield from (Line("added", text) for text in new[new_from:new_to])


def _lines(arguments: dict[str, Any]) -> list[str]:
    lines = []
    for name, value in arguments.items():
        text = f'"{value}"' if isinstance(value, str) else pretty(value)
        # Indented, so that a line of a value cannot pose as another argument.
        lines += f"{one_line(name)} = {text}".replace("\n", "\n    ").split("\n")
    return lines


def _line_end(text: str) -> str:
    return "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"


def _shown(value: object) -> str:
    return visible(value.replace(_line_end(value), "\n")) if isinstance(value, str) else escaped(pretty(value))


def _read(field: Field, original: Any, form: Form) -> Any:
    if field.name not in form:
        raise FieldError(field, "the field is missing")
    typed = form[field.name].replace("\r\n", "\n")
    if typed == field.text:
        return original
    if not isinstance(original, str):
        try:
            return read_exactly(typed)
        except ValueError as error:
            wanted = 'this takes JSON, such as 3, true, null, ["a"] or "text" in quotes'
            raise FieldError(field, f"{wanted} ({error})") from None
    # Hidden characters were spelled out for the field. Those that are still there become themselves again.
    for char in set(original):
        if (spelled := visible(char)) not in original:
            typed = typed.replace(spelled, char)
    return typed.replace("\n", _line_end(original))
