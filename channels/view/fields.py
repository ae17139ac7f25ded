"""The fields in which a person answers a request, and the answer that they hold."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any, Literal, NamedTuple, TypeVar

from interlock.channels.view.shapes import Shape, label_of
from interlock.channels.view.typed_values import typed_secret, typed_value, without_enter
from interlock.schemas.requests import Option, PendingAction, Question

T = TypeVar("T")
Form = Mapping[str, str]

_MOST_FIELDS = 500
_MOST_LEVELS = 5


class Choice(NamedTuple):
    value: Any
    label: str
    description: str = ""
    recommended: bool = False

    @property
    def remarks(self) -> str:
        return "; ".join(filter(None, (self.description, "recommended" if self.recommended else "")))


class Step(NamedTuple):
    """Into a part of the answer. `if_blank` is what becomes of that part when none of its fields is filled in."""

    key: str | int
    if_blank: Literal["read", "left out", "null"] = "read"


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
    path: tuple[Step, ...] = ()  # its place, when the answer has parts
    ticks: tuple[Choice, ...] = ()  # of which any number may be picked, each as `<name>-<position>`
    short: bool = False  # its value never has a line break
    may_be_blank: bool = False  # for null, or an empty list

    @property
    def part(self) -> str | int | None:
        return self.path[0].key if self.path else None


class FieldError(ValueError):
    def __init__(self, field: Field, problem: object) -> None:
        super().__init__(f"{field.label}: {problem}")
        self.name = field.name
        self.problem = str(problem)


def answer_fields(action: PendingAction, *, most: int = sys.maxsize, rows: int = 0) -> list[Field]:
    """`most` is how many things the channel can list. Longer lists of choices or of fields are typed instead.

    A channel that can draw lists gives `rows`: a list of records gets that many, and a list of choices gets `ticks`.
    """
    question = action.question
    if question is None:
        hint = "the agent reads it, and the call is not run again"
        return [Field("answer", "What the call returned", hint, required=True)]
    details = question.details if isinstance(question.details, dict) else {}
    if question.form == "secret":
        hint = "encrypted, and never shown again"
        return [Field("answer", details["kind"], hint, required=True, secret=True, takes=question)]
    if question.options:
        choices = (
            Choice(o.id, o.label, o.description, o.id == details.get("recommendation")) for o in question.options
        )
        fields = [Field("answer", "Your choice", required=True, choices=tuple(choices), takes=question)]
    else:
        shape = Shape(question.form_schema or question.schema)
        whole, room = Field("answer", "Your answer", required=True), min(most, _MOST_FIELDS)
        fields = list(islice(_fields(whole, shape, most, rows), room))
        if len(fields) == room:
            fields = [_field(whole, shape, most, rows)]
    return [field if len(field.choices) <= most else field._replace(choices=()) for field in fields]


def choices_of(action: PendingAction) -> tuple[Choice, ...]:
    """The choices of a question that picking one answers whole."""
    field = answer_fields(action)[0]
    return field.choices if field.part is None else ()


def _fields(field: Field, shape: Shape, most: int, rows: int, within: tuple[Any, ...] = ()) -> Iterator[Field]:
    """`within` are the records that this one is a part of. One that holds itself is typed as JSON from there."""
    parts, needed = shape.parts, shape.get("required", range(shape.get("minItems", 0)))
    if rows and shape.item and shape.item.parts:
        count = min(max(rows, len(needed)), shape.get("maxItems", _MOST_FIELDS), _MOST_FIELDS)
        parts = dict.fromkeys(range(count), shape.item)
    record = shape.get("properties")
    if not parts or shape.secret or len(field.path) >= _MOST_LEVELS or (record and record in within):
        yield _field(field, shape, most, rows)
        return
    for place, (key, part) in enumerate(parts.items()):
        step = Step(key, "left out" if key not in needed else "null" if part.nullable else "read")
        name = _title(key, part)
        inner = Field(
            f"{field.name}-{place}",
            f"{field.label} / {name}" if field.path else name,
            required=field.required and step.if_blank == "read",
            path=(*field.path, step),
        )
        yield from _fields(inner, part, most, rows, (*within, record))


def _title(key: str | int, shape: Shape) -> str:
    """Pydantic gives every property a title, which mostly repeats its name."""
    if isinstance(key, int):
        return str(key + 1)
    title = str(shape.schema.get("title", key))
    return key if title.lower() == key.lower().replace("_", " ").strip() else title


def _field(field: Field, shape: Shape, most: int, rows: int) -> Field:
    secret, default = shape.holds_secret, shape.get("default")
    values = shape.values
    if values and shape.nullable and None not in values and (default is not None or not field.path):
        values = [*values, None]
    choices = _choices(values) if len(values) <= most and not secret else ()
    ticks = _choices(shape.item.values) if rows and shape.item and not secret else ()
    may_be_blank = not choices and (shape.nullable or (shape.item is not None and not shape.get("minItems")))
    required = field.required and not may_be_blank
    optional = may_be_blank or (field.path and field.path[-1].if_blank != "read")
    hints = (
        shape.get("description"),
        shape.bounds if choices or ticks else shape.words if shape.words != "text" else "",
        "encrypted, and never shown again" if secret else "",
        "optional" if optional else "" if required else "needed unless you leave this whole part empty",
        f"default: {label_of(default)}" if optional and default not in (None, [], {}) and not secret else "",
    )
    definitions = {name: shape.root[name] for name in ("$defs", "definitions") if name in shape.root}
    return field._replace(
        hint="; ".join(filter(None, hints)),
        required=required,
        secret=secret,
        choices=choices,
        ticks=ticks,
        takes=Question(form="input", schema=shape.schema | definitions),
        short=shape.flat and not secret and ("string" not in shape.types or bool(shape.get("format"))),
        may_be_blank=may_be_blank,
    )


def _choices(values: list[Any]) -> tuple[Choice, ...]:
    return tuple(Choice(value, label_of(value)) for value in values)


def read_answer(fields: list[Field], form: Form, level: int = 0) -> Any:
    """Raises `FieldError` with what is wanted. The worker checks the value against the whole schema."""
    if len(fields[0].path) == level:
        return _read(fields[0], form)
    found = {}
    for step, grouped in groupby(fields, lambda field: field.path[level]):
        group = list(grouped)
        if step.if_blank == "read" or any(_filled(field, form) for field in group):
            found[step.key] = read_answer(group, form, level + 1)
        elif step.if_blank == "null":
            found[step.key] = None
    return list(found.values()) if isinstance(fields[0].path[level].key, int) else found


def _ticked(field: Field, form: Form) -> list[Any]:
    return [choice.value for position, choice in enumerate(field.ticks) if form.get(f"{field.name}-{position}")]


def _filled(field: Field, form: Form) -> bool:
    return bool(form.get(field.name, "").strip() or _ticked(field, form))


def _read(field: Field, form: Form) -> Any:
    text = without_enter(form.get(field.name, ""))
    if field.choices:
        offered = {str(position): choice.value for position, choice in enumerate(field.choices)}
        if text not in offered:
            raise FieldError(field, "pick one of the options")
        return offered[text]
    if not _filled(field, form):
        if field.takes is None or not field.may_be_blank:
            raise FieldError(field, "this needs an answer")
        return None if Shape(field.takes.schema).nullable else []
    try:
        return _ticked(field, form) or (text if field.takes is None else typed_answer(field.takes, text))
    except ValueError as error:
        raise FieldError(field, error) from None


def numbered(options: tuple[Option, ...]) -> bool:
    """Options go by number too, unless a number could also be taken for an id or a label."""
    return not any(name.strip().isdecimal() for option in options for name in (option.id, option.label))


def typed_answer(question: Question, text: str) -> Any:
    """Raises `ValueError` with what is wanted. The worker checks the value against the whole schema."""
    if question.options:
        return _option(question.options, text)
    if question.form == "secret":
        return typed_secret(text)
    return typed_value(
        Shape({"type": "boolean"} if question.form == "authorize" else question.form_schema or question.schema), text
    )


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
