"""The first pass of a reply's calls through the gates."""

from collections.abc import Callable, Sequence
from typing import Any

from interlock.actors.gates import examination
from interlock.actors.gates.concealing import conceal, hidden_in
from interlock.actors.gates.replies import setting_of
from interlock.actors.runtime.job import Job
from interlock.actors.transitions import turns
from interlock.actors.transitions.calls import Ruling
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.results import Denied
from interlock.actors.transitions.turns import Draft
from interlock.agents.guardrail import screen
from interlock.schemas.codec import as_json
from interlock.schemas.errors import ErrorCode
from interlock.schemas.ids import new_token
from interlock.schemas.messages import LLMResponse, Message, Screening, ToolCall, tools_answered_in
from interlock.schemas.run import Call

Opening = Callable[[Change, dict[str, Any] | None], None]

_QUOTES_A_STRAY = "it repeats a value that this turn has also put where no parameter takes it, and that may be a secret"


class Plan:
    """A reply with its secrets masked in every part. `refused` says why some calls cannot even be looked at."""

    def __init__(self, job: Job, reply: LLMResponse, refused: dict[int, str]) -> None:
        self._job = job
        self._refused = dict(refused)
        hidden = [hidden_in(job.agent, made.name, made.arguments) for made in reply.tool_calls]
        self._secrets = [secret for each in hidden for secret in each.secrets.values()]
        job.secrets.meet(self._secrets)
        # Masked in this turn only: most are no secret, and the corrected call will need to show them.
        self._suspects = [suspect for each in hidden for suspect in each.suspects]
        self._calls: list[Call] = []
        for index, (made, own) in enumerate(zip(reply.tool_calls, hidden, strict=True)):
            masked, sealed = conceal(job, made.arguments, own, *self._suspects)
            if self._suspects and masked != conceal(job, made.arguments, own).arguments:
                self._refused.setdefault(index, _QUOTES_A_STRAY)
            tool = job.agent.tools.get(made.name)
            call = Call(id=self._scrub(made.id), tool=tool.name if tool else self._scrub(made.name))
            call.arguments, call.sealed, call.version = masked, sealed, tool.version if tool else ""
            self._calls.append(call)
        self.text = self._scrub(reply.content)
        # Reasoning is signed, so it cannot be masked. If it quotes a secret it goes whole.
        stored = as_json(reply.opaque) if reply.opaque and (self._suspects or job.secrets.known()) else None
        self.opaque = reply.opaque if stored == self._scrub(stored) else None

    @property
    def masked_calls(self) -> Sequence[ToolCall]:
        return [ToolCall(call.id, call.tool, call.arguments) for call in self._calls]

    async def examine(self, seed: Sequence[Message] | None = None) -> Opening:
        """Returns the transition that opens the turn. It takes the facts of the model call."""
        job, limits = self._job, self._job.limits
        job.read = job.read if seed is None else tools_answered_in(seed)
        rulings = [await self._rule(index, call) for index, call in enumerate(self._calls)]
        # Words beside calls are model text too. If they fail they are dropped: the check was made for answers.
        setting = setting_of(job, seed, remark=True)
        remark = await screen(job.agent.output_guardrails, self.text, setting) if self.text else Screening("")
        # A provider's own fields may quote what was dropped or redacted.
        opaque = None if remark.tripped or remark.rewritten_by else self.opaque
        draft = Draft("" if remark.tripped else remark.text, opaque)
        kept = {new_token(): job.services.vault.seal(self._secrets)} if self._secrets else {}

        def transition(change: Change, facts: dict[str, Any] | None) -> None:
            change.keep_secrets(kept)
            turns.note_read(change, job.read)
            turns.note_screening(change, "output", remark, "dropped")
            turns.accept_calls(change, draft, facts, self._calls, rulings, limits)

        return transition

    async def _rule(self, index: int, call: Call) -> Ruling:
        if index in self._refused:
            return Denied("validation", ErrorCode.INVALID_ARGUMENTS, self._scrub(f"{self._refused[index]}."))
        finding = self._job.findings[index] = await examination.examine(self._job, call)
        ruling = finding.ruling
        return ruling._replace(text=self._scrub(ruling.text)) if isinstance(ruling, Denied) else ruling

    def _scrub(self, value: Any) -> Any:
        return self._job.scrub(value, *self._suspects)
