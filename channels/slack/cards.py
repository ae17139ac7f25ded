"""A request as a Slack message. A card is a view of what is stored, and holds no state of its own."""

from collections.abc import Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from interlock.agents.channel import Deployment
from interlock.channels.slack import blocks
from interlock.channels.slack.blocks import Block, context, cut, markup, plain, section
from interlock.channels.view import contents
from interlock.channels.view.edits import edit_fields
from interlock.channels.view.fields import choices_of
from interlock.channels.view.offers import may_take_secret, offers, suggested
from interlock.channels.view.text import value_lines
from interlock.schemas.codec import dumps
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.text import visible

_MOST_OPTION_BUTTONS = 5
_SHORTEST_LINE = 80


class Verb(StrEnum):
    APPROVE = "approve"
    ALWAYS = "always"
    CHOOSE = "choose"
    REJECT = "reject"
    EDIT = "edit"
    ANSWER = "answer"
    SHOW = "show"

    def asks_for_values(self, action: PendingAction) -> bool:
        return self is Verb.EDIT or (self is Verb.ANSWER and action.question is not None)


class Press(Struct, frozen=True, omit_defaults=True):
    """What a button carries. `choice` is a place in `choices_of`, since an option's id may be too long for Slack."""

    verb: Verb
    request: str
    digest: str
    choice: int = 0


class Part(NamedTuple):
    title: str
    text: str
    brief: str


def card(state: RequestState, deployment: Deployment) -> tuple[str, list[Block]]:
    """The notification text, made only of names from the app's code, and the blocks."""
    action, settlement = state.action, state.settlement
    title, shown, buttons = contents.title(action), parts(state), []
    blocks = [{"type": "header", "text": plain(title, 150)}, _facts(state)]
    for part in shown:
        blocks += [context(plain(part.title)), section(plain(part.brief))]
    if settlement is None:
        secret = may_take_secret(action, deployment)
        buttons = list(_buttons(action, secret=secret))
        if warning := contents.warning(action):
            blocks.append(section(markup(f"*{warning}*")))
        if action.question is not None and secret:
            blocks.append(section(markup(f"Never type a credential into Slack. Give it {elsewhere(action)}.")))
    else:
        blocks.append(section(plain(contents.outcome(settlement), 1000)))
    if any(part.brief != part.text for part in shown):
        blocks.append(section(markup("*Some of this is cut.* Press Show all to read the rest.")))
        buttons.append(_button("Show all", Verb.SHOW, action))
    if buttons:
        blocks.append({"type": "actions", "elements": buttons})
    link = contents.inbox_url(action)
    blocks.append(context(markup(f"`{action.id}`" + (f" · <{link}|Open in the inbox>" if link else ""))))
    return f"{title} ({settlement.outcome if settlement else 'waiting'})", blocks


def parts(state: RequestState) -> list[Part]:
    """All that there is to read, each piece in full and as it fits on a card."""
    action, settlement = state.action, state.settlement
    found = [_text("Request", action.prompt, 1000), *map(_part, contents.asked(action, settlement))]
    choices = choices_of(action)
    if len(choices) > _MOST_OPTION_BUTTONS or any(
        len(each.label) > blocks.LABEL_LENGTH or each.remarks for each in choices
    ):
        found.append(_lines("Options", [": ".join(filter(None, (each.label, each.remarks))) for each in choices]))
    return [*found, *map(_part, contents.decided(action, settlement))]


def elsewhere(action: PendingAction) -> str:
    link = contents.inbox_url(action)
    return f"in <{link}|the inbox>" if link else "in the inbox or with the `interlock` command"


def _part(shown: contents.Section) -> Part:
    title, body = shown
    return _text(title, body, blocks.SECTION_LENGTH) if isinstance(body, str) else _lines(title, value_lines(body))


def _text(title: str, text: str, length: int) -> Part:
    return Part(title, visible(text), cut(visible(text), length))


def _lines(title: str, lines: list[str]) -> Part:
    """Each line gets a share of the room, so that a long argument cannot push a later one out of sight."""
    lines = [visible(line) for line in lines]
    text = "\n".join(lines)
    if len(text) <= blocks.SECTION_LENGTH:
        return Part(title, text, text)
    share = max(_SHORTEST_LINE, blocks.SECTION_LENGTH // len(lines) - 1)
    return Part(title, text, cut("\n".join(cut(line, share) for line in lines), blocks.SECTION_LENGTH))


def _facts(state: RequestState) -> Block:
    action = state.action
    fields = [plain(f"{label}: {fact}", 300) for label, fact in contents.facts(action, state.settlement).items()]
    if state.settlement is None:
        fields.append(markup(f"Deadline: {'none' if action.expires_at is None else _local_time(action.expires_at)}"))
    return {"type": "section", "fields": fields}


def _local_time(at: float) -> str:
    return f"<!date^{int(at)}^{{date_short_pretty}} {{time}}|{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC>"


def _buttons(action: PendingAction, *, secret: bool) -> Iterator[Block]:
    choices = choices_of(action)
    for act, label in offers(action).items():
        verb = Verb(act)
        if secret and verb.asks_for_values(action):
            continue
        if verb is Verb.ANSWER and 0 < len(choices) <= _MOST_OPTION_BUTTONS:
            yield from (_button(choice.label, Verb.CHOOSE, action, n) for n, choice in enumerate(choices))
        elif verb is not Verb.EDIT or any(len(field.text) <= blocks.INPUT_LENGTH for field in edit_fields(action)):
            style = "danger" if verb is Verb.REJECT else "primary" if act == suggested(action) else None
            yield _button(label, verb, action, style=style)


def _button(label: str, verb: Verb, action: PendingAction, choice: int = 0, *, style: str | None = None) -> Block:
    return {
        "type": "button",
        "action_id": f"{verb}-{choice}",
        "text": plain(label, blocks.LABEL_LENGTH),
        "value": dumps(Press(verb, action.id, action.digest, choice)),
    } | ({"style": style} if style else {})
