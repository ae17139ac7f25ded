"""A request as a Slack message. A card is a view of what is stored, and holds no state of its own."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from interlock.agents.channel import Deployment
from interlock.channels.slack import blocks
from interlock.channels.slack.blocks import Block, context, cut, header, markup, plain, section
from interlock.channels.slack.presses import Press, Verb
from interlock.channels.view import contents
from interlock.channels.view.edits import edit_fields
from interlock.channels.view.fields import choices_of
from interlock.channels.view.offers import may_take_secret, offers, suggested
from interlock.channels.view.text import value_lines
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.text import visible

_MOST_OPTION_BUTTONS = 5
_SHORTEST_LINE = 80
_FACT_LENGTH = 300
_OUTCOME_LENGTH = 1000
_ROOM_FOR_PARTS = 6900  # what the prompt, the facts and the outcome leave of a message


class Part(NamedTuple):
    title: str
    text: str
    brief: str


def card(state: RequestState, deployment: Deployment) -> tuple[str, list[Block]]:
    """The notification text, made only of names from the app's code, and the blocks."""
    action, settlement = state.action, state.settlement
    title, shown, buttons = contents.title(action), parts(state), []
    blocks = [header(title), _facts(state)]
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
        blocks.append(section(plain(contents.outcome(settlement), _OUTCOME_LENGTH)))
        if settlement.grant is not None:
            buttons.append(Press.on(action, Verb.REVOKE).button("Revoke the grant", "danger"))
    if cut_facts(state) or any(part.brief != part.text for part in shown):
        blocks.append(section(markup("*Some of this is cut.* Press Show all to read the rest.")))
        buttons.append(Press.on(action, Verb.SHOW).button("Show all"))
    if buttons:
        blocks.append({"type": "actions", "elements": buttons})
    link = contents.inbox_url(action)
    blocks.append(context(markup(f"`{action.id}`" + (f" · <{link}|Open in the inbox>" if link else ""))))
    return f"{title} ({settlement.outcome if settlement else 'waiting'})", blocks


def parts(state: RequestState) -> list[Part]:
    """All that there is to read, each piece in full and as it fits on a card."""
    action, settlement, choices = state.action, state.settlement, choices_of(state.action)
    bodies = [*map(_in_lines, contents.asked(action, settlement))]
    if len(choices) > _MOST_OPTION_BUTTONS or any(
        len(each.label) > blocks.LABEL_LENGTH or each.remarks for each in choices
    ):
        bodies.append(("Options", [": ".join(filter(None, (each.label, each.remarks))) for each in choices]))
    bodies += map(_in_lines, contents.decided(action, settlement))
    room = min(blocks.SECTION_LENGTH, _ROOM_FOR_PARTS // max(len(bodies), 1))
    return [_part("Request", [action.prompt], 1000), *(_part(title, lines, room) for title, lines in bodies)]


def cut_facts(state: RequestState) -> list[Part]:
    """The facts, and the outcome, that are too long for their places on the card."""
    found = [_part("Fact", [line], _FACT_LENGTH) for line in fact_lines(contents.facts(state.action, state.settlement))]
    if state.settlement is not None:
        found.append(_part("Outcome", [contents.outcome(state.settlement)], _OUTCOME_LENGTH))
    return [part for part in found if part.brief != part.text]


def fact_lines(facts: Mapping[str, str]) -> list[str]:
    return [f"{label}: {fact}" for label, fact in facts.items()]


def deadline(at: float | None) -> Block:
    if at is None:
        return markup("Deadline: none")
    fallback = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"
    return markup(f"Deadline: <!date^{int(at)}^{{date_short_pretty}} {{time}}|{fallback}>")


def elsewhere(action: PendingAction) -> str:
    link = contents.inbox_url(action)
    return f"in <{link}|the inbox>" if link else "in the inbox or with the `interlock` command"


def _in_lines(shown: contents.Section) -> tuple[str, list[str]]:
    title, body = shown
    return title, [body] if isinstance(body, str) else value_lines(body)


def _part(title: str, lines: list[str], room: int) -> Part:
    """Each line gets a share of the room, so that a long argument cannot push a later one out of sight."""
    lines = [visible(line) for line in lines]
    text = "\n".join(lines)
    if len(text) <= room:
        return Part(title, text, text)
    share = max(_SHORTEST_LINE, room // len(lines) - 1)
    return Part(title, text, cut("\n".join(cut(line, share) for line in lines), room))


def _facts(state: RequestState) -> Block:
    fields = [plain(line, _FACT_LENGTH) for line in fact_lines(contents.facts(state.action, state.settlement))]
    if state.settlement is None:
        fields.append(deadline(state.action.expires_at))
    return {"type": "section", "fields": fields}


def _buttons(action: PendingAction, *, secret: bool) -> Iterator[Block]:
    choices = choices_of(action)
    for act, label in offers(action).items():
        verb = Verb(act)
        if secret and verb.asks_for_values(action):
            continue
        if verb is Verb.ANSWER and 0 < len(choices) <= _MOST_OPTION_BUTTONS:
            yield from (Press.on(action, Verb.CHOOSE, n).button(choice.label) for n, choice in enumerate(choices))
        elif verb is Verb.GRANT and action.proposed_grant:
            yield Press.on(action, verb).button("Approve with the proposed grant")
        elif verb is not Verb.EDIT or any(len(field.text) <= blocks.INPUT_LENGTH for field in edit_fields(action)):
            style = (
                "danger" if verb in (Verb.REJECT, Verb.OVERRIDE) else "primary" if act == suggested(action) else None
            )
            yield Press.on(action, verb).button(label, style)
