"""Sending a decision to the approval actor, and waiting for its receipt."""

import time

import msgspec
from msgspec import structs

from interlock.broker.connection import Connection
from interlock.schemas import ids
from interlock.schemas.codec import dumps
from interlock.schemas.decisions import Ballot, Outcome, Receipt
from interlock.schemas.errors import InterlockError
from interlock.schemas.exact import exactly
from interlock.schemas.limits import MAX_DECISION_BYTES, check_nesting, check_size
from interlock.schemas.run import Op
from interlock.schemas.steps import Step

# How long a ballot's id is remembered. A client repeats one only while it waits.
REMEMBER_SECONDS = 600
_POLL = 2.0

UNKNOWN = Receipt(Outcome.UNKNOWN_REQUEST, "there is no such request; `interlock pending` lists the open ones")
QUEUED = Receipt(Outcome.QUEUED, "the decision is stored, and a worker will act on it")

_decode_receipt = msgspec.json.Decoder(Receipt).decode


async def cast(
    connection: Connection,
    ballot: Ballot,
    *,
    timeout: float,
    at: int = 0,
    reply: str | None = None,
    keep: int = REMEMBER_SECONDS,
) -> Receipt:
    """The receipt goes to `reply` if that is given, and otherwise comes back here within `timeout` seconds.

    `at` is when Redis stored the decision, if that was earlier and elsewhere.
    """
    request_id = ids.parse_request_id(ballot.request)
    if request_id is None:
        return UNKNOWN
    run_id, _ = ids.locate_request(request_id)
    if timeout > 0:
        await connection.listener.ready()
    try:
        check_nesting("the decision", ballot.value)
        ballot = await _sealed(
            connection, structs.replace(ballot, request=request_id, value=exactly(ballot.value)), run_id
        )
        body = dumps(Step(Op.DECIDE, run_id, at=at, ballot=ballot, reply=reply or connection.listener.name))
        check_size("the decision", len(body), MAX_DECISION_BYTES)
    except (TypeError, ValueError) as error:
        return Receipt(Outcome.INVALID, f"the decision cannot be stored as JSON: {error}")
    except InterlockError as error:
        if error.code == "redis_unavailable":
            raise
        return Receipt(Outcome.INVALID, str(error))

    deadline = time.monotonic() + timeout
    with connection.listener.mailbox(ballot.id) as mailbox:
        while True:
            stored = await connection.runs.queue_decision(
                run_id=run_id, ballot=ballot.id, body=body, keep=max(keep, int(timeout) * 2), tenant=connection.tenant
            )
            if stored is None:
                return UNKNOWN
            left = deadline - time.monotonic()
            if not stored and left > 0:
                stored = max(await mailbox.take(min(left, _POLL)), default=b"")
            if stored:
                return _decode_receipt(stored)
            if left <= 0:
                return QUEUED


async def _sealed(connection: Connection, ballot: Ballot, run_id: str) -> Ballot:
    """Encrypts a value that may hold a credential, before it reaches a stream."""
    if ballot.value is None or await connection.runs.load(run_id, tenant=connection.tenant) is None:
        return ballot
    history = await connection.runs.request_history(ballot.request)
    if history is None or not history.request.takes_credential:
        return ballot
    return structs.replace(ballot, value=None, sealed=connection.vault.seal(ballot.value))
