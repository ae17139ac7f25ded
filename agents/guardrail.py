"""Guardrails: checks on text that goes to a model or comes from one."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import structs

from interlock.agents.callbacks import call_user, call_within
from interlock.agents.checks import check_flag
from interlock.agents.tracing import UNTRACED, tracing
from interlock.schemas.errors import StateError
from interlock.schemas.files import File
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.messages import Screening
from interlock.schemas.text import storable

log = logging.getLogger("interlock.guardrail")


@dataclass(frozen=True)
class GuardrailResult:
    """`text` replaces what was checked, as in redaction. `retry` sends a failed answer back to the model."""

    passed: bool
    message: str = ""
    text: str | None = None
    retry: bool = False

    def __post_init__(self) -> None:
        check_flag("GuardrailResult.passed", self.passed)
        if not isinstance(self.message, str) or not isinstance(self.text, str | None):
            raise ValueError("GuardrailResult.message and GuardrailResult.text must be text")


_PASSED = GuardrailResult(True)


class Setting(NamedTuple):
    """What surrounds a model's text. Results are read on demand, since most guardrails never ask."""

    read_results: Callable[[], Awaitable[list[str]]]
    remark: bool = False


_setting: ContextVar[Setting | None] = ContextVar("interlock_guardrail_setting", default=None)


async def tool_results() -> list[str]:
    """In an output guardrail: what this run's tools have returned, as the model read it, without errors."""
    setting = _setting.get()
    if setting is None:
        raise StateError("tool results can be read only in an output guardrail, during a run")
    return await setting.read_results()


def is_remark() -> bool:
    """Whether the text being checked stands beside tool calls, and so is not the answer."""
    setting = _setting.get()
    return setting is not None and setting.remark


class Guardrail(ABC):
    """Implement `check`, which runs in a thread. For I/O, override `acheck` too. Past `timeout` seconds it blocks."""

    timeout: float = CHECK_TIMEOUT

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def check(self, text: str) -> GuardrailResult:
        """Passes, rewrites or blocks the text."""

    async def acheck(self, text: str) -> GuardrailResult:
        """Override this for a check that awaits I/O."""
        return await call_user(self.check, text)  # type: ignore[no-any-return]

    def settled(self, text: str) -> int:
        """Override this to let answers stream: how many characters at the start of `text` can be checked alone.

        Whatever follows, checking that piece and the rest apart must come to the same as checking them together.
        """
        return 0


class AsyncGuardrail(Guardrail):
    """A guardrail that has only an async form."""

    def check(self, text: str) -> GuardrailResult:
        """Passes, rewrites or blocks the text."""
        return asyncio.run(self.acheck(text))

    @abstractmethod
    async def acheck(self, text: str) -> GuardrailResult:
        """Override this for a check that awaits I/O."""


class CallableGuardrail(AsyncGuardrail):
    """A guardrail made of a sync or async function that returns a bool or a `GuardrailResult`."""

    def __init__(self, fn: Callable[[str], Any], *, message: str = "blocked by a guardrail") -> None:
        if not callable(fn):
            raise ValueError(f"CallableGuardrail needs a function, not {fn!r}")
        self._fn = fn
        self._failed = GuardrailResult(False, message)

    @property
    def name(self) -> str:
        return getattr(self._fn, "__name__", super().name)

    async def acheck(self, text: str) -> GuardrailResult:
        """Override this for a check that awaits I/O."""
        result = await call_user(self._fn, text)
        if isinstance(result, bool):
            return _PASSED if result else self._failed
        if isinstance(result, GuardrailResult) and not result.passed and not result.message:
            return GuardrailResult(False, self._failed.message, retry=result.retry)
        return result  # type: ignore[no-any-return]


async def screen(guardrails: Sequence[Guardrail], text: str, setting: Setting | None = None) -> Screening:
    """Runs them in order, each on what the one before left. An exception, a timeout or an odd result blocks."""
    rewritten_by: tuple[str, ...] = ()
    for guardrail in guardrails:
        with spans.guardrail(guardrail.name) if (spans := tracing()) else UNTRACED as span:
            result = await result_of(guardrail, text, setting)
            if span:
                span.judged("failed" if not result.passed else "passed" if result.text in (None, text) else "rewrote")
        if not result.passed:
            message = storable(result.message)[:2000] or f"blocked by {guardrail.name}"
            return Screening(text, rewritten_by, guardrail.name, message, result.retry is True)
        if result.text is not None and result.text != text:
            text, rewritten_by = storable(result.text), (*rewritten_by, guardrail.name)
    return Screening(text, rewritten_by)


async def screen_names(guardrails: Sequence[Guardrail], files: Sequence[File]) -> tuple[File, ...]:
    """A name that does not pass is dropped. It blocks nothing, since a check of topic or length fails any name."""

    async def screened(file: File) -> File:
        screening = await screen(guardrails if file.name else (), file.name or "")
        return structs.replace(file, name=None if screening.tripped else screening.text or None)

    return tuple(await asyncio.gather(*map(screened, files)) if guardrails and files else files)


async def result_of(guardrail: Guardrail, text: str, setting: Setting | None) -> GuardrailResult:
    token = _setting.set(setting)
    try:
        result = await call_within(guardrail.timeout, guardrail.acheck, text)
        if isinstance(result, GuardrailResult):
            return result
        trouble = f"returned {type(result).__name__}, not a GuardrailResult"
    except TimeoutError:
        trouble = "did not answer in time"
    except Exception as error:
        # Only the type: the message may quote the text that is being blocked.
        trouble = f"raised {type(error).__name__}"
    finally:
        _setting.reset(token)
    log.warning("guardrail %s %s, so the text is blocked", guardrail.name, trouble)
    return GuardrailResult(False, f"guardrail {guardrail.name} {trouble}")
