"""A worker's cache of conversations. A failover can take back a journal's last records, so hashes say what is valid."""

from collections import OrderedDict

from interlock.actors.transitions.change import Change
from interlock.broker.stores.runs import RunStore
from interlock.broker.stores.sessions import SessionStore
from interlock.schemas.codec import Attached, dumps, encode
from interlock.schemas.commit import SessionEnd
from interlock.schemas.errors import ErrorCode
from interlock.schemas.limits import MIB
from interlock.schemas.messages import Message, last_mentions
from interlock.schemas.run import Run, speaker_key
from interlock.schemas.summaries import REFUSAL, REFUSED, History, Summary
from interlock.schemas.transcript import Transcript

MAX_CACHED_BYTES = 32 * MIB
_MOST_IN_ONE_COMMIT = 2 * MIB


class Transcripts:
    def __init__(self, runs: RunStore, sessions: SessionStore) -> None:
        self._runs = runs
        self._sessions = sessions
        self._cached: OrderedDict[str, Transcript] = OrderedDict()
        self._size = 0

    async def messages(self, run: Run) -> list[Message]:
        """The run's own."""
        transcript = await self._caught_up(run.id, run.chain)
        self._keep(run.id, transcript)
        return list(transcript.messages)

    async def conversation(self, run: Run, *, whole: bool) -> tuple[History, list[Message]]:
        """The session's history and the run's own messages. Unless `whole`, a summary stands for the first of them."""
        transcript = await self._caught_up(run.id, run.chain)
        if transcript.history is None or transcript.has_waited:
            summary = Summary() if whole else transcript.summary
            transcript.history = await self._sessions.summarised(run, summary, transcript.history)
            transcript.history_size, transcript.has_waited = transcript.history.size, False
        self._keep(run.id, transcript)
        history = transcript.history
        return history._replace(room=transcript.room or history.room), list(transcript.messages)

    async def session_end(self, change: Change) -> SessionEnd:
        """What the run leaves in its session once this change, which ends it, is committed."""
        run = change.run
        transcript, saved = await self._caught_up(run.id, change.before.chain), 0
        if transcript.size > _MOST_IN_ONE_COMMIT:  # in the journal's order, which no later record can change
            saved = len(transcript.arrivals)
            await self._sessions.save_ahead(run, transcript.arrivals)
        for record in change.records:
            transcript.add(record)
        unsaved = transcript.arrivals[saved:] if saved else transcript.messages
        messages = [Attached(encode(each)) for each in unsaved]
        always = {name: dumps(by) for name, by in run.always.items()}
        if run.handed_to:
            always[speaker_key(run.agent)] = dumps([run.handed_to])
        if run.stop_reason == REFUSED:
            messages.append(Attached(encode(REFUSAL)))
        files, views = last_mentions(unsaved), _views_left(run, transcript)
        return SessionEnd(run.scope.key(), dumps(run.scope), messages, always, files, *views, run.called)

    def committed(self, change: Change) -> None:
        run = change.run
        transcript = self._pop(run.id)
        if run.resting:
            transcript.has_waited = True
        if not run.ended:
            for record in change.records if transcript.chain == change.before.chain else ():
                transcript.add(record)
            self._keep(run.id, transcript)

    async def _caught_up(self, run_id: str, chain: str) -> Transcript:
        """Takes the transcript out of the cache."""
        transcript = self._pop(run_id)
        if transcript.chain == chain:
            return transcript
        records = [record async for record in self._runs.journal(run_id, after=max(transcript.seq - 1, 0))]
        if transcript.seq and (not records or records[0].hash != transcript.chain):
            transcript, records = Transcript(), [record async for record in self._runs.journal(run_id)]
        transcript.has_waited = True  # for all that this worker knows
        for record in records:
            transcript.add(record)
        return transcript

    def _pop(self, run_id: str) -> Transcript:
        transcript = self._cached.pop(run_id, None) or Transcript()
        self._size -= transcript.size + transcript.history_size
        return transcript

    def _keep(self, run_id: str, transcript: Transcript) -> None:
        if run_id in self._cached:
            self._pop(run_id)
        if transcript.size:
            self._cached[run_id] = transcript
            self._size += transcript.size + transcript.history_size
        while self._size > MAX_CACHED_BYTES and len(self._cached) > 1:
            self._pop(next(iter(self._cached)))


def _views_left(run: Run, transcript: Transcript) -> tuple[dict[str, str], str]:
    """Nothing that was given up in vain for a message that cannot fit."""
    summary, room = transcript.session_summary, transcript.room
    if run.error and run.error.code is ErrorCode.CONTEXT_EXCEEDED:
        return {}, ""
    views = {"summary": summary, "room": room if room and room.lasting else None}
    return {
        f"{name}:{run.agent}": dumps(view) for name, view in views.items() if view
    }, summary.since if summary else ""
