"""Editing a call's arguments or a reviewed text. What the person did not touch comes back exactly as it was."""

import difflib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from interlock.channels.terminal import one_line
from interlock.channels.web.inbox.fields import Field, Form
from interlock.schemas.codec import canonical
from interlock.schemas.decisions import Answer, Approve
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction
from interlock.schemas.text import visible


class Line(NamedTuple):
    change: str
    text: str


def editable(action: PendingAction) -> bool:
    return action.allow_edit if action.question is None else action.question.editable


def edit_fields(action: PendingAction, *, whole: bool) -> list[Field]:
    """A field for each argument or, if `whole`, one for them all."""
    if action.question is not None:
        return [Field("content", "Text", text=_as_text(action.question.details["content"]))]
    if whole:
        return [Field("arguments", "Arguments", "a JSON object", _as_json(action.arguments))]
    return [
        Field(f"argument-{n}", one_line(name), "text", _as_text(value))
        if isinstance(value, str)
        else Field(f"argument-{n}", one_line(name), "JSON", _as_json(value))
        for n, (name, value) in enumerate(action.arguments.items())
    ]


def read_edit(action: PendingAction, form: Form) -> Approve | Answer:
    """Raises `ValueError` if a field cannot be read, or if nothing was changed."""
    if not editable(action):
        raise ValueError("this request cannot be edited")
    if action.question is not None:
        before = action.question.details["content"]
        return Answer(_changed(before, _read("Text", before, form.get("content"))))
    if form.get("whole"):
        arguments = _read("Arguments", action.arguments, form.get("arguments"))
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
    else:
        named = enumerate(action.arguments.items())
        arguments = {name: _read(name, value, form.get(f"argument-{n}")) for n, (name, value) in named}
    return Approve(_changed(action.arguments, arguments))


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


def pretty(value: object) -> str:
    """JSON, on one line if that is short."""
    compact = json.dumps(value, ensure_ascii=False)
    return compact if len(compact) <= 60 else json.dumps(value, ensure_ascii=False, indent=2)


def _lines(arguments: dict[str, Any]) -> list[str]:
    lines = []
    for name, value in arguments.items():
        text = f'"{value}"' if isinstance(value, str) else pretty(value)
        # Indented, so that a line of a value cannot pose as another argument.
        lines += f"{one_line(name)} = {text}".replace("\n", "\n    ").split("\n")
    return lines


def _changed(before: Any, after: Any) -> Any:
    if canonical(before) == canonical(after):
        raise ValueError("nothing was changed; to approve it as it is, cancel the edit")
    return after


def _as_json(value: object) -> str:
    return "".join(char if visible(char) == char else json.dumps(char)[1:-1] for char in pretty(value))


def _line_end(text: str) -> str:
    return "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"


def _as_text(text: str) -> str:
    return visible(text.replace(_line_end(text), "\n"))


def _read(label: str, original: Any, typed: str | None) -> Any:
    if typed is None:
        raise ValueError(f"{label}: the field is missing")
    if not isinstance(original, str):
        try:
            return read_exactly(typed)
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None
    if typed == _as_text(original):
        return original
    # Hidden characters were spelled out for the field. Those that are still there become themselves again.
    for char in set(original):
        if (spelled := visible(char)) not in original:
            typed = typed.replace(spelled, char)
    return typed.replace("\n", _line_end(original))
