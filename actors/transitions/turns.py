"""Text entering the journal: the input, and the model's replies. Unchecked text waits beside the head instead."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from interlock.actors.transitions import calls
from interlock.actors.transitions.change import Change, Setup
from interlock.actors.transitions.ending import Ending, complete, end, tell_parent
from interlock.actors.transitions.flow import finish_step, owe_breakpoints
from interlock.schemas.codec import as_json, dumps
from interlock.schemas.errors import ErrorCode
from interlock.schemas.files import File, in_payload
from interlock.schemas.journal import Kind
from interlock.schemas.messages import LLMResponse, Message, Screening, Usage, files_in
from interlock.schemas.run import Call, Limits, Op, RunStatus, RunUsage, SessionStart
from interlock.schemas.summaries import Room, Summary

_CUT_OFF = Ending(RunStatus.STOPPED, ErrorCode.LIMIT_EXCEEDED, "the answer was cut off at the token limit", "truncated")


class Draft(Struct, frozen=True, omit_defaults=True):
    """An answer that has not passed its guardrails. `objection` is why they sent it back."""

    text: str
    opaque: dict[str, Any] | None = None
    truncated: bool = False
    objection: str | None = None


decode_draft = msgspec.json.Decoder(Draft).decode


def note_screening(change: Change, stage: str, screening: Screening, outcome: str = "blocked") -> None:
    for name in screening.rewritten_by:
        change.record(Kind.GUARDRAIL, {"stage": stage, "guardrail": name, "outcome": "rewrote"})
    if screening.tripped:
        facts = {"stage": stage, "guardrail": screening.tripped, "outcome": outcome}
        change.record(Kind.GUARDRAIL, facts, {"message": screening.message})


def blocked(screening: Screening) -> Ending:
    return Ending(RunStatus.BLOCKED, ErrorCode.GUARDRAIL_TRIPPED, screening.message)


def note_speaker(change: Change) -> None:
    """For a run that starts where an earlier one's handoff has left the conversation."""
    if change.run.speaker:
        change.record(Kind.HANDOFF, {"from": change.run.agent, "to": change.run.speaker, "earlier": True})


def accept_input(change: Change, text: str, session: SessionStart | None = None, files: Sequence[File] = ()) -> None:
    if session is not None:
        change.run.join_session(session)
    note_speaker(change)
    change.record(Kind.INPUT, None, {"text": text} | in_payload(files))
    change.run.note_about(text)
    change.keep_files(files)
    change.hold("")
    owe_breakpoints(change, "guardrail")
    finish_step(change)


def accept_seed(change: Change, messages: Sequence[Message]) -> None:
    """A fork's input: the conversation up to its checkpoint."""
    shown = as_json([structs.replace(message, opaque=None) for message in messages])
    opaque = {str(index): message.opaque for index, message in enumerate(messages) if message.opaque}
    note_speaker(change)
    change.record(Kind.INPUT, None, {"messages": shown}, opaque=opaque or None)
    change.run.note_about(next((each.content for each in reversed(messages) if each.role == "user"), ""))
    change.keep_files(files_in(messages))
    change.hold("")


def count_model_call(change: Change, usage: Usage | None) -> dict[str, Any]:
    """Counts one turn of the model, and returns its facts."""
    change.run.turns += 1
    change.run.passed = ()
    return _pay_for_call(change, usage)


def accept_summary(change: Change, summary: Summary, reply: LLMResponse | None) -> None:
    """A summary is paid for like any call, but is no turn."""
    covers = {"since": summary.since, "through": summary.through, "own": summary.own}
    paid = _pay_for_call(change, reply.usage) if reply else {}
    change.record(Kind.SUMMARY, paid | covers, {"text": summary.text})
    change.go(Op.CALL_MODEL)


def make_do_with(change: Change, room: Room, reason: str) -> None:
    """The provider has refused the conversation as too large. This uses none of the run's attempts."""
    change.record(Kind.MODEL_RETRY, {"delay": 0, "room": as_json(room)}, {"message": reason})
    change.go(Op.CALL_MODEL)


def _pay_for_call(change: Change, usage: Usage | None) -> dict[str, Any]:
    change.run.model_failures = change.run.busy_since = 0
    change.spend(llm_calls=1)
    if usage is None:
        return {}
    change.spend(total_tokens=usage.total_tokens, cost=usage.cost or 0)
    return {name: value for name, value in (("tokens", usage.total_tokens), ("cost", usage.cost)) if value}


def discard_reply(change: Change, usage: Usage | None) -> None:
    change.record(Kind.MODEL_CALLED, count_model_call(change, usage))


def count_unused_call(change: Change, usage: Usage | None, *, estimated: bool) -> None:
    """A call that was cut short, or whose run has ended meanwhile, is billed all the same."""
    spent = RunUsage(llm_calls=1, total_tokens=usage.total_tokens if usage else 0, cost=(usage and usage.cost) or 0)
    change.spend(llm_calls=1, total_tokens=spent.total_tokens, cost=spent.cost)
    facts = {"tokens": spent.total_tokens, "cost": spent.cost, "estimated": estimated}
    change.record(Kind.MODEL_CALLED, {name: value for name, value in facts.items() if value})
    if change.run.ended:
        tell_parent(change, spent)


def note_read(change: Change, tools: Iterable[str]) -> None:
    """Their results have reached the model by another way than this run's own calls."""
    change.run.note_called(tools)


def accept_calls(
    change: Change,
    draft: Draft,
    facts: dict[str, Any] | None,
    planned: Sequence[Call],
    rulings: Sequence[calls.Ruling],
    limits: Limits,
) -> None:
    made = as_json([{"id": call.id, "name": call.tool, "arguments": call.arguments} for call in planned])
    kind = Kind.CALL_MADE if change.setup.modelless else Kind.MODEL_REPLY
    payload = {"text": draft.text, "tool_calls": made}
    if change.run.called:  # so that rules can be replayed
        payload["called"] = list(change.run.called)
    change.run.turn_seq = change.record(kind, facts, payload, opaque=draft.opaque).seq
    change.run.turn_at = change.now
    change.run.sensitive |= change.setup.sensitive  # a deploy may have brought the first tool with a secret
    if change.run.reasks or change.setup.modelless:
        change.hold("")
    owe_breakpoints(change, "model")
    calls.plan(change, planned, rulings, limits)
    if not change.setup.modelless:  # where the same step goes on to start the call
        finish_step(change)


def hold_answer(change: Change, draft: Draft, usage: Usage | None) -> None:
    discard_reply(change, usage)
    check_answer(change, draft)


def check_answer(change: Change, draft: Draft) -> None:
    change.hold(dumps(draft))
    finish_step(change, Op.CHECK_OUTPUT)


def accept_answer(change: Change, draft: Draft, facts: dict[str, Any] | None = None) -> None:
    change.record(Kind.MODEL_REPLY, facts, {"text": draft.text}, opaque=draft.opaque)
    change.run.output = draft.text
    change.hold("")
    if draft.truncated:
        end(change, _CUT_OFF)
    elif not completes(draft, change.setup):
        owe_breakpoints(change, "model", "guardrail")
        finish_step(change, Op.FINISH)
    else:
        complete(change)


def completes(draft: Draft, setup: Setup) -> bool:
    """A breakpoint after the model comes after the guardrails, since it shows the answer."""
    return not draft.truncated and "model" not in setup.after and "guardrail" not in setup.after


def ask_model_again(change: Change, draft: Draft, screening: Screening) -> None:
    """Only the model's next call sees the failed answer. It never enters the journal."""
    note_screening(change, "output", screening, "retry")
    change.run.reasks += 1
    change.hold(dumps(Draft(screening.text, draft.opaque, objection=screening.message)))
    finish_step(change)


def retry_model(change: Change, reason: str, delay: float, *, busy: bool = False) -> None:
    run = change.run
    if busy:
        run.busy_since = run.busy_since or change.now
    else:
        run.model_failures += 1
    change.record(Kind.MODEL_RETRY, {"failures": run.model_failures, "delay": round(delay, 3)}, {"message": reason})
    change.go(Op.CALL_MODEL, after=delay)
