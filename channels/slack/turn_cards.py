"""The calls of a turn as one message. Approve all covers only those that it shows in full."""

from collections.abc import Iterable, Sequence
from typing import Self

from msgspec import Struct

from interlock.channels.slack.blocks import (
    MESSAGE_LENGTH,
    SECTION_LENGTH,
    Block,
    context,
    cut,
    header,
    markup,
    plain,
    section,
    worded,
)
from interlock.channels.slack.cards import deadline, fact_lines, needs_sign_in, reference
from interlock.channels.slack.presses import Press, Verb, joint_digest
from interlock.channels.view import contents, markdown, prose
from interlock.channels.view.text import one_line, value_lines
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.text import visible

_MOST_CALLS = 20  # two blocks each, of a message's fifty
_ROOM_FOR_CALLS = 7000
_ABRIDGED = 300
_FACT_LENGTH = 200
_SHORT_OUTCOME = 60
_CAUSE = "Asked because of"


class Row(Struct, frozen=True, omit_defaults=True):
    """One request. `whole` says that `call` leaves nothing out, and `outcome` is empty while it is open."""

    request: str
    digest: str
    call: str
    whole: bool
    facts: dict[str, str]
    expires_at: float | None = None
    outcome: str = ""
    link: str | None = None
    fresh_sign_in: bool = False

    @property
    def to_decide_here(self) -> bool:
        return not self.outcome and not self.fresh_sign_in

    @property
    def foot(self) -> str:
        elsewhere = self.fresh_sign_in and not self.outcome
        return f"`{self.request}`" + (f" {needs_sign_in(self.link)}" if elsewhere else "")

    @classmethod
    def of(cls, state: RequestState) -> Self:
        action, settlement = state.action, state.settlement
        tool = one_line(action.tool_name)
        lines = [tool, *([] if action.prompt == f"Run {tool}?" else [action.prompt]), *value_lines(action.arguments)]
        text = visible("\n".join([*lines, *([f"Preview: {action.preview}"] if action.preview else [])]))
        call = text if len(text) < SECTION_LENGTH - len(f"{_MOST_CALLS}. ") else cut(text, _ABRIDGED)
        if settlement is not None and settlement.arguments is not None:
            call = cut("\n".join([f"{tool}, as edited", *value_lines(settlement.arguments)]), max(len(call), _ABRIDGED))
        facts = {label: fact for label, fact in contents.facts(action, settlement).items() if label != "Tool"}
        lead, note = prose.outcome_and_note(settlement) if settlement else ("", "")
        outcome = cut(visible(lead) + markdown.unformatted(note[:2000]), 1000)
        link, fresh = contents.inbox_url(action), bool(action.fresh_sign_in)
        return cls(action.id, action.digest, call, call == text, facts, action.expires_at, outcome, link, fresh)


def for_one_card(actions: Iterable[PendingAction]) -> list[str]:
    """The ids of as many of the first as a card can hold, whatever becomes of them."""
    taken: list[str] = []
    room = _ROOM_FOR_CALLS
    for action in actions:
        row = Row.of(RequestState(action))
        room -= max(len(row.call), _ABRIDGED) + (len(row.foot) if row.fresh_sign_in else 0)
        if room < 0 or len(taken) == _MOST_CALLS:
            break
        taken.append(action.id)
    return taken


def turn_card(agent: str, rows: Sequence[Row]) -> tuple[str, list[Block]]:
    """The notification text, made only of names from the app's code, and the blocks."""
    numbered = dict(enumerate(rows, 1))
    waiting = {n: row for n, row in numbered.items() if not row.outcome}
    current = list(waiting.values()) or rows
    shared = {
        label: fact for label, fact in current[0].facts.items() if all(row.facts.get(label) == fact for row in current)
    }
    fields = [plain(line, _FACT_LENGTH) for line in fact_lines(shared)]
    if waiting:
        fields.append(deadline(min(filter(None, (row.expires_at for row in current)), default=None)))
    taken = sum(len(field["text"]) for field in fields) + sum(len(row.call) + len(row.foot) for row in rows)
    share = min(SECTION_LENGTH, (MESSAGE_LENGTH - taken) // len(rows))
    title = _title(agent, rows)
    blocks = [header(title), {"type": "section", "fields": fields}]
    for n, row in numbered.items():
        button = Press(Verb.OPEN, row.request, row.digest).button(f"{'Decide' if row.to_decide_here else 'Show'} {n}")
        blocks.append(section(plain(f"{n}. {row.call}")) | {"accessory": button})
        blocks.append(context(worded(_standing(row, shared), share), markup(row.foot)))
    blocks += _actions(rows, shown=True)
    return f"{title} ({f'{len(waiting)} waiting' if waiting else 'settled'})", blocks


def small_turn_card(agent: str, rows: Sequence[Row]) -> list[Block]:
    """In place of a card that Slack refuses. It does not show the calls, so it can only turn them down."""
    blocks = [header(_title(agent, rows)), section(plain("These calls are too large for a card. The inbox has them."))]
    for n, row in enumerate(rows, 1):
        standing = worded(f"{n}. {row.outcome or 'Waiting'}", _SHORT_OUTCOME)
        blocks.append(context(standing, markup(reference(row.request, row.link))))
    return blocks + _actions(rows, shown=False)


def _title(agent: str, rows: Sequence[Row]) -> str:
    return f"Approval needed: {len(rows)} calls of {one_line(agent)}"


def _standing(row: Row, shared: dict[str, str]) -> str:
    """How it stands, and its facts that the head of the card does not have, the cause first."""
    labels = [_CAUSE] if row.outcome else [_CAUSE, *reversed(row.facts)]
    own = {label: row.facts[label] for label in labels if row.facts.get(label) not in (None, shared.get(label))}
    waiting = (
        "Waiting" if row.whole or row.fresh_sign_in else "Too long for this card: press Decide to read and approve it"
    )
    return " · ".join([row.outcome or waiting, *fact_lines(own)])


def _actions(rows: Sequence[Row], *, shown: bool) -> list[Block]:
    here = {n: row for n, row in enumerate(rows, 1) if row.to_decide_here}
    if not here:
        return []
    whole = {n: row for n, row in here.items() if row.whole and shown}
    which = "all" if len(here) == sum(not row.outcome for row in rows) else f"the other {len(here)}"
    label = f"Approve {which}" if whole == here else f"Approve the {len(whole)} shown in full"
    approve = [_press(Verb.APPROVE_ALL, whole).button(label, "primary")] if whole else []
    reject = _press(Verb.REJECT_ALL, here).button(f"Reject {which}", "danger")
    return [{"type": "actions", "elements": [*approve, reject]}]


def _press(verb: Verb, rows: dict[int, Row]) -> Press:
    calls = {row.request: n for n, row in rows.items()}
    return Press(verb, next(iter(calls)), joint_digest(row.digest for row in rows.values()), calls=calls)
