"""What a tool may do with its `Context`. The worker and the stand-in for tests both go by these rules."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from interlock.agents.callbacks import call_user
from interlock.agents.checks import check_wait
from interlock.agents.policies import ApprovalPolicy
from interlock.agents.tools.tool import Tool
from interlock.agents.values.secrets import has_secrets
from interlock.agents.values.typed import to_json
from interlock.schemas.codec import encode, fingerprint
from interlock.schemas.errors import ErrorCode, HumanInputTimeoutError, InterlockError, StateError
from interlock.schemas.limits import MAX_ARGUMENTS_BYTES, MAX_RESULT_BYTES, check_nesting, check_size
from interlock.schemas.requests import Question
from interlock.schemas.terms import Terms
from interlock.schemas.text import storable

_LONGEST_PROGRESS = 4000
_in_step = ContextVar("interlock_in_step", default=False)


class Admitted(NamedTuple):
    """A question that may be asked. `fields` are its own as JSON, and are masked as `prompt` is."""

    key: str
    terms: Terms
    prompt: str
    fields: dict[str, Any]

    def as_put(self) -> Question:
        """Only for one that is still to be asked: masking its answer, a secret such as "input", may spoil `fields`."""
        return msgspec.convert(self.fields, Question)


class HostRules:
    """For one entry of one call. `terms` are those that its questions inherit, and `scrub` masks secrets."""

    def __init__(self, tool: Tool, terms: Terms, scrub: Callable[[Any], Any]) -> None:
        self._tool = tool
        self._terms = terms
        self._scrub = scrub
        self._asked: Counter[str] = Counter()
        self._askers: dict[str, asyncio.Task[Any] | None] = {}

    def shown_progress(self, text: str) -> str:
        return str(self._scrub(storable(text))[:_LONGEST_PROGRESS])

    def admit_step(self, loop: asyncio.AbstractEventLoop, name: str) -> str:
        """The step's key."""
        self._check_loop(loop, "ctx.step")
        return self._key("step", storable(name))

    def admit_question(
        self,
        loop: asyncio.AbstractEventLoop,
        prompt: str,
        question: Question,
        approval: ApprovalPolicy | None,
        timeout: float | None,
    ) -> Admitted:
        if not self._tool.interactive:
            raise StateError(
                f"{self._tool.name} asks a question, so it must say @tool(interactive=True): "
                "it is entered again from its top after each answer, and earlier work belongs in ctx.step"
            )
        self._check_loop(loop, "a question")
        if _in_step.get():
            raise StateError("a question cannot be asked inside ctx.step, which must run only once; ask before it")
        terms = self._terms_for(question, approval, timeout)
        credential = has_secrets(question.schema)
        if credential and terms.quorum > 1:
            raise ValueError("a secret is given by one person, so its policy cannot have a quorum")
        check_nesting("the question", question.details)
        wording: list[Any] = [storable(str(prompt)), to_json(question)]
        prompt, fields = self._scrub(wording)
        check_size("the question", len(encode([prompt, fields])), MAX_ARGUMENTS_BYTES)
        # Known by all that it says and by who must answer, so that after a code change no answer reaches another.
        # Unmasked, since what is masked grows with each secret that the run learns.
        wording[1] = {name: said for name, said in wording[1].items() if name != "form_schema"}  # it only adds hints
        key = self._key(*wording, terms.authority())
        if asker := self._tool.asks_for:  # not in the key, so that an answer outlasts a change of name
            fields = fields | {"details": {"asked by": self._scrub(asker)} | fields.get("details", {})}
        # An edit is an answer, which is one person's and carries no note.
        editable = question.editable and terms.quorum == 1 and not terms.require_note
        added = {"key": key, "credential": credential, "editable": editable}
        return Admitted(key, terms, prompt, fields | added)

    def keys_so_far(self) -> set[str]:
        return {f"{name}.{number + 1}" for name, count in self._asked.items() for number in range(count)}

    def _terms_for(self, question: Question, approval: ApprovalPolicy | None, timeout: float | None) -> Terms:
        check_wait("timeout", timeout)
        if not isinstance(approval, ApprovalPolicy | None):
            raise TypeError(f"approval must be an ApprovalPolicy, not {type(approval).__name__}")
        terms = self._terms if approval is None else approval.terms
        # A policy that is only inherited is about approving the call, not about who may supply a fact.
        if question.plain and approval is None:
            terms = structs.replace(terms, quorum=1, needs=())
        return structs.replace(terms, timeout=timeout or terms.timeout)

    def _check_loop(self, loop: asyncio.AbstractEventLoop, what: str) -> None:
        if asyncio.get_running_loop() is not loop:
            raise StateError(f"{what} must be awaited on the worker's own event loop; declare {self._tool.name} async")

    def _key(self, *what: Any) -> str:
        """The same thing asked twice, as in a loop, is two things."""
        name = fingerprint(*what)[:20]
        if self._askers.setdefault(name, asyncio.current_task()) is not asyncio.current_task():
            # Repeats are told apart by their order, and tasks come in another order when the tool is entered again.
            raise StateError("two tasks use the same step name or the same question; give each its own wording")
        self._asked[name] += 1
        return f"{name}.{self._asked[name]}"


def timed_out(prompt: str) -> HumanInputTimeoutError:
    return HumanInputTimeoutError(f"nobody answered in time: {prompt:.200}")


async def result_of_step(fn: Callable[[], Any]) -> Any:
    """To be awaited in a task of the step's own, which can ask nothing from then on."""
    _in_step.set(True)
    value = to_json(await call_user(fn))
    check_nesting("its result", value)
    check_size("its result", len(encode(value)), MAX_RESULT_BYTES)
    return value


def step_failed(name: str, description: str) -> InterlockError:
    return InterlockError(f"the step {name!r} raised {description}", code=ErrorCode.TOOL_ERROR)
