"""A request as an Adaptive Card. A card is a view of what is stored, and holds no state of its own."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from microsoft_teams.cards import AdaptiveCard, OpenUrlAction, RichTextBlock, TextBlock

from interlock.agents.channel import Deployment
from interlock.channels.messaging.presses import Press, Verb
from interlock.channels.teams.buttons import buttons, execute, short_label
from interlock.channels.teams.elements import card_of, fits, remark, runs, shortened, words
from interlock.channels.teams.writing import written
from interlock.channels.view import contents, prose
from interlock.channels.view.fields import choices_of
from interlock.channels.view.offers import may_take_secret, offers
from interlock.channels.view.text import value_lines
from interlock.schemas.requests import PendingAction, RequestState, Settled
from interlock.schemas.text import visible

_BRIEF_LENGTH = 200
_ELSEWHERE = "in the inbox or with the interlock command"


def versions(state: RequestState, deployment: Deployment) -> Iterator[AdaptiveCard]:
    """The cards that should fit, the fullest first. The last always does, and approves nothing."""
    action, allowed = state.action, set(Verb)
    if may_take_secret(action, deployment):
        allowed = {verb for verb in allowed if not verb.asks_for_values(action)}
    body = [
        *(written(action.prompt) if prose.is_prose(action) else [words(action.prompt)]),
        _facts(state),
        *_sections(state),
    ]
    if fits(card := _card(state, body, allowed)):
        yield card
    # An edit's form holds the arguments a second time.
    if state.settlement is None and Verb.EDIT in allowed and "edit" in offers(action):
        note = words(f"This is too large to edit in Teams. Edit it {_ELSEWHERE}.", is_subtle=True)
        if fits(card := _card(state, [*body, note], allowed - {Verb.EDIT})):
            yield card
    verb = "Read" if state.settlement else "Read and decide"
    note = words(f"This is too large for Teams to show. {verb} it {_ELSEWHERE}.", weight="Bolder")
    brief = [words(shortened(action.prompt, _BRIEF_LENGTH)), _facts(state, brief=True), note]
    yield _card(state, brief, {Verb.REJECT}, brief=True)


def placeholder(action: PendingAction) -> AdaptiveCard:
    return card_of(words(contents.title(action), is_subtle=True), _footer(action))


def _card(state: RequestState, body: list[Any], allowed: set[Verb], *, brief: bool = False) -> AdaptiveCard:
    action, settlement = state.action, state.settlement
    ending: list[Any] = []
    actions: list[Any] = []
    if settlement is not None:
        lead, note = prose.outcome_and_note(settlement)
        outcome = visible(lead) + note
        color = "Good" if settlement.outcome in (Settled.APPROVED, Settled.ANSWERED) else "Default"
        ending.append(remark(shortened(outcome, _BRIEF_LENGTH) if brief else outcome, weight="Bolder", color=color))
        if settlement.grant is not None:
            actions.append(execute(Press.on(action, Verb.REVOKE), "Revoke the grant", "destructive"))
    else:
        ending.append(_deadline(action.expires_at))
        if warning := contents.warning(action):
            ending.append(words(warning, weight="Bolder", color="Attention"))
        if action.question is not None and action.takes_credential:
            ending.append(words(f"Never type a credential into Teams. Give it {_ELSEWHERE}.", weight="Bolder"))
        if action.fresh_sign_in is not None:
            ending.append(words("This needs a fresh sign-in, so decide it in the inbox.", weight="Bolder"))
        else:
            actions += buttons(action, allowed)
    title = words(contents.title(action), weight="Bolder", size="Large")
    return card_of(title, *body, *ending, _footer(action), actions=actions)


def _facts(state: RequestState, *, brief: bool = False) -> RichTextBlock:
    facts = contents.facts(state.action, state.settlement)
    inlines: list[Any] = []
    for name, fact in facts.items():
        inlines += runs(("\n" if inlines else "") + f"{name}: ", is_subtle=True)
        inlines += runs(shortened(fact, _BRIEF_LENGTH) if brief else fact)
    return RichTextBlock(inlines=inlines)


def _sections(state: RequestState) -> Iterator[RichTextBlock]:
    action, choices = state.action, choices_of(state.action)
    sections = list(contents.asked(action, state.settlement))
    if any(each.remarks or short_label(each.label) != each.label for each in choices):
        lines = (": ".join(filter(None, (each.label, each.remarks))).replace("\n", " ") for each in choices)
        sections.append(("Options", "\n".join(lines)))
    for heading, body in (*sections, *contents.decided(action, state.settlement)):
        yield words(heading, weight="Bolder")
        text = body if isinstance(body, str) else "\n".join(value_lines(body))
        yield (remark(text) if heading in prose.HEADINGS else words(text, font_type="Monospace")).with_spacing("None")


def _deadline(at: float | None) -> TextBlock:
    """Teams fills in the reader's own zone."""
    if at is None:
        return TextBlock(text="Deadline: none", wrap=True)
    moment = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return TextBlock(text=f"Deadline: {{{{DATE({moment}, SHORT)}}}} {{{{TIME({moment})}}}}", wrap=True)


def _footer(action: PendingAction) -> RichTextBlock:
    inlines: list[Any] = runs(f"{action.id} ", is_subtle=True, font_type="Monospace")
    if url := contents.inbox_url(action):
        inlines += runs("Open in the inbox", color="Accent", underline=True, select_action=OpenUrlAction(url=url))
    return RichTextBlock(inlines=inlines)
