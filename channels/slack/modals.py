"""The forms that a card's buttons open, and the decisions that they come back as."""

from msgspec import Struct

from interlock.channels.slack.blocks import INPUT_LENGTH, LABEL_LENGTH, Block, context, markup, plain, section, sections
from interlock.channels.slack.cards import Press, Verb, elsewhere, parts
from interlock.channels.slack.routing import Place
from interlock.channels.view.edits import edit_fields, read_edit
from interlock.channels.view.fields import Field, FieldError, Form, answer_fields, read_answer
from interlock.channels.view.offers import Act, offers, refusal
from interlock.schemas.codec import dumps, encode
from interlock.schemas.decisions import Answer, Decision
from interlock.schemas.requests import PendingAction, RequestState

_REASON = Field("reason", "Reason", "the agent reads it")
_MOST_OPTIONS = 100
_MOST_BLOCKS = 90
_MOST_BYTES = 200_000


class Opened(Struct, frozen=True):
    """What a modal carries, since its submission names no message."""

    press: Press
    place: Place


def modal(opened: Opened, state: RequestState) -> Block:
    action, verb = state.action, opened.press.verb
    view = {"type": "modal", "close": plain("Close"), "private_metadata": dumps(opened)}
    if verb is Verb.SHOW:
        return view | {"title": plain("The whole request"), "blocks": _everything(state)}
    act, fields = _form(verb, action)
    inputs = [_input(field) for field in fields if len(field.text) <= INPUT_LENGTH]
    blocks = [section(plain(action.prompt)), *(_fitting(inputs) if act == "edit" else inputs)]
    if len(blocks) <= len(fields):
        blocks.append(context(markup(f"Arguments too long for Slack stay as they are. Edit them {elsewhere(action)}.")))
    label = offers(action)[act]
    submit = {"edit": "Save and approve", "answer": "Send"}.get(act, label)
    return view | {"title": plain(label), "blocks": blocks} | ({"submit": plain(submit)} if inputs else {})


def read(verb: Verb, action: PendingAction, typed: Form) -> Decision:
    """`typed` is what each input holds, by block id. Raises `FieldError`."""
    act, fields = _form(verb, action)
    # Such a form was opened before an upgrade. Ignoring its input would approve what the person had changed.
    if unknown := typed.keys() - {field.name for field in fields}:
        raise FieldError(Field(unknown.pop(), ""), "this form is out of date; close it and press the button again")
    if act == "reject":
        return refusal(action, typed.get(_REASON.name, ""))
    if act == "answer":
        return Answer(read_answer(fields, typed))
    # A field that was too long to show stays as it is, and a client may trim one that nobody touched.
    untouched = {each.name: each.text for each in fields if typed.get(each.name) in (None, each.text.strip())}
    return read_edit(action, {**typed, **untouched})


def _form(verb: Verb, action: PendingAction) -> tuple[Act, list[Field]]:
    if verb is Verb.REJECT:
        return "reject", [_REASON]
    if "answer" in offers(action):
        return "answer", answer_fields(action, most=_MOST_OPTIONS)
    return "edit", edit_fields(action)


def _everything(state: RequestState) -> list[Block]:
    blocks = [block for part in parts(state) for block in (context(plain(part.title)), *sections(part.text))]
    kept = _fitting(blocks)
    if len(kept) < len(blocks):
        kept.append(section(markup(f"*This is more than Slack can show.* Read it {elsewhere(state.action)}.")))
    return kept


def _fitting(blocks: list[Block]) -> list[Block]:
    size = 0
    return [block for block in blocks[:_MOST_BLOCKS] if (size := size + len(encode(block))) <= _MOST_BYTES]


def _input(field: Field) -> Block:
    element: Block = {"action_id": "value"}
    if field.choices:
        options = [{"text": plain(each.label, LABEL_LENGTH), "value": str(n)} for n, each in enumerate(field.choices)]
        element |= {"type": "static_select", "options": options}
    else:
        multiline = not field.name.startswith("argument") or "\n" in field.text or len(field.text) > 60
        element |= {"type": "plain_text_input", "multiline": multiline}
        element |= {"initial_value": field.text} if field.text else {}
    block = {"type": "input", "block_id": field.name, "label": plain(field.label, 200), "optional": not field.required}
    return block | {"element": element} | ({"hint": plain(field.hint, 1000)} if field.hint else {})
