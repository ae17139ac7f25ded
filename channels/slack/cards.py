"""A request as a Slack message. A card is a view of what is stored, and holds no state of its own."""

import os
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from interlock.agents.channel import Deployment
from interlock.channels.slack.blocks import (
    INPUT_LENGTH,
    LABEL_LENGTH,
    SECTION_LENGTH,
    Block,
    context,
    cut,
    json_text,
    markup,
    plain,
    section,
)
from interlock.channels.terminal import approver
from interlock.channels.view.narration import answer_in_words
from interlock.schemas.codec import dumps
from interlock.schemas.requests import PendingAction, Question, RequestKind, RequestState, Settled, Settlement
from interlock.schemas.text import visible

_MOST_OPTION_BUTTONS = 5
_SHORTEST_LINE = 80
_TITLES = {
    RequestKind.APPROVAL: "Approval",
    RequestKind.QUESTION: "Question",
    RequestKind.BREAKPOINT: "Breakpoint",
    RequestKind.IN_DOUBT: "Call in doubt",
}
_UNSIGNED_OUTCOMES = {
    Settled.EXPIRED: "Expired: nobody decided in time",
    Settled.CANCELLED: "Closed: the run ended or its plan was rejected",
    Settled.RESOLVED: "No longer in doubt: the call reported its result",
}


class Verb(StrEnum):
    APPROVE = "approve"
    ALWAYS = "always"
    CHOOSE = "choose"
    REJECT = "reject"
    EDIT = "edit"
    ANSWER = "answer"
    SHOW = "show"


class Press(Struct, frozen=True, omit_defaults=True):
    """What a button carries. `choice` is a place in `choices`, since an option's id may be too long for Slack."""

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
    shown = parts(state)
    blocks = [{"type": "header", "text": plain(title(action), 150)}, _facts(action, is_open=settlement is None)]
    for part in shown:
        blocks += [context(plain(part.title)), section(plain(part.brief))]
    buttons = []
    if settlement is None:
        buttons = _buttons(action, secret=may_take_secret(action, deployment))
        if action.question is not None and may_take_secret(action, deployment):
            blocks.append(section(markup(f"Never type a credential into Slack. Give it {elsewhere(action)}.")))
    else:
        blocks.append(section(plain(outcome(settlement), 1000)))
    if any(part.brief != part.text for part in shown):
        blocks.append(section(markup("*Some of this is cut.* Press Show all to read the rest.")))
        buttons.append(_button("Show all", Verb.SHOW, action))
    if buttons:
        blocks.append({"type": "actions", "elements": buttons})
    link = inbox_url(action)
    blocks.append(context(markup(f"`{action.id}`" + (f" · <{link}|Open in the inbox>" if link else ""))))
    return f"{title(action)} ({settlement.outcome if settlement else 'waiting'})", blocks


def title(action: PendingAction) -> str:
    return f"{_TITLES[action.kind]}: {action.tool_name or action.agent}"


def outcome(settlement: Settlement) -> str:
    if settlement.outcome in _UNSIGNED_OUTCOMES:
        return _UNSIGNED_OUTCOMES[settlement.outcome]
    who = f"by {', '.join(settlement.by)} through {settlement.channel}"
    if settlement.outcome is Settled.SUPERSEDED:
        return f"Edited {who}. Earlier votes are dropped, and {settlement.successor} takes its place."
    if settlement.always:
        who += ", and always for this tool in this session"
    return f"{settlement.outcome.capitalize()} {who}" + (f": {settlement.note}" if settlement.note else "")


def parts(state: RequestState) -> list[Part]:
    """All that there is to read, each piece in full and as it fits on a card."""
    found, action = _asked(state), state.action
    if action.proposed_results and state.settlement is None:
        lines = [
            f"{len(each.by)} of {action.quorum} ({', '.join(each.by)}): {json_text(each.text)}"
            for each in action.proposed_results
        ]
        found.append(_lines("Proposed results. To agree, record the same one.", lines))
    if state.settlement and state.settlement.value is not None:
        found.append(_text(*answer_in_words(state.action, state.settlement.value), SECTION_LENGTH))
    return found


def _asked(state: RequestState) -> list[Part]:
    action, question = state.action, state.action.question
    found = [_text("Request", action.prompt, 1000)]
    if action.arguments:
        found.append(_lines("Arguments", _argument_lines(action.arguments)))
    if state.settlement and state.settlement.arguments is not None:
        found.append(_lines("Edited and approved as", _argument_lines(state.settlement.arguments)))
    if action.preview:
        found.append(_text("Preview", action.preview, 2000))
    if question is None:
        return found
    if any(len(option.label) > LABEL_LENGTH or option.description for option in question.options) or (
        len(question.options) > _MOST_OPTION_BUTTONS
    ):
        lines = [": ".join(filter(None, (option.label, option.description))) for option in question.options]
        found.append(_lines("Options", lines))
    if question.form == "review":
        edited = state.settlement is not None and state.settlement.outcome is Settled.ANSWERED
        found.append(_text("Before the edit" if edited else "To review", question.details["content"], SECTION_LENGTH))
    elif isinstance(question.details, dict) and question.details:
        found.append(_lines("Details", _argument_lines(question.details)))
    elif question.details not in (None, action.prompt):
        found.append(_text("Details", json_text(question.details), 2000))
    return found


def choices(question: Question | None) -> list[tuple[str, Any]]:
    """The labels and values of a question that is answered by choosing."""
    if question is None:
        return []
    if (question.schema or {}).get("type") == "boolean":
        return [("Yes", True), ("No", False)]
    return [(option.label, option.id) for option in question.options]


def may_take_secret(action: PendingAction, deployment: Deployment) -> bool:
    """Whether a form for this request could ask for a credential, even one that the call leaves out."""
    if action.question is not None:
        return action.takes_credential
    agent = deployment.agents.get(action.agent)
    tool = agent.tools.get(action.tool_name or "") if agent else None
    return action.takes_credential or (tool is not None and tool.has_secrets)


def inbox_url(action: PendingAction) -> str | None:
    base = os.environ.get("INTERLOCK_PUBLIC_URL", "").strip().rstrip("/")
    return f"{base}/requests/{action.id}" if base else None


def elsewhere(action: PendingAction) -> str:
    link = inbox_url(action)
    return f"in <{link}|the inbox>" if link else "in the inbox or with the `interlock` command"


def fits_an_input(text: str) -> bool:
    return len(text) <= INPUT_LENGTH and visible(text) == text


def _text(title: str, text: str, length: int) -> Part:
    return Part(title, visible(text), cut(visible(text), length))


def _lines(title: str, lines: list[str]) -> Part:
    """Each line gets a share of the room, so that a long argument cannot push a later one out of sight."""
    lines = [visible(line) for line in lines]
    text = "\n".join(lines)
    if len(text) <= SECTION_LENGTH:
        return Part(title, text, text)
    share = max(_SHORTEST_LINE, SECTION_LENGTH // len(lines) - 1)
    return Part(title, text, cut("\n".join(cut(line, share) for line in lines), SECTION_LENGTH))


def _argument_lines(arguments: dict[str, Any]) -> list[str]:
    # As JSON, a value or a name with a line feed in it cannot pose as another argument.
    return [f"{json_text(name)[1:-1]}: {json_text(value)}" for name, value in arguments.items()]


def _facts(action: PendingAction, *, is_open: bool) -> Block:
    facts = [f"Agent: {action.agent}", f"Requested by: {action.scope.user or 'a program'}"]
    if action.tool_name:
        facts.append(f"Tool: {action.tool_name}")
    facts.append(f"Tenant: {action.scope.tenant}")
    approvers = ", ".join(map(approver, action.approvers or ["operators only"]))
    facts.append(f"Approvers{' (escalated)' if action.escalated else ''}: {approvers}")
    if is_open and not (action.question and action.question.plain):
        voters = f" ({', '.join(action.votes)})" if action.votes else ""
        heading = "Votes to run it again" if action.kind is RequestKind.IN_DOUBT else "Votes"
        facts.append(f"{heading}: {len(action.votes)} of {action.quorum}{voters}")
    fields = [plain(fact.replace("\n", "\\n"), 300) for fact in facts]
    if is_open:
        fields.append(markup(f"Deadline: {'none' if action.expires_at is None else _local_time(action.expires_at)}"))
    return {"type": "section", "fields": fields}


def _local_time(at: float) -> str:
    return f"<!date^{int(at)}^{{date_short_pretty}} {{time}}|{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC>"


def _buttons(action: PendingAction, *, secret: bool) -> list[Block]:
    question = action.question
    if action.kind is RequestKind.IN_DOUBT:
        return [
            _button("Run it again", Verb.APPROVE, action),
            _button("Record its result", Verb.ANSWER, action),
            _button("Give it up", Verb.REJECT, action, style="danger"),
        ]
    if question is not None and question.plain:
        decline, offered = _button("Decline", Verb.REJECT, action, style="danger"), choices(question)
        if secret:
            return [decline]
        if 0 < len(offered) <= _MOST_OPTION_BUTTONS:
            return [*(_button(label, Verb.CHOOSE, action, n) for n, (label, _) in enumerate(offered)), decline]
        return [_button("Answer", Verb.ANSWER, action, style="primary"), decline]
    buttons = [_button("Approve", Verb.APPROVE, action, style="primary")]
    if action.allow_always:
        buttons.append(_button("Approve always", Verb.ALWAYS, action))
    buttons.append(_button("Reject", Verb.REJECT, action, style="danger"))
    if question is not None:
        if question.editable and fits_an_input(question.details["content"]):
            buttons.append(_button("Edit", Verb.ANSWER, action))
    elif action.allow_edit and action.arguments and not secret:
        buttons.append(_button("Edit", Verb.EDIT, action))
    return buttons


def _button(label: str, verb: Verb, action: PendingAction, choice: int = 0, *, style: str | None = None) -> Block:
    return {
        "type": "button",
        "action_id": f"{verb}-{choice}",
        "text": plain(label, LABEL_LENGTH),
        "value": dumps(Press(verb, action.id, action.digest, choice)),
    } | ({"style": style} if style else {})
