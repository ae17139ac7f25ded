"""The forms that a card's buttons open, and the decisions that they come back as."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from interlock.channels.slack.blocks import (
    INPUT_LENGTH,
    LABEL_LENGTH,
    Block,
    context,
    json_text,
    markup,
    plain,
    section,
    sections,
)
from interlock.channels.slack.cards import Press, Verb, choices, elsewhere, fits_an_input, parts
from interlock.channels.slack.routing import Place
from interlock.channels.view.typed_answers import refusal, typed_answer
from interlock.schemas.codec import dumps, encode
from interlock.schemas.decisions import Answer, Approve, Decision
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction, RequestState

_FIELD = "value"
_MOST_OPTIONS = 100
_MOST_BLOCKS = 90
_MOST_BYTES = 200_000


class Opened(Struct, frozen=True):
    """What a modal carries, since its submission names no message."""

    press: Press
    place: Place


class FieldError(ValueError):
    def __init__(self, block_id: str, message: str) -> None:
        super().__init__(message)
        self.block_id = block_id


def modal(opened: Opened, state: RequestState) -> Block:
    action, verb = state.action, opened.press.verb
    if verb is Verb.SHOW:
        title, submit, blocks = "The whole request", "", _everything(state)
    elif verb is Verb.REJECT:
        word = "Decline" if action.question is not None and action.question.plain else "Reject"
        title, submit, blocks = word, word, [_text_input(_FIELD, "Reason", hint="The agent reads this.")]
    elif verb is Verb.EDIT:
        title, submit, blocks = "Edit the call", "Save and approve", _argument_inputs(action)
    else:
        title, submit, blocks = "Answer", "Send", [_answer_input(action)]
    if submit:
        blocks.insert(0, section(plain(action.prompt)))
    view = {"type": "modal", "title": plain(title), "close": plain("Close"), "blocks": blocks}
    view["private_metadata"] = dumps(opened)
    return view | {"submit": plain(submit)} if any(block["type"] == "input" for block in blocks) else view


def read(verb: Verb, action: PendingAction, typed: Mapping[str, str]) -> Decision:
    """`typed` is what each input holds, by block id. Raises `FieldError`."""
    text, question = typed.get(_FIELD, ""), action.question
    if verb is Verb.REJECT:
        return refusal(question, text)
    if verb is Verb.EDIT:
        return Approve(arguments=_edited(action.arguments, typed))
    if question is None:
        return Answer(text)
    if question.form == "review":
        return Approve() if _unchanged(text, question.details["content"]) else Answer(text)
    try:
        offered = choices(question)
        return Answer(offered[int(text)][1] if 0 < len(offered) <= _MOST_OPTIONS else typed_answer(question, text))
    except ValueError as error:
        raise FieldError(_FIELD, str(error)) from None


def _everything(state: RequestState) -> list[Block]:
    blocks = [block for part in parts(state) for block in (context(plain(part.title)), *sections(part.text))]
    kept = _fitting(blocks)
    if len(kept) < len(blocks):
        kept.append(section(markup(f"*This is more than Slack can show.* Read it {elsewhere(state.action)}.")))
    return kept


def _fitting(blocks: list[Block]) -> list[Block]:
    size = 0
    return [block for block in blocks[:_MOST_BLOCKS] if (size := size + len(encode(block))) <= _MOST_BYTES]


def _answer_input(action: PendingAction) -> Block:
    question = action.question
    if question is None:
        return _text_input(_FIELD, "What the call returned", optional=False, hint="It will not be run again.")
    if question.form == "review":
        return _text_input(_FIELD, "Your version", question.details["content"], optional=False)
    offered = choices(question)
    if 0 < len(offered) <= _MOST_OPTIONS:
        options = [{"text": plain(label, LABEL_LENGTH), "value": str(n)} for n, (label, _) in enumerate(offered)]
        element = {"type": "static_select", "action_id": _FIELD, "options": options}
        return {"type": "input", "block_id": _FIELD, "label": plain("Your choice"), "element": element}
    hint = None if offered or question.schema in (None, {"type": "string"}) else f"Fits {json_text(question.schema)}"
    return _text_input(_FIELD, "Your answer", optional=False, hint=hint)


def _argument_inputs(action: PendingAction) -> list[Block]:
    inputs = [
        _text_input(f"argument-{n}", name, _editable(value), hint=None if _is_bare(value) else "As JSON.")
        for n, (name, value) in enumerate(action.arguments.items())
        if len(_editable(value)) <= INPUT_LENGTH
    ]
    blocks = _fitting(inputs)
    if len(blocks) < len(action.arguments):
        blocks.append(context(markup(f"Arguments too long for Slack stay as they are. Edit them {elsewhere(action)}.")))
    return blocks


def _edited(arguments: dict[str, Any], typed: Mapping[str, str]) -> dict[str, Any]:
    edited = dict(arguments)
    for n, (name, value) in enumerate(arguments.items()):
        text = typed.get(block_id := f"argument-{n}")
        if text is None or _unchanged(text, _editable(value)):
            continue
        try:
            edited[name] = text if _is_bare(value) else read_exactly(text)
        except ValueError as error:
            wanted = 'This takes JSON, such as 3, true, null, ["a"] or "text" in quotes'
            raise FieldError(block_id, f"{wanted} ({error}).") from None
    return edited


def _is_bare(value: Any) -> bool:
    return isinstance(value, str) and fits_an_input(value)


def _editable(value: Any) -> str:
    return str(value) if _is_bare(value) else json_text(value)


def _unchanged(typed: str, shown: str) -> bool:
    """A client may trim a field that nobody touched."""
    return typed in (shown, shown.strip())


def _text_input(block_id: str, label: str, value: str = "", *, optional: bool = True, hint: str | None = None) -> Block:
    multiline = block_id == _FIELD or "\n" in value or len(value) > 60
    element = {"type": "plain_text_input", "action_id": _FIELD, "multiline": multiline}
    return {
        "type": "input",
        "block_id": block_id,
        "label": plain(label, 200),
        "optional": optional,
        "element": element | ({"initial_value": value} if value else {}),
    } | ({"hint": plain(hint, 1000)} if hint else {})
