"""The forms that a card's buttons open, and the decisions that they come back as."""

from collections.abc import Sequence

from msgspec import Struct, structs

from interlock.agents.channel import Deployment
from interlock.channels.slack import grant_form
from interlock.channels.slack.blocks import INPUT_LENGTH, Block, context, markup, plain, section
from interlock.channels.slack.cards import card, cut_facts, elsewhere, parts, prompt_of
from interlock.channels.slack.inputs import MOST_OPTIONS, input_for
from interlock.channels.slack.presses import Press, Verb
from interlock.channels.slack.routing import Place
from interlock.channels.view.edits import edit_fields, read_edit
from interlock.channels.view.fields import Field, FieldError, Form, answer_fields, read_answer
from interlock.channels.view.offers import Act, offers, refusal
from interlock.schemas.codec import dumps, encode
from interlock.schemas.decisions import Answer, Approve, Decision
from interlock.schemas.requests import PendingAction, RequestState

_REASON = Field("reason", "Reason", "the agent reads it")
_NOTE = Field("note", "Note", "say why; it is kept in the audit trail", required=True)
_OVERRIDING = "*This settles the request without its approvers.* It is announced to them, and audited."
_MOST_BLOCKS = 90
_MOST_BYTES = 200_000
_ACTS: dict[Verb, Act] = {
    Verb.APPROVE: "approve",
    Verb.APPROVE_ALL: "approve",
    Verb.ALWAYS: "always",
    Verb.GRANT: "grant",
    Verb.OVERRIDE: "override",
    Verb.REJECT: "reject",
    Verb.REJECT_ALL: "reject",
}


class Opened(Struct, frozen=True):
    """What a modal carries, since its submission names no message."""

    press: Press
    place: Place
    also_in_channel: bool = False

    @property
    def in_sight(self) -> list[Place]:
        """Slack does not say which copy of a card was pressed, so its presser is answered beside each."""
        return [Place(self.place.channel), self.place] if self.also_in_channel else [self.place]


def reader(opened: Opened, state: RequestState, deployment: Deployment) -> Block:
    """All of a request, or the card that it would have had to itself."""
    if opened.press.verb is Verb.SHOW:
        return _view(opened, "The whole request", _everything(state))
    return _view(opened, "One call", card(state, deployment)[1])


def modal(opened: Opened, *states: RequestState) -> Block:
    """A form for one request, or for several that get the same decision."""
    action, press = states[0].action, opened.press
    act, fields = _form(press.verb, [state.action for state in states])
    inputs = [input_for(field) for field in fields if len(field.text) <= INPUT_LENGTH]
    blocks = [prompt_of(action), *(_fitting(inputs) if act == "edit" else inputs)]
    if len(blocks) <= len(fields):
        blocks.append(context(markup(f"Arguments too long for Slack stay as they are. Edit them {elsewhere(action)}.")))
    if press.calls:
        blocks[0] = section(plain(f"This is for the card's calls {', '.join(map(str, press.calls.values()))}."))
    elif act in ("grant", "override"):
        call = [block for part in parts(states[0])[1:] for block in part.blocks()]
        blocks[1:1] = [*call, *(grant_form.blocks(action) if act == "grant" else [section(markup(_OVERRIDING))])]
    label = offers(action)[act]
    submit = {"edit": "Save and approve", "answer": "Send"}.get(act, label)
    return _view(opened, label, blocks) | ({"submit": plain(submit)} if inputs else {})


def read(verb: Verb, actions: Sequence[PendingAction], typed: Form) -> Decision:
    """`typed` is what each input holds, by block id. Raises `FieldError`."""
    action, (act, fields) = actions[0], _form(verb, actions)
    known = {field.name for field in fields}.union(grant_form.NAMES if act == "grant" else ())
    # Such a form was opened before an upgrade. Ignoring its input would approve what the person had changed.
    if unknown := typed.keys() - known:
        raise FieldError(Field(unknown.pop(), ""), "this form is out of date; close it and press the button again")
    if act == "reject":
        return refusal(action, typed.get(_REASON.name, ""))
    if act == "answer":
        return Answer(read_answer(fields, typed))
    if not (note := typed.get(_NOTE.name, "").strip()) and _NOTE in fields:
        raise FieldError(_NOTE, "a note is required")
    if act != "edit":
        grant = grant_form.read(action, typed) if act == "grant" else None
        return Approve(always=act == "always", note=note, override=act == "override", grant=grant)
    # A field that was too long to show stays as it is, and a client may trim one that nobody touched.
    untouched = {each.name: each.text for each in fields if typed.get(each.name) in (None, each.text.strip())}
    edit = read_edit(action, {**typed, **untouched})
    return structs.replace(edit, note=note) if isinstance(edit, Approve) else edit


def _form(verb: Verb, actions: Sequence[PendingAction]) -> tuple[Act, list[Field]]:
    action, act = actions[0], _ACTS.get(verb)
    required = act == "override" or any(each.require_note for each in actions)
    if act is not None:
        return act, [_REASON if act == "reject" else _NOTE._replace(required=required)]
    if "answer" in offers(action):
        return "answer", answer_fields(action, most=MOST_OPTIONS)
    noted = required and action.question is None  # a review's edit is an answer, which carries no note
    return "edit", [*([_NOTE] if noted else []), *edit_fields(action)]


def _view(opened: Opened, title: str, blocks: list[Block]) -> Block:
    frame = {"type": "modal", "title": plain(title), "close": plain("Close")}
    return frame | {"private_metadata": dumps(opened), "blocks": blocks}


def _everything(state: RequestState) -> list[Block]:
    shown = [*parts(state), *cut_facts(state)]
    blocks = [block for part in shown for block in (context(plain(part.title)), *part.in_full())]
    kept = _fitting(blocks)
    if len(kept) < len(blocks):
        kept.append(section(markup(f"*This is more than Slack can show.* Read it {elsewhere(state.action)}.")))
    return kept


def _fitting(blocks: list[Block]) -> list[Block]:
    size = 0
    return [block for block in blocks[:_MOST_BLOCKS] if (size := size + len(encode(block))) <= _MOST_BYTES]
