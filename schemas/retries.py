"""Whether a failed run can go on, and the head with which it is queued again."""

import msgspec
from msgspec import Struct, structs

from interlock.schemas.asks import policy_of
from interlock.schemas.decisions import Voter
from interlock.schemas.requests import Request
from interlock.schemas.run import Call, Op, Prospect, Retry, Run, RunStatus

_WHY_NOT = {
    None: "it failed under an earlier Interlock, which kept too little of it",
    Prospect.MET_A_SECRET: "its secrets were erased when it ended, so they could be neither used nor masked",
    Prospect.SCREENED: "a guardrail had blocked or rewritten its text, which was not kept",
}


class OpenTurn(Struct, frozen=True):
    """A failed run's calls and requests as they were before its end closed them. It is held beside the head."""

    calls: list[Call] = []
    requests: list[Request] = []


decode_open_turn = msgspec.json.Decoder(OpenTurn).decode


def obstacle(run: Run) -> str | None:
    """Why the run cannot be retried."""
    if run.status is not RunStatus.FAILED or run.error is None:
        return f"it has been retried and is now {run.status}" if run.retry else f"it is {run.status}, not failed"
    if run.ancestors:
        return f"it is a sub-agent's run, whose parent has been told of the failure; see {run.ancestors[0].id}"
    if policy_of(run.agent) is not None:
        return "it is an ask, whose caller has been told no; ask again"
    if run.caller is not None:
        return "it is a gateway's call, which only its caller can make again"
    if run.bare_until:
        return "retention has dropped its payloads"
    if run.prospect is not Prospect.RETRYABLE:
        return f"{_WHY_NOT[run.prospect]}; start a new run"
    if run.still_running:
        return f"{', '.join(dict.fromkeys(run.still_running.values()))} is still running; try again once it is over"
    return None


def queued_again(run: Run, by: Voter | None, now: int) -> Run:
    """A worker writes the record, as for a new run: the client may not have the audit key."""
    assert run.error is not None
    facts = {"code": run.error.code.value} | ({"by": by.name, "channel": by.channel} if by else {})
    queued = structs.replace(run, status=RunStatus.QUEUED, error=None, stop_reason=None, prospect=None, updated_at=now)
    return structs.replace(queued, op=Op.RETRY, op_due=now, step=run.step + 1, retry=Retry(run.seq, now, facts))
