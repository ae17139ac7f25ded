"""A request's buttons. One that needs input unfolds a form, which only the person who pressed it sees."""

from collections.abc import Iterator
from typing import Any, Literal

from microsoft_teams.cards import AdaptiveCard, Choice, ChoiceSetInput, ExecuteAction, ShowCardAction, TextInput

from interlock.channels.messaging import grant_form
from interlock.channels.messaging.forms import form_for
from interlock.channels.messaging.presses import Press, Verb
from interlock.channels.teams.elements import label, remark, shortened, words
from interlock.channels.view.fields import Field, Form, choices_of
from interlock.channels.view.offers import offers, suggested
from interlock.schemas.codec import dumps
from interlock.schemas.requests import PendingAction

PRESS = "press"  # its key in an action's data, to which Teams adds the inputs
Button = ExecuteAction | ShowCardAction
Style = Literal["positive", "destructive"] | None

_MOST_OPTION_BUTTONS = 5
_LABEL_LENGTH = 75
_SENDS = {Verb.EDIT: "Save and approve", Verb.ANSWER: "Send"}
_OVERRIDING = "This settles the request without its approvers. It is announced to them, and audited."


def buttons(action: PendingAction, allowed: set[Verb]) -> Iterator[Button]:
    choices = choices_of(action)
    for act, title in offers(action).items():
        if (verb := Verb(act)) not in allowed:
            continue
        style: Style = "positive" if act == suggested(action) else None
        if verb in (Verb.REJECT, Verb.OVERRIDE):
            style = "destructive"
        if verb is Verb.ANSWER and 0 < len(choices) <= _MOST_OPTION_BUTTONS:
            yield from (execute(Press.on(action, Verb.CHOOSE, n), each.label) for n, each in enumerate(choices))
        elif verb in (Verb.APPROVE, Verb.ALWAYS) and not action.require_note:
            yield execute(Press.on(action, verb), title, style)
        elif verb is not Verb.EDIT or action.arguments or action.question:
            if verb is Verb.GRANT and action.proposed_grant:
                title = "Approve with the proposed grant"
            send = execute(Press.on(action, verb), _SENDS.get(verb, title), style)
            form = AdaptiveCard(version="1.5", body=list(_form(verb, action)), actions=[send])
            yield ShowCardAction(title=title, style=style, card=form)


def execute(press: Press, title: str, style: Style = None) -> ExecuteAction:
    return ExecuteAction(title=short_label(title), verb=press.verb.value, data={PRESS: dumps(press)}, style=style)


def short_label(text: str) -> str:
    return label(shortened(text, _LABEL_LENGTH))


def typed_in(verb: Verb, action: PendingAction, data: dict[str, str]) -> Form:
    """What a form held, by the names of its fields. Teams leaves out an empty input, even one that was emptied."""
    typed = {field.name: "" for field in form_for(verb, [action])[1]}
    typed |= {id.removeprefix(f"{verb}-"): text for id, text in data.items() if id.startswith(f"{verb}-")}
    if verb is Verb.GRANT:
        typed[grant_form.SAME.name] = typed.get(grant_form.SAME.name, "").replace(",", " ")
    return typed


def _form(verb: Verb, action: PendingAction) -> Iterator[Any]:
    if verb is Verb.OVERRIDE:
        yield words(_OVERRIDING, weight="Bolder")
    if verb is Verb.GRANT:
        form = grant_form.form_for(action)
        yield words(form.lead)
        yield from (each for field in (form.duration, form.uses) for each in _input(verb, field, short=True))
        if form.same:
            ticked = ",".join(map(str, range(len(form.same)))) if form.ticked else None
            ticks: dict[str, Any] = {"is_multi_select": True, "style": "expanded", "value": ticked}
            yield ChoiceSetInput(choices=_choices(form.same), **_named(verb, grant_form.SAME), **ticks)
            yield words(grant_form.SAME.hint, is_subtle=True, size="Small")
        yield from _input(verb, form.when)
    for field in form_for(verb, [action])[1]:
        yield from _input(verb, field, short=field.name.startswith("argument") and len(field.text) <= 60)


def _input(verb: Verb, field: Field, *, short: bool = False) -> Iterator[Any]:
    if field.choices:
        yield ChoiceSetInput(choices=_choices([each.label for each in field.choices]), **_named(verb, field))
    else:
        yield TextInput(value=field.text or None, is_multiline=not short or "\n" in field.text, **_named(verb, field))
    if field.hint:
        yield remark(field.hint, is_subtle=True, size="Small")


def _named(verb: Verb, field: Field) -> dict[str, Any]:
    """Ids are unique in the whole card, whose forms may each have a note."""
    required = {"is_required": True, "error_message": "This is required."} if field.required else {}
    return {"id": f"{verb}-{field.name}", "label": short_label(field.label)} | required


def _choices(labels: list[str]) -> list[Choice]:
    return [Choice(title=short_label(text), value=str(n)) for n, text in enumerate(labels)]
