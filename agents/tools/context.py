"""What a tool knows of its call, and how it asks a person."""

import asyncio
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from interlock.agents.policies import ApprovalPolicy
from interlock.agents.values.moments import with_local_formats
from interlock.agents.values.typed import from_json, schema_of, to_json
from interlock.agents.values.validation import Validator
from interlock.schemas.errors import HumanInputFailedError
from interlock.schemas.requests import Option, Question, Settled
from interlock.schemas.scope import Scope

_RISKS = ("low", "medium", "high", "critical")


@dataclass(frozen=True)
class Response:
    """How a person settled a question."""

    outcome: Settled
    value: Any = None
    note: str = ""


@dataclass(frozen=True)
class Review:
    """`content` is the reviewer's version if they edited it. A review is true only when approved."""

    approved: bool
    content: str
    note: str = ""

    def __bool__(self) -> bool:
        return self.approved


class Host(Protocol):
    """The worker's side of a context."""

    cancelled: bool

    @property
    def loop(self) -> asyncio.AbstractEventLoop: ...

    @property
    def steps(self) -> Sized: ...

    async def progress(self, text: str) -> None: ...

    async def step(self, name: str, fn: Callable[[], Any]) -> Any: ...

    async def ask(
        self, prompt: str, question: Question, approval: ApprovalPolicy | None, timeout: float | None
    ) -> Response: ...


class _Done(Coroutine[Any, Any, None]):
    """May be awaited, and unlike a real coroutine does not complain if it is not."""

    def send(self, value: Any, /) -> Any:
        raise StopIteration

    def throw(self, error: Any, *_: Any) -> Any:
        raise error

    def close(self) -> None:
        pass

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class Context:
    """Injected into a tool parameter that is annotated with it.

    `idempotency_key` is the same each time this call starts, so pass it to services that take one.
    `deps` is what the app's `lifespan` has yielded.

    A tool that asks must say `interactive=True`. It is entered again from its top after each answer, perhaps days later
    on another machine, so work ahead of a question goes in `step`. A question that times out raises
    `HumanInputTimeoutError`, and one that is declined raises `HumanInputFailedError`.
    """

    def __init__(
        self,
        host: Host,
        *,
        run_id: str,
        scope: Scope,
        metadata: dict[str, Any],
        idempotency_key: str,
        approved_by: tuple[str, ...],
        deps: Any = None,
    ) -> None:
        self._host = host
        self.run_id = run_id
        self.scope = scope
        self.metadata = metadata
        self.idempotency_key = idempotency_key
        self.approved_by = approved_by
        self.deps = deps

    @property
    def cancelled(self) -> bool:
        """Whether the run has been cancelled, or has otherwise ended, since this call started."""
        return self._host.cancelled

    def progress(self, text: str) -> Coroutine[Any, Any, None]:
        """Shows a line in the run's events and channels. An async tool awaits it, and a sync one just calls it."""
        showing = self._host.progress(str(text))
        with suppress(RuntimeError):
            if asyncio.get_running_loop() is self._host.loop:
                return showing
        asyncio.run_coroutine_threadsafe(showing, self._host.loop).result()
        return _Done()

    async def step(self, name: str, fn: Callable[[], Any]) -> Any:
        """Runs `fn`, sync or async, once. Its result comes back as JSON, now and each time the tool is entered.

        If `fn` raises, every entry gets the same `InterlockError`, which quotes the exception.
        """
        if not callable(fn):
            raise TypeError("ctx.step takes a function, not its result: ctx.step(name, lambda: ...)")
        return await self._host.step(str(name), fn)

    async def input(
        self,
        prompt: str,
        *,
        type: Any = str,
        schema: dict[str, Any] | None = None,
        timeout: float | None = None,
        approval: ApprovalPolicy | None = None,
    ) -> Any:
        """A value of `type`, or one that fits the JSON Schema `schema`."""
        typed = schema is None
        schema = schema_of(type, what="ctx.input's type") if schema is None else schema
        Validator(schema, what="ctx.input's schema")
        asked = prompt
        question = Question(
            form="input", schema=schema, form_schema=with_local_formats(type, schema) if typed else None
        )
        while True:
            value = await self._value(asked, question, approval, timeout)
            try:
                return from_json(value, type) if typed else value
            except ValueError as error:  # the type knows more than its schema says
                asked = f"{prompt}\nThe last answer was refused: {error}"

    async def select(
        self,
        prompt: str,
        options: Sequence[str | Mapping[str, str] | Option],
        *,
        recommendation: str | None = None,
        timeout: float | None = None,
        approval: ApprovalPolicy | None = None,
    ) -> str:
        """The chosen option's id. A plain string is its own id."""
        offered = tuple(map(_option, options))
        ids = [option.id for option in offered]
        if isinstance(options, str) or not ids or len(set(ids)) < len(ids):
            raise ValueError("ctx.select needs a list of options with different ids")
        if recommendation is not None and recommendation not in ids:
            raise ValueError(f"the recommendation {recommendation!r} is not one of the options")
        details = {"recommendation": recommendation} if recommendation else None
        question = Question(form="select", schema={"enum": ids}, options=offered, details=details)
        return str(await self._value(prompt, question, approval, timeout))

    async def secret(
        self, prompt: str, *, kind: str = "secret", timeout: float | None = None, approval: ApprovalPolicy | None = None
    ) -> str:
        """A credential. It is stored encrypted, masked wherever it turns up, and deleted when the run ends."""
        schema = {"type": "string", "minLength": 1, "writeOnly": True}
        question = Question(form="secret", schema=schema, details={"kind": kind})
        return str(await self._value(prompt, question, approval, timeout))

    async def review(
        self,
        content: str,
        *,
        kind: str = "text",
        instructions: str | None = None,
        editable: bool = True,
        timeout: float | None = None,
        approval: ApprovalPolicy | None = None,
    ) -> Review:
        """Has text, code or a plan reviewed."""
        if not isinstance(content, str):
            raise TypeError(f"ctx.review takes text, not {content.__class__.__name__}")
        details = {"kind": kind, "content": content}
        question = Question(form="review", schema={"type": "string"}, details=details, editable=editable)
        response = await self._host.ask(instructions or f"Review this {kind}.", question, approval, timeout)
        edited = response.outcome is Settled.ANSWERED
        return Review(response.outcome is not Settled.REJECTED, response.value if edited else content, response.note)

    async def authorize(
        self,
        action: str,
        *,
        reason: str,
        risk: str = "medium",
        details: Any = None,
        timeout: float | None = None,
        approval: ApprovalPolicy | None = None,
    ) -> bool:
        """Whether a person allows the action."""
        risk = risk.strip().lower()
        if risk not in _RISKS:
            raise ValueError(f"risk must be one of {', '.join(_RISKS)}, not {risk!r}")
        shown = {"reason": reason, "risk": risk} | ({} if details is None else {"details": to_json(details)})
        response = await self._host.ask(action, Question(form="authorize", details=shown), approval, timeout)
        return response.outcome is Settled.APPROVED

    async def interrupt(
        self, payload: Any, *, timeout: float | None = None, approval: ApprovalPolicy | None = None
    ) -> Any:
        """Any JSON out, any JSON back."""
        prompt = payload if isinstance(payload, str) else "A tool is waiting for a value."
        return await self._value(prompt, Question(form="interrupt", details=to_json(payload)), approval, timeout)

    async def _value(
        self, prompt: str, question: Question, approval: ApprovalPolicy | None, timeout: float | None
    ) -> Any:
        response = await self._host.ask(prompt, question, approval, timeout)
        if response.outcome is not Settled.ANSWERED:
            raise HumanInputFailedError(
                "the person declined to answer" + (f": {response.note}" if response.note else "")
            )
        return response.value


async def ask_as_given(ctx: Context, prompt: str, question: Question) -> Response:
    """For built-in tools, which word a question themselves."""
    return await ctx._host.ask(prompt, question, None, None)


def has_recorded_steps(ctx: Context) -> bool:
    """Whether a step of this call has ended, in this entry or an earlier one."""
    return bool(ctx._host.steps)


def _option(given: Any) -> Option:
    if isinstance(given, str):
        return Option(given, given)
    if isinstance(given, Mapping):
        given = {"label": given.get("id"), **given}
    return msgspec.convert(given, Option, from_attributes=True)
