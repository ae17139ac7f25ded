"""Passing a model's text to a run's followers while it is being written."""

import asyncio
import time
from collections.abc import AsyncIterator

from interlock.actors.runtime.job import Job
from interlock.broker.transport.listener import Mailbox
from interlock.schemas.events import Delta
from interlock.schemas.ids import new_token
from interlock.schemas.limits import MAX_REPLY_BYTES, check_size
from interlock.schemas.messages import LLMResponse
from interlock.schemas.text import storable

_WITH_FOLLOWERS = 0.03
_WITHOUT_FOLLOWERS = 1.0
_REPEAT_EVERY = 1.0
_REPEATED_CHARACTERS_A_SECOND = 20_000


def may_stream(job: Job) -> bool:
    """Text that a guardrail or the masking of secrets has yet to see goes to nobody."""
    return not (job.agent.output_guardrails or job.agent.takes_secrets or job.run.sensitive or job.run.secrets)


class Broadcast:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._attempt = new_token()
        self._pieces: list[str] = []
        self.size = 0
        self._followers = b""
        self._sent = 0
        self._finished = False
        self._alarm = Mailbox()

    async def collect(self, stream: AsyncIterator[object]) -> object:
        """Returns the stream's last item, which is the whole reply."""
        sender, reply = None, None
        try:
            async for item in stream:
                if isinstance(item, str):
                    self._pieces.append(storable(item))
                    self.size += len(item)
                    check_size("the model's reply", self.size, MAX_REPLY_BYTES)
                    sender = sender or asyncio.create_task(self._send_all())
                else:
                    reply = item
            self._finished = True
            self._alarm.put(b"")
            if sender is not None:
                await sender
        finally:
            if sender is not None:
                sender.cancel()
        return LLMResponse(content="".join(self._pieces)) if reply is None else reply

    async def _send_all(self) -> None:
        repeated = time.monotonic()
        while True:
            last, text = self._finished, "".join(self._pieces)
            # Redis sees no new follower when one joins through a client that has followed before, and notices get lost.
            if time.monotonic() - repeated >= max(_REPEAT_EVERY, len(text) / _REPEATED_CHARACTERS_A_SECOND):
                self._sent, repeated = 0, time.monotonic()
            if self._sent < len(text):
                await self._send(text)
            if last and self._sent == len(text):
                return
            if not self._finished:
                await self._alarm.take(_WITH_FOLLOWERS if self._followers else _WITHOUT_FOLLOWERS)

    async def _send(self, text: str) -> None:
        run, start = self._job.run, self._sent
        delta = Delta(run.seq, self._attempt, start, text[start:])
        followers = await self._job.services.runs.publish_delta(run.id, delta)
        # A new follower needs the beginning. The others skip what they have.
        self._sent = 0 if start and followers != self._followers else len(text)
        self._followers = followers
