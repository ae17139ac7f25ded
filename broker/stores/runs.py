"""Typed calls to the scripts that store and read runs."""

import asyncio
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

import msgspec
from cachetools import LRUCache
from msgspec import structs

from interlock.broker.cold.reader import Cold, Frozen
from interlock.broker.stores.bulk import read_part, resolved, staged, staged_files
from interlock.broker.transport.replicas import Proof, Replicas
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import ids
from interlock.schemas.codec import UNREADABLE, Attached, dumps, encode, started_call
from interlock.schemas.commit import Commit, NewRun
from interlock.schemas.damage import DamagedError, reading
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.events import Delta
from interlock.schemas.idempotency import conflict
from interlock.schemas.journal import Kind, Record, decode_record
from interlock.schemas.limits import MIB
from interlock.schemas.parts import Head, StoredHead, joined, split
from interlock.schemas.request_history import RequestHistory
from interlock.schemas.run import Run, decode_run

PAGE = 200
_LONG_ANSWER = 256
_CACHED_BYTES = 32 * MIB


class Committed(NamedTuple):
    """`detail` is the next step's entry if this worker keeps it, or why a start was refused."""

    outcome: Literal["ok", "conflict", "lost", "gone", "astray", "refused"]
    detail: str = ""
    head: Head | None = None
    quota: bytes = b""  # for the kept step's delivery


class Queued(NamedTuple):
    """`detail` is a sent ballot's receipt, empty until it is decided, or the digest with which a ballot conflicts.

    `stored` is the run's head, as the ballot found it, unless Redis is on its own.
    """

    outcome: Literal["sent", "conflict", "unknown"]
    detail: bytes = b""
    stored: StoredHead | None = None


class Misplaced(Exception):
    """The tenant has more shards than the client knew of, and nothing was stored."""


def given(**fields: object) -> dict[str, object]:
    """A script's input without its Nones, which Lua would read as true."""
    return {name: value for name, value in fields.items() if value is not None}


def refusal_of(why: str, detail: str, tenant: str) -> StateError:
    """For what `refuse_run` in new_run.lua says."""
    if why == "busy":
        return StateError(f"the session is busy with {detail}", code=ErrorCode.SESSION_BUSY)
    message = f"tenant {tenant!r} has {detail} runs queued, which is its max_queued; try later"
    return StateError(message, code=ErrorCode.BACKLOG_FULL)


def by_name(flat: list[bytes]) -> dict[str, bytes]:
    """A hash, which Redis gives as names and values in turn."""
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


async def read_hash(
    runner: ScriptRunner, partition: int, name: str, tenant: str | None = None, *, in_pages: bool = False
) -> dict[str, str]:
    found: dict[str, str] = {}
    cursor = "0" if in_pages else None
    while True:
        following, flat = await runner.call("read_hash", partition, given(name=name, tenant=tenant, cursor=cursor))
        found |= {field: value.decode() for field, value in by_name(flat).items()}
        if (cursor := str(int(following))) == "0":
            return found


async def read_stream(
    cold: Cold, script: str, partition: int, first: str, last: str, count: int, **input: object
) -> AsyncIterator[list[tuple[bytes, ...]]]:
    """Pages of a journal or a session. A row is an entry's id, its value, and with `index` its encoding."""

    async def instead(frozen: Frozen) -> list[object]:
        flat = await frozen.entries("journal" if script == "read_journal" else "messages", first, last)
        index = await frozen.hash("index") if input.get("index") else None
        return [False, flat, *([] if index is None else [[index.get(each, b"") for each in flat[::2]]])]

    while True:
        bounds = {"first": first, "last": last, "count": count}
        more, flat, *encodings = await cold.call(script, partition, input | bounds, instead)
        rows = list(zip(flat[::2], flat[1::2], *encodings, strict=True))
        for at in range(0, len(rows), count):
            yield rows[at : at + count]
        if not more:
            return
        first = f"({flat[-2].decode()}"


class RunStore:
    def __init__(self, cold: Cold) -> None:
        self._cold, self._runner = cold, cold.runner
        self.replicas = Replicas(cold.runner)
        self._parts: LRUCache[str, bytes] = LRUCache(_CACHED_BYTES, lambda body: len(body) + 256)

    async def submit(self, new: NewRun, *, digest: str | None = None, shards: int | None = None) -> str:
        """Returns once a failover would keep the run. `digest` stands for all that its idempotency key covers."""
        return await self.replicas.secure(
            ids.partition_of(new.run), "the run", lambda: self._submit(new, digest, shards)
        )

    async def _submit(self, new: NewRun, digest: str | None, shards: int | None) -> tuple[str, Proof | None]:
        values, bulk = await staged(self._runner, new.run, {"held": new.held})
        sent = structs.replace(new, held=values["held"]) if bulk else new
        if new.files:
            files, more = await staged_files(self._runner, ids.partition_of(new.run), new.run, new.files)
            sent, bulk = structs.replace(sent, files=files), bulk | more
        input = given(new=sent, digest=digest, bulk=bulk or None, shards=shards)
        outcome, *rest = await self._runner.call("submit", ids.partition_of(new.run), input)
        if outcome == b"unstaged":  # a failover has lost some of it
            return await self._submit(new, digest, shards)
        if outcome == b"misplaced":
            raise Misplaced
        if outcome == b"conflict":
            raise conflict("agent, input, file, scope, metadata, limit or requester")
        detail = rest[0].decode()
        if outcome != b"ok":
            raise refusal_of(outcome.decode(), detail, new.tenant)
        return detail, {"sent": new.run} if rest[1] else None

    async def commit(self, commit: Commit, before: Head, run: Run) -> Committed:
        """Stores `run` in the place of `before`. The result has the new head, or after a conflict the one that won."""
        commit.token, commit.version = ids.new_token(), before.version
        core, parts = split(run, before.parts, commit.token)
        commit.state, commit.in_parts = Attached(core), bool(parts)
        if max(len(run.output or ""), len(before.run.output or "")) > _LONG_ANSWER:
            commit.summary = Attached(encode(structs.replace(run, output=None)) if run.output and not parts else b"")
        if parts or before.parts:
            commit.new_parts = {name: Attached(encode(value)) for name, value in parts.values() if commit.token in name}
            commit.old_parts = [name for path, (name, _) in before.parts.items() if name not in parts.get(path, ())[:1]]
            self._parts.update(commit.new_parts)
        held = before.held if commit.held is None else commit.held
        if sum(map(len, (*commit.records, *commit.new_parts.values(), commit.held or b""))) > MIB:
            await self._stage(commit)
        if commit.files:
            commit.files, more = await staged_files(self._runner, ids.partition_of(run.id), run.id, commit.files)
            commit.bulk |= more
        outcome, *rest = await self._cold.call("commit", ids.partition_of(run.id), commit)
        if outcome == b"ok":
            return Committed("ok", rest[1].decode(), Head(int(rest[0]), run, held, parts), rest[2])
        if outcome == b"conflict":
            return Committed("conflict", head=await self.open(run.id, StoredHead(*rest[0])))
        return Committed(outcome.decode(), *(each.decode() for each in rest))

    async def _stage(self, commit: Commit) -> None:
        records = {f"record {commit.first_seq + n}": record for n, record in enumerate(commit.records)}
        values = records | commit.new_parts | ({"held": commit.held} if commit.held else {})
        values, commit.bulk = await staged(self._runner, commit.run, values)
        commit.records, commit.held = [values[role] for role in records], values.get("held", commit.held)
        commit.new_parts = {name: values[name] for name in commit.new_parts}

    async def stored(
        self, run_id: str, *, tenant: str | None = None, watcher: str | None = None, held: bool | None = None
    ) -> list[bytes]:
        """A `StoredHead`, or nothing. Only a step asks for the `held` text, and that brings a cold run back."""

        async def instead(frozen: Frozen) -> list[bytes]:
            if tenant not in (None, frozen.item.tenant):
                return []
            head = await frozen.hash("head")
            return [head[b"version"], head[b"state"], b"", b"|".join(await frozen.hash("parts"))]

        input = given(run=run_id, tenant=tenant, watcher=watcher, held=held)
        return list(await self._cold.call("load", ids.partition_of(run_id), input, None if held else instead))

    async def load(
        self, run_id: str, *, tenant: str | None = None, watcher: str | None = None, held: bool | None = None
    ) -> Head | None:
        earlier = None
        while stored := await self.stored(run_id, tenant=tenant, watcher=watcher, held=held):
            if head := await self.open(run_id, StoredHead(*stored)):
                return head
            if stored == earlier:
                raise msgspec.DecodeError(f"a part of the head of {run_id} is missing")
            earlier = stored
        return None

    async def open(self, run_id: str, stored: StoredHead) -> Head | None:
        """Exactly that head, with its parts. None if it came empty, or a commit has replaced one of them since."""
        held = stored.held and await resolved(self._cold, run_id, stored.held)
        if stored.held and not held:
            return None
        if not stored.names:
            return Head(int(stored.version), decode_run(stored.state), held) if stored.state else None
        bodies = {name: self._parts.get(name, b"") for name in stored.names.decode().split("|")}
        if missing := [name for name, body in bodies.items() if not body]:
            bodies |= zip(missing, await asyncio.gather(*(self._part(run_id, name) for name in missing)), strict=True)
        return joined(stored, held, bodies) if all(bodies.values()) else None

    async def _part(self, run_id: str, name: str) -> bytes:
        stored = await read_part(self._cold, run_id, name)
        self._parts[name] = body = await resolved(self._cold, run_id, stored)
        return body

    async def safe_head(self, run_id: str) -> tuple[bool, Run | None]:
        """Whether Redis replicates, and if so the run as a failover would leave it. Waits as long as that takes."""
        while row := await self.replicas.safe_head(run_id):
            stored = StoredHead(*row)
            if (head := await self.open(run_id, stored)) or not stored.state:
                return True, head.run if head else None
        return False, None

    async def journal(
        self, run_id: str, *, after: int = 0, page: int = PAGE, damaged: list[int] | None = None
    ) -> AsyncIterator[Record]:
        """Raises `DamagedError` at a record that cannot be decoded, unless there is a list for their numbers."""
        partition = ids.partition_of(run_id)
        async for rows in read_stream(self._cold, "read_journal", partition, str(after + 1), "+", page, run=run_id):
            for entry, stored in rows:
                try:
                    body = await resolved(self._cold, run_id, stored)
                    if stored and not body:  # retention has just dropped it
                        continue
                    record = decode_record(body)
                except (*UNREADABLE, ValueError) as error:
                    seq = int(entry.partition(b"-")[0])
                    if damaged is None:
                        raise DamagedError.of(run_id, seq) from error
                    damaged.append(seq)
                else:
                    yield record

    async def started_calls(self, run_id: str) -> set[str]:
        """Every call that the run or one of its children has started."""
        found = set()
        async for record in self.journal(run_id):
            if record.kind is Kind.CALL_STARTED and record.payload is not None:
                found.add(started_call(record.facts["tool"], record.payload["arguments"]))
                if "child" in record.facts:
                    found |= await self.started_calls(record.facts["child"])
        return found

    async def request_history(self, request_id: str) -> RequestHistory | None:
        run_id, seq = ids.locate_request(request_id)
        history = None
        async for record in self.journal(run_id, after=max(seq - 1, 0), page=16):
            with reading(run_id, record.seq):
                if history is not None:
                    history.add(record)
                elif record.kind is Kind.REQUEST_OPENED and record.seq == seq:
                    history = RequestHistory(record)
            if history is None or history.settlement is not None:
                break
        return history

    async def queue_decision(
        self, *, run_id: str, ballot: str, body: str, keep: int, tenant: str | None, digest: str | None
    ) -> Queued:
        input = given(run=run_id, ballot=ballot, body=body, keep=keep, tenant=tenant, digest=digest)
        outcome, *rest = await self._cold.call("decide", ids.partition_of(run_id), input)
        return Queued(outcome.decode(), *rest[:1], *(StoredHead(*row) for row in rest[1:]))

    async def publish_delta(self, run_id: str, delta: Delta) -> bytes:
        """Returns a value that changes when the run's followers do, and is empty while it has none."""
        input = {"run": run_id, "delta": dumps(delta)}
        return bytes(await self._runner.call("publish_delta", ids.partition_of(run_id), input))
