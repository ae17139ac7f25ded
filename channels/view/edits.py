"""Editing a call's arguments or a reviewed text. What the person did not touch comes back exactly as it was."""

import difflib
import re
from collections.abc import Iterator
from itertools import chain, count
from typing import Any, NamedTuple

from interlock.agents.values.secrets import Schema
from interlock.channels.view.fields import Field, FieldError, Form
from interlock.channels.view.offers import offers
from interlock.channels.view.shapes import Shape
from interlock.channels.view.text import escaped, one_line, pretty
from interlock.channels.view.typed_values import typed_number, typed_secret, without_enter
from interlock.schemas.codec import canonical
from interlock.schemas.decisions import Answer, Approve
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction
from interlock.schemas.text import visible

_SPELLING = re.compile(r"«\d*\\[uU][0-9a-f]+»")


class Line(NamedTuple):
    change: str
    text: str


def edit_fields(action: PendingAction, *, whole: bool = False, schema: Schema | None = None) -> list[Field]:
    """A field for a reviewed text, or for each argument or, if `whole`, one for them all. `schema` is the tool's."""
    if action.question is not None:
        return [_field("content", "Your version", action.question.details["content"])._replace(required=True)]
    if whole:
        return [_field("arguments", "Arguments", action.arguments, "a JSON object")]
    shapes = Shape(schema).parts
    return [
        _argument(f"argument-{n}", one_line(name), value, shapes.get(name, Shape({})))
        for n, (name, value) in enumerate(action.arguments.items())
    ]


def _argument(name: str, label: str, value: Any, shape: Shape) -> Field:
    if shape.secret:
        return Field(name, label, "a secret; leave it empty to keep it", secret=True)
    if isinstance(value, str):
        return _field(name, label, value, shape.words if shape.flat else "text")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _field(name, label, value, shape.words if shape.flat else "a number")
    return _field(name, label, value, "true or false" if isinstance(value, bool) else "JSON")


def _field(name: str, label: str, value: Any, hint: str = "") -> Field:
    if isinstance(value, str) and (spellings := _spellings(value)):
        hint = "; ".join(filter(None, (hint, f"{min(spellings.values())} stands for a hidden character")))
    return Field(name, label, hint, shown(value, value))


def originals(action: PendingAction, *, whole: bool = False) -> list[Any]:
    """What each of the fields starts from."""
    if action.question is not None:
        return [action.question.details["content"]]
    return [action.arguments] if whole else list(action.arguments.values())


def read_edit(
    action: PendingAction, form: Form, *, whole: bool = False, schema: Schema | None = None
) -> Approve | Answer:
    """A plain approval if nothing was changed. Raises `ValueError`, or `FieldError` if one field is at fault."""
    if "edit" not in offers(action):
        raise ValueError("this request cannot be edited")
    fields, before = edit_fields(action, whole=whole, schema=schema), originals(action, whole=whole)
    values = [read_field(field, original, form) for field, original in zip(fields, before, strict=True)]
    if action.question is not None:
        return Approve() if values == before else Answer(values[0])
    arguments = values[0] if whole else dict(zip(action.arguments, values, strict=True))
    if not isinstance(arguments, dict):
        raise FieldError(fields[0], "this takes a JSON object")
    return Approve(None if canonical(arguments) == canonical(action.arguments) else arguments)


def switched(action: PendingAction, form: Form, *, whole: bool, schema: Schema | None = None) -> dict[str, str]:
    """The same edit as JSON if `whole`, and else as fields. Raises `ValueError` if they could not hold it."""
    edit = read_edit(action, form, whole=not whole, schema=schema)
    if not isinstance(edit, Approve):
        raise ValueError("a text has only one field")
    arguments = action.arguments if edit.arguments is None else edit.arguments
    if whole:
        return {"arguments": shown(arguments, action.arguments)}
    if odd := arguments.keys() ^ action.arguments.keys():
        raise ValueError(f"{one_line(min(odd))} is added or removed, which only JSON can show")
    moved = {}
    for field, (name, original) in zip(edit_fields(action, schema=schema), action.arguments.items(), strict=True):
        value = arguments[name]
        text = moved[field.name] = ("" if value == original else str(value)) if field.secret else shown(value, original)
        # Browsers change these two characters in a field.
        if "\r" in text or "\0" in text or canonical(read_field(field, original, moved)) != canonical(value):
            raise FieldError(field, "only JSON can hold its new value")
    return moved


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


def _spellings(original: str) -> dict[str, str]:
    """What stands for each of its hidden characters in a field. The brackets set that apart from a typed backslash."""
    taken = set(re.findall(r"«(\d*)\\", original))
    tag = next(tag for tag in chain([""], map(str, count(2))) if tag not in taken)
    hidden = (char for char in set(original.replace(_line_end(original), "\n")) if visible(char) != char)
    return {char: f"«{tag}{visible(char)}»" for char in hidden}


def shown(value: Any, original: Any) -> str:
    """A value as the text of the field for `original`. Only the original's hidden characters are spelled out."""
    if isinstance(original, str):
        return str(value).replace(_line_end(original), "\n").translate(str.maketrans(_spellings(original)))
    theirs = set(pretty(original))
    return "".join(escaped(char) if char in theirs else char for char in pretty(value))


def read_field(field: Field, original: Any, form: Form) -> Any:
    if field.name not in form:
        raise FieldError(field, "the field is missing")
    typed = form[field.name].replace("\r\n", "\n")
    if typed == field.text or (field.secret and not typed.strip()):
        return original
    if field.secret:
        return typed_secret(typed)
    if not isinstance(original, str):
        return _json(field, typed)
    if field.required and not typed.strip():
        raise FieldError(field, "this needs a text")
    typed = typed if "\n" in original else without_enter(typed)
    hidden = {spelling: char for char, spelling in _spellings(original).items()}
    return _SPELLING.sub(lambda found: hidden.get(found[0], found[0]), typed).replace("\n", _line_end(original))


def _json(field: Field, typed: str) -> Any:
    try:
        number = typed_number(typed)
    except ValueError as error:
        raise FieldError(field, error) from None
    try:
        return read_exactly(typed) if number is None else number
    except ValueError as error:
        wanted = 'this takes JSON, such as 3, true, null, ["a"] or "text" in quotes'
        raise FieldError(field, f"{wanted} ({error})") from None
