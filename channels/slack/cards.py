"""A request as a Slack message. A card is a view of what is stored, and holds no state of its own."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from interlock.agents.channel import Deployment
from interlock.channels.slack import blocks, rich_text
from interlock.channels.slack.blocks import Block, context, cut, header, markup, plain, section, sections, worded
from interlock.channels.slack.presses import Press, Verb
from interlock.channels.view import contents, prose
from interlock.channels.view.edits import edit_fields
from interlock.channels.view.fields import choices_of
from interlock.channels.view.offers import may_take_secret, offers, suggested
from interlock.channels.view.text import value_lines
from interlock.schemas.requests import PendingAction, RequestState, Settlement
from interlock.schemas.text import visible

_MOST_OPTION_BUTTONS = 5
_SHORTEST_LINE = 80
_FACT_LENGTH = 300
_PROMPT_LENGTH = _OUTCOME_LENGTH = 1000
_SHORT_OUTCOME = 150
_ROOM_FOR_PARTS = 6900  # what the prompt, the facts and the outcome leave of a message


class Part(NamedTuple):
    title: str
    text: str
    brief: Block
    whole: bool
    is_prose: bool = False

    def blocks(self) -> list[Block]:
        return [context(plain(self.title)), self.brief]

    def in_full(self) -> list[Block]:
        if self.is_prose:
            return list(rich_text.messages(self.text, blocks.SECTION_LENGTH))
        return sections(self.text, prose.readable)  # what had to be spelled out already is


def card(state: RequestState, deployment: Deployment) -> tuple[str, list[Block]]:
    """The notification text, made only of names from the app's code, and the blocks."""
    action, settlement = state.action, state.settlement
    title, shown, buttons = contents.title(action), parts(state), []
    blocks = [header(title), _facts(state)]
    for part in shown:
        blocks += part.blocks()
    if settlement is None:
        secret = may_take_secret(action, deployment)
        buttons = [] if action.fresh_sign_in else list(_buttons(action, secret=secret))
        if warning := contents.warning(action):
            blocks.append(section(markup(f"*{warning}*")))
        if action.fresh_sign_in:
            blocks.append(section(markup(needs_sign_in(contents.inbox_url(action)))))
        elif action.question is not None and secret:
            blocks.append(section(markup(f"Never type a credential into Slack. Give it {elsewhere(action)}.")))
    else:
        blocks.append(_outcome(settlement, _OUTCOME_LENGTH))
        if settlement.grant is not None:
            buttons.append(Press.on(action, Verb.REVOKE).button("Revoke the grant", "danger"))
    if cut_facts(state) or not all(part.whole for part in shown):
        blocks.append(section(markup("*Some of this is cut.* Press Show all to read the rest.")))
        buttons.append(Press.on(action, Verb.SHOW).button("Show all"))
    if buttons:
        blocks.append({"type": "actions", "elements": buttons})
    blocks.append(context(markup(reference(action.id, contents.inbox_url(action)))))
    return f"{title} ({settlement.outcome if settlement else 'waiting'})", blocks


def small_card(state: RequestState) -> list[Block]:
    """In place of a card that Slack refuses. It does not show the request, so it can only turn it down."""
    action, settlement = state.action, state.settlement
    said = section(markup(f"*This request is too large for a card.* Decide it {elsewhere(action)}."))
    buttons = [Press.on(action, Verb.SHOW).button("Show all")]
    if settlement is not None:
        said = _outcome(settlement, _SHORT_OUTCOME)
    elif not action.fresh_sign_in:
        buttons.insert(0, Press.on(action, Verb.REJECT).button(offers(action)["reject"], "danger"))
    foot = context(markup(reference(action.id, contents.inbox_url(action))))
    return [header(contents.title(action)), said, {"type": "actions", "elements": buttons}, foot]


def prompt_of(action: PendingAction) -> Block:
    if prose.is_prose(action):
        return rich_text.brief(action.prompt, blocks.SECTION_LENGTH)
    return section(plain(action.prompt))


def reference(request: str, link: str | None) -> str:
    return f"`{request}`" + (f" · <{link}|Open in the inbox>" if link else "")


def needs_sign_in(link: str | None) -> str:
    return f"This needs a fresh sign-in, so decide it in {f'<{link}|the inbox>' if link else 'the inbox'}."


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
    prompt = (_prose if prose.is_prose(action) else _part)("Request", [action.prompt], _PROMPT_LENGTH)
    return [prompt, *(_part(title, lines, room) for title, lines in bodies)]


def cut_facts(state: RequestState) -> list[Part]:
    """The facts, and the outcome, that are too long for their places on the card."""
    found = [_part("Fact", [line], _FACT_LENGTH) for line in fact_lines(contents.facts(state.action, state.settlement))]
    found = [part for part in found if not part.whole]
    if state.settlement is not None:
        lead, note = prose.outcome_and_note(state.settlement)
        if not rich_text.fits(note, _OUTCOME_LENGTH, lead=lead):
            outcome = [_part("Outcome", [lead], _OUTCOME_LENGTH), _prose("Note", [note], _OUTCOME_LENGTH)]
            return [*found, *(part for part in outcome if part.text)]
    return found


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
    lines = list(map(prose.readable if title in prose.HEADINGS else visible, lines))
    text = "\n".join(lines)
    if len(text) <= room:
        return Part(title, text, section(worded(text)), whole=True)
    share = max(_SHORTEST_LINE, room // len(lines) - 1)
    return Part(title, text, section(worded("\n".join(cut(line, share) for line in lines), room)), whole=False)


def _prose(title: str, lines: list[str], room: int) -> Part:
    text = "\n".join(lines)
    return Part(title, text, rich_text.brief(text, room), rich_text.fits(text, room), is_prose=True)


def _outcome(settlement: Settlement, room: int) -> Block:
    lead, note = prose.outcome_and_note(settlement)
    return rich_text.brief(note, room, lead=lead)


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
