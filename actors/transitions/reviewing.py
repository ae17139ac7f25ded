"""What a change of the rules does to the requests that are open."""

from collections.abc import Mapping

from interlock.actors.transitions.calls import Ruling, ask_approval
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.flow import advance
from interlock.actors.transitions.requests import settle
from interlock.actors.transitions.results import Denied, deny
from interlock.schemas import ids
from interlock.schemas.errors import ErrorCode
from interlock.schemas.requests import Settled


def review(change: Change, rulings: Mapping[str, Ruling]) -> None:
    """A request that no rule asks for any more stays open: a call that people are weighing must not just start."""
    run = change.run
    for request_id, ruling in rulings.items():
        request = run.request(request_id)
        if request is None or request.call is None:
            continue
        if isinstance(ruling, Denied):
            if ruling.code is ErrorCode.RULE_DENIED:
                settle(change, request, Settled.DENIED, payload={"note": ruling.text})
                deny(change, request.call, ruling)
        elif ruling.needs_approval and ruling.terms != request.terms:
            settle(change, request, Settled.SUPERSEDED, successor=ids.request_id(run.id, run.seq + 2))
            ask_approval(change, request.call, ruling)
    if change.records:
        advance(change)
