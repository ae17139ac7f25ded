"""A `Context` for calling a tool's function directly. A script stands in for the people, and nothing is stored."""

import asyncio
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from interlock.agents.callbacks import Unwind, describe_error
from interlock.agents.checks import names
from interlock.agents.policies import ApprovalPolicy
from interlock.agents.tools.answers import read_answer
from interlock.agents.tools.context import Context, Response
from interlock.agents.tools.host_rules import HostRules, result_of_step, step_failed, timed_out
from interlock.agents.tools.tool import Tool
from interlock.broker.transport.loop_thread import client_loop
from interlock.client.new_runs import checked_metadata
from interlock.schemas import ids
from interlock.schemas.codec import encode
from interlock.schemas.decisions import Answer, Ballot, Decision, Voter, as_decision
from interlock.schemas.errors import HumanInputTimeoutError, InterlockError, OutcomeUnknownError
from interlock.schemas.exact import exactly
from interlock.schemas.limits import MAX_DECISION_BYTES, check_nesting, check_size
from interlock.schemas.requests import Question, Settled
from interlock.schemas.scope import Scope, checked_person
from interlock.schemas.terms import Terms

_OUTCOMES = {"approve": Settled.APPROVED, "reject": Settled.REJECTED, "answer": Settled.ANSWERED}


class UnansweredQuestion(Unwind):
    """The script has no answer left, or one that a run would refuse. A tool's `except Exception` does not catch it."""


@dataclass(frozen=True)
class Asked:
    """A question that a tool put."""

    prompt: str
    question: Question
    approvers: tuple[str, ...] | None
    quorum: int
    timeout: float | None


class ScriptedContext(Context):
    """The context of one call of `tool`, whose questions get `answers` in order.

    An answer is a value, a decision, or the class `HumanInputTimeoutError` for a question that expires.
    """

    def __init__(
        self,
        tool: Tool,
        answers: Iterable[Any] = (),
        *,
        scope: Scope | None = None,
        metadata: dict[str, Any] | None = None,
        approved_by: Iterable[str] = (),
        run_id: str | None = None,
        idempotency_key: str | None = None,
        deps: Any = None,
    ) -> None:
        if not isinstance(tool, Tool):
            raise TypeError(f"ScriptedContext takes the tool first, as made by @tool, not {tool!r:.80}")
        if isinstance(answers, str | Mapping) or not isinstance(answers, Iterable):
            raise TypeError(f"ScriptedContext takes a list of answers, such as [{answers!r:.80}]")
        if not isinstance(scope, Scope | None):
            raise TypeError(f"scope must be a Scope, not {type(scope).__name__}")
        self._script = _ScriptedHost(tool, answers)
        run_id = run_id or ids.new_run_id(0)
        super().__init__(
            self._script,
            run_id=run_id,
            scope=scope or Scope(),
            metadata=checked_metadata(metadata),
            idempotency_key=idempotency_key or f"{run_id}-1-0",
            approved_by=tuple(checked_person("approved_by", name) for name in names("approved_by", approved_by)),
            deps=deps,
        )

    @property
    def asked(self) -> list[Asked]:
        """The questions so far."""
        return list(self._script.asked)

    @property
    def progress_lines(self) -> list[str]:
        """What the tool has given to `progress`."""
        return list(self._script.lines)

    @property
    def steps(self) -> list[tuple[str, Any]]:
        """The name and result of each step that has ended. One that raised has the error that the tool got."""
        return list(self._script.steps)

    @property
    def unused_answers(self) -> list[Any]:
        """Those that no question has taken."""
        return list(self._script.answers)

    def cancel(self) -> None:
        """Makes `cancelled` true, as the end of the run does."""
        self._script.cancelled = True


class _ScriptedHost:
    def __init__(self, tool: Tool, answers: Iterable[Any]) -> None:
        self.cancelled = False
        self.answers = deque(answers)
        self.asked: list[Asked] = []
        self.lines: list[str] = []
        self.steps: list[tuple[str, Any]] = []
        policy = tool.approval if isinstance(tool.approval, ApprovalPolicy) else tool.default_approval
        self._rules = HostRules(tool, (policy or ApprovalPolicy()).terms, lambda value: value)
        self._is_async = any(
            map(inspect.iscoroutinefunction, (tool.fn, inspect.unwrap(tool.fn), type(tool.fn).__call__))
        )
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """An async tool runs on its host's loop. For a sync one that loop is in another thread, as in a worker."""
        if self._is_async and (self._loop is None or self._loop.is_closed()):
            with suppress(RuntimeError):
                self._loop = asyncio.get_running_loop()
        return self._loop or client_loop().loop

    async def progress(self, text: str) -> None:
        self.lines.append(self._rules.shown_progress(text))

    async def step(self, name: str, fn: Callable[[], Any]) -> Any:
        self._rules.admit_step(self.loop, name)
        try:
            value = await asyncio.create_task(result_of_step(fn))
        except OutcomeUnknownError:
            raise
        except Exception as error:
            self.steps.append((name, failed := step_failed(name, describe_error(error))))
            raise failed from error
        self.steps.append((name, value))
        return deepcopy(value)

    async def ask(
        self, prompt: str, question: Question, approval: ApprovalPolicy | None, timeout: float | None
    ) -> Response:
        admitted = self._rules.admit_question(self.loop, prompt, question, approval, timeout)
        prompt, question, terms = admitted.prompt, admitted.as_put(), admitted.terms
        self.asked.append(Asked(prompt, question, terms.approvers, terms.quorum, terms.timeout))
        which = f"question {len(self.asked)}, {prompt!r:.300}"
        if not self.answers:
            raise UnansweredQuestion(f"the script has no answer to {which}")
        answer = self.answers.popleft()
        if answer is HumanInputTimeoutError or isinstance(answer, HumanInputTimeoutError):
            raise timed_out(prompt)
        try:
            return _response(question, answer, terms)
        except (TypeError, ValueError, InterlockError) as error:
            raise UnansweredQuestion(f"a run would refuse the script's answer to {which}: {error}") from None


def _response(question: Question, answer: Any, terms: Terms) -> Response:
    decision = as_decision(answer) if isinstance(answer, bool | Decision) else Answer(answer)
    ballot = Ballot.of("", "", decision, Voter("script"))
    if ballot.always or ballot.grant:
        raise ValueError("a question cannot be approved always, or with a grant")
    check_nesting("the decision", ballot.value)
    value = exactly(ballot.value)
    check_size("the decision", len(encode([value, ballot.note])), MAX_DECISION_BYTES)
    verdict, value = read_answer(question, ballot.verdict, value, ballot.note, terms.quorum)
    if ballot.override and (question.plain or not terms.break_glass):
        raise ValueError("its policy lists nobody who may override")
    if verdict == "approve" and (ballot.override or terms.require_note) and not ballot.note.strip():
        raise ValueError("it needs a note")
    return Response(_OUTCOMES[verdict], value, ballot.note)
