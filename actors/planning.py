"""The first pass of a reply's calls through the gates."""

from collections.abc import Callable, Sequence
from typing import Any

from interlock.actors import gates
from interlock.actors.job import Job
from interlock.actors.screening import setting_of
from interlock.actors.transitions import turns
from interlock.actors.transitions.calls import Ruling
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.results import Denied
from interlock.actors.transitions.turns import Draft
from interlock.agents.guardrail import Screening, screen
from interlock.schemas.errors import ErrorCode
from interlock.schemas.ids import new_token
from interlock.schemas.messages import LLMResponse, Message, ToolCall
from interlock.schemas.run import Call


class Plan:
    """A reply's calls with their secrets masked. `refused` says why some cannot even be looked at."""

    def __init__(self, job: Job, reply: LLMResponse, refused: dict[int, str]) -> None:
        self._job = job
        self._opaque = reply.opaque
        self._refused = refused
        self._calls: list[Call] = []
        self._secrets: list[object] = []
        for made in reply.tool_calls:
            concealed = gates.conceal(job, made.name, made.arguments)
            self._secrets += concealed.secrets
            self._calls.append(Call(id=made.id, tool=made.name, arguments=concealed.arguments, sealed=concealed.sealed))
        self.text = job.scrub(reply.content, *self._secrets)

    @property
    def masked_calls(self) -> Sequence[ToolCall]:
        return [ToolCall(call.id, call.tool, call.arguments) for call in self._calls]

    async def examine(self, seed: Sequence[Message] | None = None) -> Callable[[Change, dict[str, Any] | None], None]:
        """Returns the transition that opens the turn. It takes the facts of the model call."""
        job, limits = self._job, self._job.limits
        rulings = [await self._rule(index, call) for index, call in enumerate(self._calls)]
        # Words beside calls are model text too. If they fail they are dropped: the check was made for answers.
        setting = setting_of(job, seed, remark=True)
        remark = await screen(job.agent.output_guardrails, self.text, setting) if self.text else Screening("")
        # A provider's own fields may quote what was dropped or redacted.
        opaque = None if remark.tripped or remark.rewritten_by else self._opaque
        draft = Draft("" if remark.tripped else remark.text, opaque)
        kept = {new_token(): job.services.vault.keep(self._secrets)} if self._secrets else {}

        def transition(change: Change, facts: dict[str, Any] | None) -> None:
            change.run.secrets |= kept
            turns.note_screening(change, "output", remark, "dropped")
            turns.accept_calls(change, draft, facts, self._calls, rulings, limits)

        return transition

    async def _rule(self, index: int, call: Call) -> Ruling:
        if index in self._refused:
            return Denied("validation", ErrorCode.INVALID_ARGUMENTS, f"{self._refused[index]}.")
        finding = self._job.findings[index] = await gates.examine(self._job, call)
        return finding.ruling
