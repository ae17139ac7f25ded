"""The audit export: journal records as plain dicts, trailers that seal them, and the offline check of both."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from interlock.schemas.codec import as_json, canonical
from interlock.schemas.journal import Chain, Kind, Record
from interlock.schemas.keyring import keys_from_environment
from interlock.schemas.requests import RequestKind
from interlock.schemas.run import LIVE, Run, RunStatus

Line = dict[str, Any]

TRAILER = "trailer"
_ADD_THE_KEY = "add that key to INTERLOCK_AUDIT_KEY_FALLBACKS"
KEY_NEEDED = "this export is keyed, so the audit key is needed to verify it; set INTERLOCK_AUDIT_KEY"


class Seal(Struct, frozen=True, forbid_unknown_fields=True):
    """Where a run's head said that its journal ends."""

    seq: int
    chain: str
    seal: str | None
    status: str


class Trailer(Struct, kw_only=True, forbid_unknown_fields=True):
    """Closes the lines since the trailer before it. `runs` are the runs that were asked for, if any were named."""

    kind: Literal["trailer"] = "trailer"
    format: Literal[1]
    at: int
    tenant: str | None
    runs: list[str]
    heads: dict[str, Seal]
    lines: str
    previous: str
    final: bool
    keyed: bool
    hash: str = ""

    def hashed_by(self, chain: Chain) -> str:
        return chain.hash([TRAILER, {name: value for name, value in as_json(self).items() if name != "hash"}])


class _Origin(Struct):
    run_id: str
    keyed: bool = False


class Export:
    """Lays out one export. It remembers how far each run has been written."""

    def __init__(self, chain: Chain, *, tenant: str | None = None, runs: Sequence[str] = ()) -> None:
        self.written: dict[str, int] = {}
        self.unsealed: dict[str, Seal] = {}
        self._chain = chain
        self._tenant = tenant
        self._runs = list(runs)
        self._lines = hashlib.sha256()
        self._previous = ""
        self._has_keyed_run = False

    def line(self, run: Run, record: Record) -> Line:
        line: Line = {"run_id": run.id, "seq": record.seq, "kind": record.kind.value, "at": record.at}
        line["facts"] = record.facts
        if record.payload is not None and (not run.sensitive or _holds_only_a_call(record)):
            line |= {"payload": record.payload, "salt": record.salt}
        elif digest := record.digest_of_payload():
            line["payload_digest"] = digest
        line |= {"key": record.key} if record.key else {}
        line |= {"keyed": run.seal is not None, "hash": record.hash}
        self._lines.update(canonical(line))
        return line

    def reached(self, run: Run) -> None:
        """Notes that the run's records have been written up to this head."""
        self.written[run.id] = run.seq
        self.unsealed[run.id] = Seal(run.seq, run.chain, run.seal, run.status.value)
        self._has_keyed_run |= run.seal is not None

    def trailer(self, at: int, *, final: bool) -> Line:
        # A keyed trailer on unkeyed runs would verify neither with the key nor without it.
        keyed = self._chain.keyed and (self._has_keyed_run or not any(self.written.values()))
        trailer = Trailer(
            format=1,
            at=at,
            tenant=self._tenant,
            runs=self._runs,
            heads=self.unsealed,
            lines=self._lines.hexdigest(),
            previous=self._previous,
            final=final,
            keyed=keyed,
        )
        self._previous = trailer.hash = trailer.hashed_by(self._chain if keyed else Chain())
        self.unsealed, self._lines = {}, hashlib.sha256()
        return dict(as_json(trailer))


def export_of(run: Run, records: Iterable[Record], chain: Chain, at: int) -> list[Line]:
    """The whole export of one run."""
    export = Export(chain, runs=[run.id])
    lines = [export.line(run, record) for record in records]
    export.reached(run)
    return [*lines, export.trailer(at, final=True)]


def _holds_only_a_call(record: Record) -> bool:
    """Such a payload has its secret arguments masked. In free text, a secret may not have been recognised."""
    if record.kind is Kind.REQUEST_OPENED:
        return record.facts.get("request_kind") in (RequestKind.APPROVAL, RequestKind.IN_DOUBT)
    if record.kind is Kind.REQUEST_SETTLED:
        return set(record.payload or ()) == {"arguments"}
    return record.kind in (Kind.CALL_STARTED, Kind.CALL_REWRITTEN)


def verify_audit(records: Iterable[Line], *, key: str | None = None) -> list[str]:
    """What is wrong with an export; `[]` when it is whole.

    `key` defaults to `INTERLOCK_AUDIT_KEY`. The keys in `INTERLOCK_AUDIT_KEY_FALLBACKS` count either way.
    """
    verifier = Verifier(key)
    for number, line in enumerate(records, 1):
        verifier.read(line, f"record {number}")
    return verifier.conclude()


class Verifier:
    """Checks an export line by line, so that it need not fit in memory."""

    def __init__(self, key: str | None = None) -> None:
        if key is not None and (not isinstance(key, str) or not key.strip()):
            raise ValueError("key must be the audit key as text, or None")
        self._keys = Chain(*keys_from_environment("INTERLOCK_AUDIT_KEY", key))
        self.chain = next(iter(self._keys.known.values()), self._keys)
        self._key_of: dict[str, str] = {}
        self._ended_as: dict[str, object] = {}
        self._missing_keys: set[str] = set()
        self.problems: list[str] = []
        self.records = 0
        self.tips: dict[str, tuple[int, str]] = {}
        self.trailer: Trailer | None = None
        self._unsealed: set[str] = set()
        self._unkeyed: set[str] = set()
        self._lines = hashlib.sha256()
        self._needs_key = False
        self._key_fits = False

    @property
    def _candidates(self) -> Iterable[Chain]:
        return self._keys.known.values() or [self.chain]

    def read(self, line: object, place: str) -> None:
        try:
            if isinstance(line, dict) and line.get("kind") == TRAILER:
                found = self._read_trailer(msgspec.convert(line, Trailer))
            else:
                found = self._read_record(msgspec.convert(line, _Origin), msgspec.convert(line, Record))
                self._lines.update(canonical(line))
        except (ValueError, TypeError, RecursionError, msgspec.MsgspecError) as error:
            found = [f"not an audit record ({error})"]
        self.problems += [f"{place}: {problem}" for problem in found]

    def conclude(self) -> list[str]:
        if self._needs_key and not self.chain.keyed:
            return [KEY_NEEDED]
        problems = list(self.problems)
        if self._needs_key and problems and not self._key_fits:
            problems.insert(0, "no record fits this audit key: it is the wrong key, or the export was re-hashed")
        if self.trailer is None or self._unsealed:
            problems.append("the export does not end in a trailer, so it was cut off")
        return problems

    def _read_record(self, origin: _Origin, record: Record) -> list[str]:
        run = origin.run_id
        seq, previous = self.tips.get(run, (0, ""))
        self.records += 1
        self._needs_key |= origin.keyed
        self._unsealed.add(run)
        if record.seq <= seq:
            return [f"{run} has record {record.seq} after {seq}: it is duplicated or out of order"]
        self.tips[run] = record.seq, record.hash
        if record.kind in (Kind.RUN_ENDED, Kind.RUN_RETRIED):
            self._ended_as[run] = record.facts.get("status")
        if record.seq > seq + 1:
            return [f"{run} has record {record.seq} where {seq + 1} is due: a record is missing or out of order"]
        name = self._key_of[run] = record.key or self._key_of.get(run, "")
        if any(each.link(run, previous, record) == record.hash for each in self._candidates):
            self._key_fits = True
            return []
        if name and name not in self._keys.known:
            told, self._missing_keys = name in self._missing_keys, self._missing_keys | {name}
            return [] if told else [f"{run} and maybe others were hashed with the key named {name:.20}; {_ADD_THE_KEY}"]
        if not self.chain.keyed or Chain().link(run, previous, record) != record.hash:
            unnamed = f", or hashed with an earlier key; {_ADD_THE_KEY}" if origin.keyed and not name else ""
            return [f"record {record.seq} of {run} does not match its hash: it was edited{unnamed}"]
        known = run in self._unkeyed
        self._unkeyed.add(run)
        return [] if known else [f"{run} is not keyed: it was re-hashed, or written by a worker without the audit key"]

    def _read_trailer(self, trailer: Trailer) -> list[str]:
        self._needs_key |= trailer.keyed
        problems = [problem for run, head in trailer.heads.items() if (problem := self._check_head(run, head))]
        problems += [f"the trailer does not seal {run}" for run in sorted(self._unsealed - set(trailer.heads))]
        if trailer.hash not in map(trailer.hashed_by, self._candidates if trailer.keyed else [Chain()]):
            problems.append("the trailer does not match its hash: it was edited, or made with another key")
        # One run is vouched for by its own seal. Only a keyed trailer can vouch for a list of them.
        if self.chain.keyed and not trailer.keyed and (len(trailer.runs) != 1 or trailer.runs != list(self.tips)):
            problems.append("the trailer is not keyed, so runs may have been removed; export with INTERLOCK_AUDIT_KEY")
        if trailer.previous != (self.trailer.hash if self.trailer else ""):
            problems.append("the trailer does not follow the one before: a part is missing, or two exports are joined")
        if trailer.lines != self._lines.hexdigest() and not problems and not self.problems:
            problems.append("the records before this trailer were edited or reordered after they were exported")
        self.trailer, self._unsealed, self._lines = trailer, set(), hashlib.sha256()
        return problems

    def _check_head(self, run: str, head: Seal) -> str | None:
        seq, last = self.tips.setdefault(run, (0, ""))
        if seq != head.seq:
            return f"{run} should have {head.seq} records but has {seq}: records were removed, added or cut off"
        if last != head.chain:
            return f"the last record of {run} is not the one that its head names"
        if seq == 0:
            return None if head.status == RunStatus.QUEUED else f"{run} is {head.status} but has no records"
        self._needs_key |= head.seal is not None
        reported = run in self._unkeyed or self._key_of.get(run) in self._missing_keys
        if self.chain.keyed and not reported and not self._keys.fits_seal(head.seal, run, seq, last):
            return f"the seal of {run} does not fit: its journal was cut short or re-hashed"
        # A failed run is live again as soon as a client retries it, before any record says so.
        ended_as = self._ended_as.get(run)
        if head.status != ended_as and not (head.status in LIVE and ended_as in (None, RunStatus.FAILED)):
            return f"the head of {run} says that it is {head.status}, and its journal does not"
        return None
