"""The part of a form in which a grant is given. It starts as the proposed grant, so sending it accepts that."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from interlock.channels.view import granting
from interlock.channels.view.contents import grant_terms
from interlock.channels.view.fields import Field, FieldError, Form
from interlock.channels.view.text import value_lines
from interlock.schemas.decisions import Grant
from interlock.schemas.durations import written_duration
from interlock.schemas.limits import MAX_CONDITION_LENGTH
from interlock.schemas.requests import PendingAction

MOST_OPTIONS = 100
_DURATION = Field("duration", "For how long", required=True)
_USES = Field("uses", "How many more calls", "leave it empty for no limit")
SAME = Field("same", "Arguments that must stay the same", "the others may have any value")
WHEN = Field("when", "Only when", 'a further condition in CEL, such as args.service.startsWith("web-")')
NAMES = tuple(field.name for field in (_DURATION, _USES, SAME, WHEN))
_USUAL_SECONDS = 3600


class GrantForm(NamedTuple):
    """`same` has the labels of the arguments to tick. They come back as their places, with spaces between them."""

    lead: str
    duration: Field
    uses: Field
    same: list[str]
    ticked: bool
    when: Field


def form_for(action: PendingAction) -> GrantForm:
    longest, proposed = action.max_grant or _USUAL_SECONDS, action.proposed_grant
    start = proposed or Grant(min(longest, _USUAL_SECONDS))
    # The conditions of several approvers together may be too long for one. Theirs hold all the same.
    when = start.when if len(start.when or "") <= MAX_CONDITION_LENGTH else "true"
    lead = "Later calls of this tool, for the same requester, then start unasked."
    if proposed:
        lead += f" Send this as it is to accept the proposal, or narrow it. Proposed: {grant_terms(proposed)}"
    elif action.quorum > 1:
        lead += " The grant is given only if every approver gives one."
    hint = f"such as 30m or 2h; at most {written_duration(longest)}"
    same = value_lines({name: action.arguments[name] for name in granting.fixable(action)[:MOST_OPTIONS]})
    duration = _DURATION._replace(text=written_duration(start.seconds), hint=hint)
    uses = _USES._replace(text=str(start.uses or ""))
    return GrantForm(lead, duration, uses, same, when is None, WHEN._replace(text=when or ""))


def read(action: PendingAction, typed: Form) -> Grant:
    """Raises `FieldError`. An argument for which the list had no room stays the same."""
    ticked = typed.get(SAME.name, "").split()
    same = [name for n, name in enumerate(granting.fixable(action)) if str(n) in ticked or n >= MOST_OPTIONS]
    with _typed_in(_DURATION, typed) as text:
        seconds = granting.read_seconds(action, text)
    with _typed_in(_USES, typed) as text:
        uses = granting.read_uses(text)
    with _typed_in(WHEN, typed) as text:
        return Grant(seconds, uses, granting.read_condition(action, same, text))


@contextmanager
def _typed_in(field: Field, typed: Form) -> Iterator[str]:
    try:
        yield typed.get(field.name, "")
    except ValueError as error:
        raise FieldError(field, error) from None
