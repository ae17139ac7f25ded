"""Putting a text through guardrails while it is still being written."""

import logging
from collections.abc import Sequence
from typing import Any

from interlock.agents.callbacks import call_within
from interlock.agents.guardrail import Guardrail, GuardrailResult, Setting, result_of
from interlock.agents.values.scrubbing import masked_text, settled_length, spellings_of
from interlock.schemas.text import storable

log = logging.getLogger("interlock.guardrail")

# Held text that is longer must grow by a quarter before it is read again, or the time would be quadratic.
_ALWAYS_READ_AGAIN = 512


def checks_in_pieces(kind: type[Guardrail]) -> bool:
    """A subclass that changes the check does not inherit its parent's promise."""
    declarer = next(each for each in kind.__mro__ if "settled" in vars(each))
    changed = {name for each in kind.__mro__[: kind.__mro__.index(declarer)] for name in vars(each)} - {"__init__"}
    return declarer is not Guardrail and not any(callable(getattr(declarer, name, None)) for name in changed)


class SecretMasking(Guardrail):
    """`scrub`, as the first of a sieve's guardrails."""

    def __init__(self, secrets: Sequence[Any]) -> None:
        self._spellings = spellings_of(secrets)

    def check(self, text: str) -> GuardrailResult:
        return GuardrailResult(True, text=masked_text(text, self._spellings))

    def settled(self, text: str) -> int:
        return settled_length(text, self._spellings)


class Sieve:
    """Each guardrail gets what the one before has let through. Once one fails a piece, nothing more comes out."""

    def __init__(self, guardrails: Sequence[Guardrail], setting: Setting | None = None) -> None:
        self._stages = [_Stage(guardrail, setting) for guardrail in guardrails]
        self._stopped = False

    async def add(self, text: str, *, last: bool = False) -> str:
        """Returns the checked text that may now be shown."""
        for stage in self._stages:
            passed = None if self._stopped else await stage.add(text, last)
            self._stopped, text = passed is None, passed or ""
        return text


class _Stage:
    def __init__(self, guardrail: Guardrail, setting: Setting | None) -> None:
        self._guardrail = guardrail
        self._setting = setting
        self._held: list[str] = []
        self._awaited = 1

    async def add(self, text: str, last: bool) -> str | None:
        self._held.append(text)
        self._awaited -= len(text)
        if self._awaited > 0 and not last:
            return ""
        text = "".join(self._held)
        cut = len(text) if last else await self._cut(text)
        if cut is None:
            return None
        piece, rest = text[:cut], text[cut:]
        self._held, self._awaited = [rest], len(rest) // 4 if len(rest) > _ALWAYS_READ_AGAIN else 1
        if not piece:
            return ""
        result = await result_of(self._guardrail, piece, self._setting)
        return storable(piece if result.text is None else result.text) if result.passed else None

    async def _cut(self, text: str) -> int | None:
        guardrail = self._guardrail
        try:
            cut = await call_within(guardrail.timeout, guardrail.settled, text)
            if type(cut) is int and 0 <= cut <= len(text):
                return cut
            trouble = "returned no position in the text"
        except Exception as error:
            trouble = f"raised {type(error).__name__}"  # its message may quote the text
        log.warning("settled() of guardrail %s %s, so the answer waits for the whole check", guardrail.name, trouble)
        return None
