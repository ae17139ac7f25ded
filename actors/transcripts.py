"""A worker's cache of conversations. Journals only grow, so a cached one is never wrong, only behind."""

from collections import OrderedDict
from collections.abc import Sequence

from interlock.broker.runs import RunStore
from interlock.schemas.journal import Record
from interlock.schemas.messages import Message
from interlock.schemas.run import Run
from interlock.schemas.transcript import Transcript

MAX_CACHED_BYTES = 32 * 1024 * 1024


class Transcripts:
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._cached: OrderedDict[str, Transcript] = OrderedDict()
        self._size = 0

    async def messages(self, run: Run) -> list[Message]:
        transcript = self._pop(run.id)
        if transcript.seq < run.seq:
            async for record in self._store.journal(run.id, after=transcript.seq):
                transcript.add(record)
        self._keep(run.id, transcript)
        return list(transcript.messages)

    def committed(self, run: Run, records: Sequence[Record]) -> None:
        transcript = self._pop(run.id)
        if not run.ended:
            for record in records:
                transcript.add(record)
            self._keep(run.id, transcript)

    def _pop(self, run_id: str) -> Transcript:
        transcript = self._cached.pop(run_id, None) or Transcript()
        self._size -= transcript.size
        return transcript

    def _keep(self, run_id: str, transcript: Transcript) -> None:
        self._pop(run_id)
        if transcript.size:
            self._cached[run_id] = transcript
            self._size += transcript.size
        while self._size > MAX_CACHED_BYTES and len(self._cached) > 1:
            self._pop(next(iter(self._cached)))
