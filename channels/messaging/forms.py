"""The fields that go with a button, and the decision that they come back as."""

from collections.abc import Sequence

from msgspec import structs

from interlock.channels.messaging import grant_form
from interlock.channels.messaging.presses import Verb
from interlock.channels.view.edits import edit_fields, read_edit
from interlock.channels.view.fields import Field, FieldError, Form, answer_fields, read_answer
from interlock.channels.view.offers import Act, offers, refusal
from interlock.schemas.decisions import Answer, Approve, Decision
from interlock.schemas.requests import PendingAction

_REASON = Field("reason", "Reason", "the agent reads it")
_NOTE = Field("note", "Note", "say why; it is kept in the audit trail", required=True)
_ACTS: dict[Verb, Act] = {
    Verb.APPROVE: "approve",
    Verb.APPROVE_ALL: "approve",
    Verb.ALWAYS: "always",
    Verb.GRANT: "grant",
    Verb.OVERRIDE: "override",
    Verb.REJECT: "reject",
    Verb.REJECT_ALL: "reject",
}


def read(verb: Verb, actions: Sequence[PendingAction], typed: Form) -> Decision:
    """`typed` is what each input holds, by its field's name. Raises `FieldError`."""
    action, (act, fields) = actions[0], form_for(verb, actions)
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


def form_for(verb: Verb, actions: Sequence[PendingAction]) -> tuple[Act, list[Field]]:
    action, act = actions[0], _ACTS.get(verb)
    required = act == "override" or any(each.require_note for each in actions)
    if act is not None:
        return act, [_REASON if act == "reject" else _NOTE._replace(required=required)]
    if "answer" in offers(action):
        return "answer", answer_fields(action, most=grant_form.MOST_OPTIONS)
    noted = required and action.question is None  # a review's edit is an answer, which carries no note
    return "edit", [*([_NOTE] if noted else []), *edit_fields(action)]
