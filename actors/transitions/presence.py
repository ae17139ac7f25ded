"""What a gateway's caller says, and what its silence does. Nothing acts for a caller that has gone."""

from msgspec import structs

from interlock.actors.transitions import calls, modelless
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, end, let_go
from interlock.actors.transitions.flow import advance
from interlock.schemas.calls import CALLERS_LEASE_MS, PRESENCE_MS, Runner
from interlock.schemas.errors import ErrorCode
from interlock.schemas.run import CallState, RunStatus

_GONE = Ending(RunStatus.CANCELLED, ErrorCode.CALLER_GONE, "its caller did not come back for it")


def proceed(change: Change, ticket: str, said_at: int) -> None:
    """The caller with this ticket was there at that time: waiting, or still running the call."""
    run, caller = change.run, change.run.caller
    if caller is None or not run.awaits_caller:
        return
    if run.calls[0].state is CallState.RUNNING:
        if ticket == caller.ticket:
            run.caller = structs.replace(caller, until=max(caller.until, said_at + CALLERS_LEASE_MS))
    elif change.now <= said_at + PRESENCE_MS:
        run.caller, run.resumed = structs.replace(caller, ticket=ticket, until=said_at + PRESENCE_MS), True
        advance(change)


def lapse(change: Change) -> None:
    run, caller = change.run, change.run.caller
    if caller is None:
        return
    if run.ended and caller.runner is Runner.CALLER:
        let_go(change)
    elif not run.awaits_caller:
        return
    elif run.calls[0].state is CallState.READY:
        end(change, _GONE)
    elif modelless.caller_is_away(change):
        lose(change, caller.ticket, "nothing more was heard of its caller")
    else:
        modelless.await_caller(change, caller.until + 1)


def lose(change: Change, ticket: str, cause: str) -> None:
    if calls.held_by(change.run, 0, ticket):
        calls.interrupt(change, 0, cause)
