"""A run as its caller sees it."""

from typing import Any, Literal, Self

from msgspec import structs

from interlock.schemas.asks import policy_of
from interlock.schemas.calls import Runner
from interlock.schemas.errors import ErrorCode, error_for
from interlock.schemas.holds import Hold
from interlock.schemas.requests import Interrupt
from interlock.schemas.returnable import Returnable
from interlock.schemas.rules import RULES_AGENT
from interlock.schemas.run import Run, RunError, RunStatus, RunUsage
from interlock.schemas.scope import InterruptScope, Scope

RunKind = Literal["agent", "call", "ask", "rules"]

_REFUSALS = {
    ErrorCode.APPROVAL_DENIED: "rejected",
    ErrorCode.RULE_DENIED: "denied",
    ErrorCode.HUMAN_INPUT_TIMEOUT: "expired",
    ErrorCode.CALLER_GONE: "lapsed",
}


class RunSummary(Returnable, frozen=True, kw_only=True):
    """A run as lists show it: without its answer and its requests, which `get` has. Times are Unix seconds.

    `outcome` is the status in the words of its `kind`, such as `rejected` for an ask. `tool` is a gateway call's.
    A run that waits for its tenant's quota is `queued`, with the outcome `held` and a `hold`.
    """

    run_id: str
    agent: str
    scope: Scope
    status: RunStatus
    stop_reason: str | None
    usage: RunUsage
    error: RunError | None
    metadata: dict[str, Any]
    created_at: float
    updated_at: float
    parent_run_id: str | None
    still_running: tuple[str, ...] = ()  # tools whose calls have outlived the run
    kind: RunKind = "agent"
    outcome: str = ""
    tool: str | None = None
    speaker: str | None = None  # the agent that has taken over from `agent`
    hold: Hold | None = None
    about: str = ""  # the start of its checked input, or what an ask asks

    @property
    def interrupted(self) -> bool:
        return self.status is RunStatus.INTERRUPTED

    def raise_for_error(self) -> None:
        if self.error is not None:
            raise error_for(self.error.code, self.error.message).of_run(self.run_id)

    @classmethod
    def summing_up(cls, run: Run, waits: bool, **more: Any) -> Self:
        """With `waits`, the run or one of its sub-agents has an open request."""
        status, kind = RunStatus.INTERRUPTED if waits and not run.ended else run.status, _kind_of(run)
        plainly = "held" if run.hold and status is RunStatus.QUEUED else status.value
        return cls(
            kind=kind,
            hold=run.hold,
            about=run.about,
            outcome=(kind != "agent" and _outcome_of(run)) or plainly,
            tool=run.caller.tool if run.caller else None,
            speaker=run.speaker,
            run_id=run.id,
            agent=run.agent,
            scope=run.scope,
            status=status,
            stop_reason=run.stop_reason,
            usage=run.usage,
            error=run.error,
            metadata=run.metadata,
            parent_run_id=run.ancestors[-1].id if run.ancestors else None,
            still_running=tuple(run.still_running.values()),
            created_at=run.created_at / 1000,
            updated_at=(run.updated_at or run.created_at) / 1000,
            **more,
        )


class RunResult(RunSummary, frozen=True, kw_only=True):
    """Where a run stands. Times are Unix seconds."""

    final_output: Any
    interrupt: Interrupt | None

    @classmethod
    def of(cls, run: Run, *descendants: Run) -> "RunResult":
        """`descendants` are the child runs that `run` waits for; their requests show as its own."""
        pendings = [each.show(request) for each in (run, *descendants) for request in each.requests]
        interrupt = None
        if pendings and not run.ended:
            named = tuple(pending.id for pending in pendings)
            interrupt = Interrupt(pendings, InterruptScope(**structs.asdict(run.scope), run_id=run.id, requests=named))
        output = run.output if run.status is RunStatus.COMPLETED else None
        return cls.summing_up(run, bool(pendings), final_output=output, interrupt=interrupt)


def _kind_of(run: Run) -> RunKind:
    if run.caller is not None:
        return "call"
    return "rules" if run.agent == RULES_AGENT else "agent" if policy_of(run.agent) is None else "ask"


def _outcome_of(run: Run) -> str | None:
    if run.error is not None:
        return _REFUSALS.get(run.error.code)
    if run.caller is None:
        return run.output  # an ask's is how its request closed
    if not run.ended:
        return "approved" if run.awaits_caller and not run.usage.tool_calls and run.resumed else None
    return "error" if run.stop_reason != "completed" else "allowed" if run.caller.runner is Runner.HOST else None
