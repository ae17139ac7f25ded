"""Sending a decision to the approval actor, and waiting for its receipt."""

import time
from contextlib import suppress

import msgspec
from msgspec import structs

from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import Queued, given
from interlock.broker.transport.replicas import Proof
from interlock.schemas import ids
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.decisions import UNKNOWN, Ballot, Fate, Outcome, Receipt, Voter
from interlock.schemas.errors import ConfigurationError, InterlockError
from interlock.schemas.exact import exactly
from interlock.schemas.idempotency import body_digest, conflict
from interlock.schemas.limits import MAX_DECISION_BYTES, check_nesting, check_size
from interlock.schemas.parts import StoredHead
from interlock.schemas.run import Op
from interlock.schemas.steps import Step

# How long a ballot's id is remembered. A client repeats one only while it waits.
REMEMBER_SECONDS = 600
_POLL = 2.0

QUEUED = Receipt(Outcome.QUEUED, "the decision is stored, and a worker will act on it")

_decode_receipt = msgspec.json.Decoder(Receipt).decode


def id_for(request_id: str, voter: Voter, idempotency_key: str | None) -> str:
    return ids.new_token() if idempotency_key is None else fingerprint(request_id, voter, idempotency_key)


async def look_up(connection: Connection, request_id: str, ballot: str) -> Fate:
    """Only a ballot that came with an idempotency key is found."""
    run_id, _ = ids.locate_request(request_id)
    input = given(run=run_id, ballot=ballot, tenant=connection.tenant)
    outcome, *receipt = await connection.cold.call("read_receipt", ids.partition_of(run_id), input)
    if outcome == b"sent":
        return _decode_receipt(receipt[0]) if receipt[0] else QUEUED
    return "forgotten" if outcome == b"forgotten" else "unsent"


async def cast(
    connection: Connection,
    ballot: Ballot,
    *,
    timeout: float,
    at: int = 0,
    reply: str | None = None,
    keep: int = REMEMBER_SECONDS,
    idempotency_key: str | None = None,
) -> Receipt:
    """The receipt goes to `reply` if that is given, and otherwise comes back here within `timeout` seconds.

    `at` is when Redis stored the decision, if that was earlier and elsewhere.
    """
    request_id = ids.parse_request_id(ballot.request)
    if request_id is None:
        return UNKNOWN
    run_id, _ = ids.locate_request(request_id)
    if connection.only is not None and await connection.load(run_id) is None:
        return UNKNOWN
    if timeout > 0:
        await connection.listener.ready(ids.partition_of(run_id))
    try:
        check_nesting("the decision", ballot.value)
        ballot = structs.replace(ballot, request=request_id, value=exactly(ballot.value))
        digest = body_digest(idempotency_key, ballot)
        ballot = await _sealed(connection, ballot, run_id)
        step = Step(Op.DECIDE, run_id, at=at, ballot=ballot, reply=reply or connection.listener.name)
        sending = _Sending(connection, step, digest, timeout=timeout, keep=keep)
    except (TypeError, ValueError) as error:
        return Receipt(Outcome.INVALID, f"the decision cannot be stored as JSON: {error}")
    except InterlockError as error:
        if error.code == "redis_unavailable":
            raise
        return Receipt(Outcome.INVALID, str(error))
    return await connection.replicas.secure(ids.partition_of(run_id), "the decision", sending.until_receipt)


class _Sending:
    """One ballot, which may have to be sent more than once."""

    def __init__(self, connection: Connection, step: Step, digest: str | None, *, timeout: float, keep: int) -> None:
        assert step.ballot is not None
        self._connection = connection
        self._step = step
        self._ballot = step.ballot
        self._body = dumps(step)
        check_size("the decision", len(self._body), MAX_DECISION_BYTES)
        self._digest = digest
        # A short credential could be guessed from its digest, so that is encrypted too.
        self._kept_digest = connection.vault.seal(digest) if digest and self._ballot.sealed else digest
        self._deadline = time.monotonic() + timeout
        self._keep = max(keep, int(timeout) * 2)

    async def until_receipt(self) -> tuple[Receipt, Proof | None]:
        with self._connection.listener.mailbox(self._ballot.id) as mailbox:
            while True:
                outcome, stored, head = await self._queue()
                if outcome == "unknown":
                    return UNKNOWN, None
                if head:
                    await self._bind_to_request(head)
                left = self._deadline - time.monotonic()
                if not stored and left > 0:
                    stored = max(await mailbox.take(min(left, _POLL)), default=b"")
                if stored or left <= 0:
                    proof = {"ballot": self._ballot.id, "receipt": stored.decode()} if head else None
                    return _decode_receipt(stored) if stored else QUEUED, proof

    async def _queue(self) -> Queued:
        while True:
            queued = await self._connection.runs.queue_decision(
                run_id=self._step.run,
                ballot=self._ballot.id,
                body=self._body,
                keep=self._keep,
                tenant=self._connection.tenant,
                digest=self._kept_digest,
            )
            if queued.outcome != "conflict":
                return queued
            if not self._is_this_decision(earlier := queued.detail.decode()):
                raise conflict("decision")
            self._kept_digest = earlier

    def _is_this_decision(self, kept_digest: str) -> bool:
        """Redis cannot tell for an encrypted digest, which differs each time."""
        with suppress(ConfigurationError):
            return self._ballot.sealed is not None and self._connection.vault.open(kept_digest) == self._digest
        return False

    async def _bind_to_request(self, stored: StoredHead) -> None:
        """A failover may lose the request too, and open another under its id. A repeat must not say yes to that one."""
        if self._ballot.digest is None and self._ballot.verdict != "reject":
            head = await self._connection.runs.open(self._step.run, stored)
            request = head.run.request(self._ballot.request) if head else None
            self._ballot = structs.replace(self._ballot, digest=request.digest if request else "")
            self._body = dumps(structs.replace(self._step, ballot=self._ballot))


async def _sealed(connection: Connection, ballot: Ballot, run_id: str) -> Ballot:
    """Encrypts a value that may hold a credential, before it reaches a stream."""
    if ballot.value is None or await connection.runs.load(run_id, tenant=connection.tenant) is None:
        return ballot
    history = await connection.runs.request_history(ballot.request)
    if history is None or not history.request.takes_credential:
        return ballot
    return structs.replace(ballot, value=None, sealed=connection.vault.seal(ballot.value))
