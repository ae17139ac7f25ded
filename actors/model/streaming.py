"""Passing a model's text to a run's followers while it is being written."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator

from interlock.actors.gates.replies import setting_of
from interlock.actors.runtime.job import Job
from interlock.agents.callbacks import EXITS_AS_ERRORS
from interlock.agents.pieces import SecretMasking, Sieve, checks_in_pieces
from interlock.models.ticks import Tick, at_tick
from interlock.schemas.events import Delta
from interlock.schemas.ids import new_token
from interlock.schemas.limits import MAX_REPLY_BYTES, check_size
from interlock.schemas.messages import LLMResponse
from interlock.schemas.text import storable

_AFTER_READING = 0.004  # of a tick, when a remote model's text has just come
_WITHOUT_FOLLOWERS = 1.0
_REPEAT_EVERY = 1.0
_REPEATED_CHARACTERS_A_SECOND = 20_000


def may_stream(job: Job) -> bool:
    """A reply that can pass a secret to a tool may quote it first, and only the call shows that it is one."""
    return not job.agent.takes_secrets and all(checks_in_pieces(type(each)) for each in job.agent.output_guardrails)


def _sieve_of(job: Job) -> Sieve | None:
    """The checks of the whole reply, in their order."""
    guardrails = list(job.agent.output_guardrails)
    if secrets := job.secrets.known():
        guardrails.insert(0, SecretMasking(secrets))
    return Sieve(guardrails, setting_of(job)) if guardrails else None


class Broadcast:
    """Between two sendings it has no task, since a worker may hold thousands."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._attempt = new_token()
        self._sieve = _sieve_of(job)
        self._written: list[str] = []
        self.size = 0
        self._taken = 0
        self._shown: list[str] = []
        self._shown_size = 0
        self._followers: bytes | None = None
        self._repeated = 0.0
        self._context = contextvars.copy_context()
        self._sending: asyncio.Task[None] | None = None
        self._tick: Tick | None = None

    async def collect(self, stream: AsyncIterator[object]) -> object:
        """Returns the stream's last item, which is the whole reply."""
        reply = None
        try:
            with EXITS_AS_ERRORS:
                async for item in stream:
                    if isinstance(item, str):
                        self._add(item)
                    else:
                        reply = item
                text = "".join(self._written)
                reply = LLMResponse(content=text) if reply is None else reply
                if self._sending is not None:
                    await self._sending
                self._stop()
                if self._written:
                    # If the reply holds more than was streamed, what is held back may be half of something.
                    await self._pass_on(last=getattr(reply, "content", None) == text)
        finally:
            self._stop()
        return reply

    def _add(self, piece: str) -> None:
        self._written.append(storable(piece))
        self.size += len(piece)
        check_size("the model's reply", self.size, MAX_REPLY_BYTES)
        if len(self._written) == 1:
            self._repeated = time.monotonic()
            self._start_sending()

    def _start_sending(self) -> None:
        self._sending = asyncio.create_task(self._send_and_rest(), context=self._context)

    def _stop(self) -> None:
        if self._sending is not None:
            self._sending.cancel()
        if self._tick is not None:
            self._tick.cancel(self._start_sending)

    async def _send_and_rest(self) -> None:
        """A failure stays in its task, for `collect` to raise."""
        await self._pass_on(last=False)
        rest = _WITHOUT_FOLLOWERS if self._followers == b"" else 0
        self._sending, self._tick = None, at_tick(self._start_sending, after=rest, offset=_AFTER_READING)

    async def _pass_on(self, *, last: bool) -> None:
        pieces, self._taken = self._written[self._taken :], len(self._written)
        if self._sieve is not None:
            pieces = [await self._sieve.add("".join(pieces), last=last)]
        # Redis sees no new follower when one joins through a client that has followed before, and notices get lost.
        pause = max(_REPEAT_EVERY, self._shown_size / _REPEATED_CHARACTERS_A_SECOND)
        if repeat := time.monotonic() - self._repeated >= pause:
            self._repeated = time.monotonic()
        await self._show(pieces, repeat=repeat)

    async def _show(self, pieces: list[str], *, repeat: bool) -> None:
        start, followers, text = self._shown_size, self._followers, "".join(pieces)
        self._shown += pieces  # not a copy, since the adapter keeps them too
        self._shown_size += len(text)
        if followers == b"":
            await self._send(0, "")  # only to learn of one
        elif text and not (repeat and start):
            await self._send(start, text)
        # A new follower needs the beginning. The others skip what they have.
        if self._followers and (start or followers == b"") and (repeat or followers != self._followers):
            await self._send(0, "".join(self._shown))

    async def _send(self, offset: int, text: str) -> None:
        run = self._job.run
        self._followers = await self._job.services.runs.publish_delta(
            run.id, Delta(run.seq, self._attempt, offset, text)
        )
