"""Reading files back. They are written with the run, record or message that refers to them; see files.lua."""

import logging
from collections.abc import Mapping, Sequence

from cachetools import TTLCache
from msgspec import structs

from interlock.broker.cold.reader import Cold, Frozen
from interlock.broker.stores.runs import given
from interlock.schemas import ids
from interlock.schemas.files import File, described, digest_of, with_notes
from interlock.schemas.limits import MAX_FILES_BYTES, MAX_FILES_SHOWN, MIB
from interlock.schemas.messages import Message, files_in
from interlock.schemas.run import Run
from interlock.schemas.scope import Scope

log = logging.getLogger("interlock.files")

_CACHED_BYTES = 64 * MIB
_CACHED_SECONDS = 300


class FileStore:
    def __init__(self, cold: Cold) -> None:
        self._cold = cold
        self._cached: TTLCache[tuple[str, str], bytes] = TTLCache(
            _CACHED_BYTES, _CACHED_SECONDS, getsizeof=lambda data: len(data) + 512
        )

    async def read(self, partition: int, tenant: str, digest: str, holders: list[str] | None = None) -> bytes:
        """Empty if the file has gone, none of the `holders` has it, or its bytes have been changed."""
        data = b""
        for holder in holders or [""]:
            data = data or await self._read(partition, given(tenant=tenant, digest=digest, holder=holder or None))
        if data and digest_of(data) != digest:
            log.error("the stored file %s does not match its digest, and counts as lost", digest)
            return b""
        return data

    async def loaded(self, run: Run, messages: list[Message]) -> list[Message]:
        """For a model: with the bytes of the latest files, as many as a provider takes at once."""
        if not (files := files_in(messages)):
            return messages
        shown, room = [], MAX_FILES_BYTES
        for file in reversed(files[-MAX_FILES_SHOWN:]):
            if (room := room - file.size) >= 0:
                shown.append(file)
        found = {file.digest: file.data or await self._through_cache(run, file.digest) for file in shown}
        return _filled(messages, found, skip=len(files) - len(shown))

    async def in_full(self, partition: int, scope: Scope, messages: list[Message]) -> list[Message]:
        """For a caller: a session's messages, with the bytes of every file."""
        digests = {file.digest for file in files_in(messages)}
        return _filled(
            messages, {each: await self.read(partition, scope.tenant, each, [scope.key()]) for each in digests}
        )

    async def _read(self, partition: int, input: dict[str, object]) -> bytes:
        pieces: list[bytes] = []

        async def instead(frozen: Frozen) -> bytes:
            stored = await frozen.hash(f"file:{input['digest']}")
            pieces[:] = (stored[number] for number in sorted(stored, key=int))
            return b""

        while not pieces or len(pieces[-1]) == MIB:
            piece = await self._cold.call("read_file", partition, input | {"number": len(pieces)}, instead)
            pieces.append(piece)
        return b"".join(pieces)

    async def _through_cache(self, run: Run, digest: str) -> bytes:
        key = run.scope.tenant, digest
        if not (data := self._cached.get(key, b"")) and (data := await self.read(ids.partition_of(run.id), *key)):
            self._cached[key] = data
        return data


def _filled(messages: Sequence[Message], found: Mapping[str, bytes], skip: int = 0) -> list[Message]:
    """A note takes the place of each file that was not found, and of the first `skip`."""
    filled = list(messages)
    for index, message in enumerate(messages):
        files: list[File] = []
        notes = []
        for file in message.files:
            if (skip := skip - 1) >= 0:
                notes.append(f"A file is left out, to make room for later ones: {described(file)}")
            elif data := found[file.digest]:
                files.append(structs.replace(file, data=data))
            else:
                notes.append(f"A file is no longer stored: {described(file)}")
        if message.files:
            filled[index] = structs.replace(message, content=with_notes(message.content, notes), files=tuple(files))
    return filled
