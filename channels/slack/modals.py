"""The forms that a card's buttons open, and the decisions that they come back as."""

from msgspec import Struct

from interlock.agents.channel import Deployment
from interlock.channels.messaging.forms import form_for, read
from interlock.channels.slack import grant_form
from interlock.channels.slack.blocks import INPUT_LENGTH, Block, context, markup, plain, section
from interlock.channels.slack.cards import card, cut_facts, elsewhere, parts, prompt_of
from interlock.channels.slack.inputs import input_for
from interlock.channels.slack.presses import Press, Verb
from interlock.channels.slack.routing import Place
from interlock.channels.view.offers import offers
from interlock.schemas.codec import dumps, encode
from interlock.schemas.requests import RequestState

__all__ = ["Opened", "modal", "read", "reader"]

_OVERRIDING = "*This settles the request without its approvers.* It is announced to them, and audited."
_MOST_BLOCKS = 90
_MOST_BYTES = 200_000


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
    act, fields = form_for(press.verb, [state.action for state in states])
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
