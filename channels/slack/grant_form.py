"""The part of a modal in which a grant is given."""

from interlock.channels.messaging.grant_form import SAME, form_for
from interlock.channels.slack.blocks import Block, plain, section
from interlock.channels.slack.inputs import input_for, ticks_for
from interlock.schemas.requests import PendingAction


def blocks(action: PendingAction) -> list[Block]:
    form = form_for(action)
    return [
        section(plain(form.lead)),
        input_for(form.duration, short=True),
        input_for(form.uses, short=True),
        *([ticks_for(SAME, form.same, ticked=form.ticked)] if form.same else []),
        input_for(form.when),
    ]
