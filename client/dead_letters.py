"""`client.dead_letters`: messages that were given up, to be sent again or dropped."""

import asyncio
import re

from interlock.broker.stores.connection import Facet
from interlock.broker.stores.lanes import DeadLetter
from interlock.broker.stores.runs import given
from interlock.schemas.codec import UNREADABLE
from interlock.schemas.errors import StateError
from interlock.schemas.ids import new_token
from interlock.schemas.run import Op
from interlock.schemas.steps import Step, decode_step

_ID = re.compile(r"([0-9]{1,4})/([!-~]+)/([0-9]{1,18}-[0-9]{1,18})")


class AsyncDeadLetters(Facet):
    """They belong to the operator: a client that is confined to a tenant sees none."""

    async def retry(self, letter_id: str) -> DeadLetter:
        """Puts the message back in its lane and removes the letter, in one step."""
        letter = await self._find(letter_id)
        if not letter.lane.startswith("queue:"):
            await self._check_retry(letter)
        return await self._settle(letter, retry=True)

    async def drop(self, letter_id: str) -> DeadLetter:
        """Removes the letter for good."""
        return await self._settle(await self._find(letter_id), retry=False)

    async def list(self, *, limit: int = 100) -> list[DeadLetter]:
        """Oldest first."""
        if type(limit) is not int or limit < 1:
            raise ValueError(f"limit must be a whole number above 0, not {limit!r}")
        connection = self._connection()
        partitions = await connection.directory.partitions(None) if connection.tenant is None else []
        found = await asyncio.gather(*(connection.lanes.dead_letters(at, limit=limit) for at in partitions))
        return sorted((letter for letters in found for letter in letters), key=lambda letter: letter.at)[:limit]

    async def _find(self, letter_id: str) -> DeadLetter:
        connection = self._connection()
        if connection.tenant is None and (parts := _ID.fullmatch(letter_id.strip())):
            for letter in await connection.lanes.dead_letters(int(parts[1]), limit=1, lane=parts[2], id=parts[3]):
                return letter
        raise _unknown(letter_id)

    async def _check_retry(self, letter: DeadLetter) -> None:
        step = _step_of(letter)
        if step is None:
            raise StateError(f"dead letter {letter.id} cannot be read, so it can only be dropped")
        try:
            head = await self._connection().runs.load(step.run)
        except UNREADABLE:
            raise StateError(f"run {step.run} cannot be read, so its dead letter can only be dropped") from None
        if head is None:
            raise StateError(f"run {step.run} has been deleted, so its dead letter can only be dropped")
        if step.main_line and head.run.ended:
            raise StateError(
                f"run {step.run} has already ended, so its step cannot be retried; `interlock retry {step.run}` "
                f"goes on with it if it failed, and `interlock fork {step.run} CHECKPOINT` starts a new run"
            )

    async def _settle(self, letter: DeadLetter, *, retry: bool) -> DeadLetter:
        step = _step_of(letter)
        channel = step.note if step is not None and step.op is Op.NOTIFY and not step.n else None
        input = given(token=new_token(), lane=letter.lane, id=letter.entry_id, retry=retry, channel=channel)
        if not await self._connection().runner.call("settle_dead_letter", letter.partition, input):
            raise _unknown(letter.id)
        return letter


def _step_of(letter: DeadLetter) -> Step | None:
    try:
        return decode_step(letter.body)
    except UNREADABLE:
        return None


def _unknown(letter_id: str) -> StateError:
    return StateError(
        f"there is no dead letter {letter_id!r:.200}; it may have been retried or dropped, "
        "and `interlock dead-letters list` lists the rest"
    )
