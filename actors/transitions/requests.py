"""Opening and closing requests, with their timers."""

from collections.abc import Iterator
from typing import Any

import msgspec

from interlock.actors.transitions.change import Change
from interlock.schemas import ids
from interlock.schemas.journal import Kind
from interlock.schemas.request_history import REQUEST_FACTS
from interlock.schemas.request_index import closed_entry
from interlock.schemas.requests import Request, Settled
from interlock.schemas.run import CallState, Op
from interlock.schemas.steps import Step
from interlock.schemas.terms import Terms

_DEFAULT_TERMS = Terms()
_IN_PAYLOAD = ("call_id", "arguments", "masked", "prompt", "preview", "question", "governed", "votes", "revision")


def open_request(change: Change, request: Request) -> Request:
    run = change.run
    change.begin()
    request.consult = change.effects.first_seq if change.setup.consults else 0
    request.id = ids.request_id(run.id, run.seq + 1)
    request.opened_at, request.speaker = change.now, run.speaker
    plain = msgspec.to_builtins(request)
    facts = {"request": request.id, "request_kind": request.kind.value}
    facts |= {name: plain[name] for name in REQUEST_FACTS if plain.get(name, {}) != {}}
    change.record(Kind.REQUEST_OPENED, facts, {name: plain[name] for name in _IN_PAYLOAD if name in plain} or None)
    run.requests.append(request)
    if run.caller is not None:  # once a person has decided, it must say anew that it is there
        run.caller = msgspec.structs.replace(run.caller, until=0)
    elif change.setup.modelless:
        run.note_about(request.prompt)
    change.effects.opened.append(request.listing)
    if request.call is not None:
        run.calls[request.call].state = CallState.WAITING
    for step, due in _timers(run.id, request):
        change.set_timer(step, due)
    return request


def settle(
    change: Change,
    request: Request,
    outcome: Settled,
    *,
    by: tuple[str, ...] = (),
    channel: str | None = None,
    successor: str | None = None,
    payload: dict[str, Any] | None = None,
    **how: Any,
) -> None:
    run = change.run
    facts = {
        "request": request.id,
        "request_kind": request.kind.value,
        "tool": request.tool,
        "outcome": outcome.value,
        "by": list(by),
        "channel": channel,
        "successor": successor,
        **how,
    }
    change.record(Kind.REQUEST_SETTLED, {name: value for name, value in facts.items() if value}, payload or None)
    run.requests.remove(request)
    change.effects.closed.append(request.listing)
    change.effects.history.append(closed_entry(run, change.records[-1]))
    for step, _ in _timers(run.id, request):
        change.stop_timer(step)


def consulted(change: Change, number: int) -> None:
    """The agent's own code has seen these requests, and what it did not decide is left to people."""
    for request in change.run.requests:
        if request.consult == number:
            request.consult = 0


def remind(change: Change, request_id: str, number: int) -> None:
    request = change.run.request(request_id)
    if request is None or number != request.reminders + 1 or request.terms.remind_every is None:
        return
    request.reminders = number
    change.record(Kind.REQUEST_REMINDED, {"request": request.id, "number": number})
    # Counted from now, so that an outage ends in one reminder and not in all the missed ones.
    step = Step(Op.REMIND, change.run.id, number + 1, request=request.id)
    change.set_timer(step, change.now + round(request.terms.remind_every * 1000))


def escalate(change: Change, request_id: str) -> None:
    request = change.run.request(request_id)
    if request is not None and not request.escalated:
        request.escalated = True
        change.record(Kind.REQUEST_ESCALATED, {"request": request.id, "to": list(request.terms.escalate_to)})


def _timers(run_id: str, request: Request) -> Iterator[tuple[Step, int]]:
    terms = request.terms
    if terms == _DEFAULT_TERMS:
        return
    for op, number, seconds in (
        (Op.EXPIRE, 0, terms.timeout),
        (Op.ESCALATE, 0, terms.escalate_after),
        (Op.REMIND, request.reminders + 1, terms.remind_every),
    ):
        if seconds is not None:
            yield Step(op, run_id, number, request=request.id), request.opened_at + round(seconds * 1000)
