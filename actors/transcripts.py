"""A worker's cache of conversations. Journals only grow, so a cached one is never wrong, only behind."""

from collections import OrderedDict
from collections.abc import Sequence

from interlock.broker.runs import RunStore
from interlock.broker.session_store import SessionStore
from interlock.schemas.journal import Record
from interlock.schemas.messages import Message
from interlock.schemas.run import Run
from interlock.schemas.transcript import Transcript

MAX_CACHED_BYTES = 32 * 1024 * 1024


class Transcripts:
    def __init__(self, runs: RunStore, sessions: SessionStore) -> None:
        self._runs = runs
        self._sessions = sessions
        self._cached: OrderedDict[str, Transcript] = OrderedDict()
        self._size = 0

    async def conversation(self, run: Run) -> list[Message]:
        """The session's history, then the run's own messages."""
        transcript = await self._caught_up(run.id, run.seq)
        if transcript.history is None:
            transcript.history = await self._sessions.history(run) if run.history else []
            transcript.size += sum(len(message.content) for message in transcript.history)
        self._keep(run.id, transcript)
        return transcript.history + transcript.messages

    async def final_messages(self, run: Run, uncommitted: Sequence[Record]) -> list[Message]:
        """The run's own messages as they will be once these last records are in."""
        transcript = await self._caught_up(run.id, run.seq - len(uncommitted))
        for record in uncommitted:
            transcript.add(record)
        return transcript.messages

    def committed(self, run: Run, records: Sequence[Record]) -> None:
        transcript = self._pop(run.id)
        if run.resting:
            transcript.history = None  # the session may be pruned during the wait
        if not run.ended:
            for record in records:
                transcript.add(record)
            self._keep(run.id, transcript)

    async def _caught_up(self, run_id: str, seq: int) -> Transcript:
        """Takes the transcript out of the cache."""
        transcript = self._pop(run_id)
        if transcript.seq < seq:
            async for record in self._runs.journal(run_id, after=transcript.seq):
                transcript.add(record)
        return transcript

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
