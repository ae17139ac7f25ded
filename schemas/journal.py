"""The journal: one hash-chained log per run, which is its checkpoint history, audit trail and event feed.

A record's hash covers the hash before it, its facts, and a salted digest of its payload. It does not cover the payload
itself, so an export can withhold a payload and retention can drop it while the chain stays whole.
"""

import hashlib
import hmac
from binascii import b2a_base64
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from interlock.schemas.codec import canonical
from interlock.schemas.keyring import key_name, keys_from_environment, named

# What stands for a text, and for the message of a run's error, once retention has dropped the payloads.
REMOVED = "(removed by retention)"
DROPPED_MESSAGE = "(dropped by retention)"


class Kind(StrEnum):
    RUN_STARTED = "run_started"
    INPUT = "input"
    GUARDRAIL = "guardrail"
    MODEL_CALLED = "model_called"
    MODEL_RETRY = "model_retry"
    MODEL_REPLY = "model_reply"
    SUMMARY = "summary"
    HANDOFF = "handoff"
    CALL_MADE = "call_made"
    CALL_DENIED = "call_denied"
    CALL_STARTED = "call_started"
    CALL_REWRITTEN = "call_rewritten"
    CALL_FINISHED = "call_finished"
    LATE_RESULT = "late_result"
    STEP_STARTED = "step_started"
    STEP_FINISHED = "step_finished"
    PROGRESS = "progress"
    REQUEST_OPENED = "request_opened"
    REQUEST_REMINDED = "request_reminded"
    REQUEST_ESCALATED = "request_escalated"
    REQUEST_SETTLED = "request_settled"
    DECISION = "decision"
    BREAK_GLASS = "break_glass"
    GRANT_REVOKED = "grant_revoked"
    RULES_APPLIED = "rules_applied"
    RUN_HELD = "run_held"
    RUN_RELEASED = "run_released"
    RUN_ENDED = "run_ended"
    RUN_RETRIED = "run_retried"
    CALL_REOPENED = "call_reopened"


class Record(Struct, omit_defaults=True):
    """One step of a run. `facts` hold no free text. `at` is Redis's time in ms.

    `payload_digest` is stored only once the payload has been dropped. `opaque` is a provider's own data, which only
    the model sees again. `key` names the audit key, where that is not the one of the record before.
    """

    seq: int
    kind: Kind
    at: int
    facts: dict[str, Any] = {}
    payload: dict[str, Any] | None = None
    salt: str = ""
    payload_digest: str = ""
    opaque: dict[str, Any] | None = None
    key: str = ""
    hash: str = ""

    @property
    def text_removed(self) -> bool:
        return self.payload is None and bool(self.payload_digest)

    def digest_of_payload(self) -> str:
        if self.payload is None:
            return self.payload_digest
        return _text(hashlib.sha256(self.salt.encode() + canonical(self.payload)).digest())


decode_record = msgspec.json.Decoder(Record).decode


class Chain:
    """Hashes records. With a key the hashes are HMACs, which nobody without the key can forge."""

    def __init__(self, key: str | None = None, fallbacks: Sequence[str] = ()) -> None:
        self._key = key.encode() if key else None
        self.name = key_name(key) if key else ""
        # Each key that may have hashed a stored record, by name.
        self.known = ({self.name: self} if key else {}) | {name: Chain(each) for name, each in named(fallbacks).items()}

    @classmethod
    def from_environment(cls) -> "Chain":
        return cls(*keys_from_environment("INTERLOCK_AUDIT_KEY"))

    @property
    def keyed(self) -> bool:
        return self._key is not None

    def has_keys(self, names: Iterable[str]) -> bool:
        return all(name in self.known for name in names)

    def fits_seal(self, seal: str | None, run_id: str, seq: int, last: str) -> bool:
        return any(each.seal(run_id, seq, last) == seal for each in self.known.values())

    def link(self, run_id: str, previous: str, record: Record) -> str:
        payload = record.digest_of_payload()
        return self.hash([run_id, previous, record.seq, record.kind, record.at, record.facts, payload])

    def seal(self, run_id: str, seq: int, last: str) -> str:
        """Marks a record as a run's last. No record holds it, so a journal that was cut short cannot show one."""
        return self.hash(["seal", run_id, seq, last])

    def hash(self, parts: list[Any]) -> str:
        data = canonical(parts)
        return _text(hmac.digest(self._key, data, "sha256") if self._key else hashlib.sha256(data).digest())


def _text(raw: bytes) -> str:
    return b2a_base64(raw, newline=False).rstrip(b"=").decode()
