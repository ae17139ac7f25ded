"""Queue messages. They carry ids, never transcripts."""

from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from interlock.schemas.calls import Outcome
from interlock.schemas.codec import dumps
from interlock.schemas.decisions import Ballot, Receipt, Voter
from interlock.schemas.journal import Kind
from interlock.schemas.run import Op, Relative, Run, RunUsage


class Stage(StrEnum):
    GUARDRAIL = "guardrail"
    MODEL = "model"
    TOOL = "tool"
    APPROVAL = "approval"


# The approval lane that every worker reads, for messages that need no agent's code.
ANY_AGENT = "*"
# The actor that delivers to channels. It runs wherever the approval stage does.
NOTIFY = "notify"
INDEX = "index"
# Begins the `reply` of a decision from the decision stream; its entry's id follows.
STREAM_REPLY = "inbox:"

# Each step's stage, and the steps that may follow it. None is a run that waits, for a person or a sub-agent. Any step
# may also lead to such a wait, or end the run. Transitions refuse all else, and the docs' diagram is drawn from this.
MAIN_LINE: dict[Op | None, tuple[Stage, set[Op]]] = {
    Op.CHECK_INPUT: (Stage.GUARDRAIL, {Op.CALL_MODEL, Op.RUN_TOOLS, Op.CHECK_OUTPUT}),
    Op.CALL_MODEL: (Stage.MODEL, {Op.CALL_MODEL, Op.RUN_TOOLS, Op.CHECK_OUTPUT}),
    Op.RUN_TOOLS: (Stage.TOOL, {Op.RUN_TOOLS, Op.CALL_MODEL}),
    Op.CHECK_OUTPUT: (Stage.GUARDRAIL, {Op.CALL_MODEL}),
    Op.FINISH: (Stage.GUARDRAIL, set()),
    Op.RETRY: (Stage.GUARDRAIL, {Op.CHECK_INPUT, Op.CALL_MODEL, Op.RUN_TOOLS, Op.FINISH}),
    None: (Stage.APPROVAL, {Op.CHECK_INPUT, Op.CALL_MODEL, Op.RUN_TOOLS, Op.CHECK_OUTPUT, Op.FINISH}),
}
# More than any timestamp. In a backlog resumed runs come first and unstarted ones last, each kind oldest first.
RANKS_APART = 10**13
# By an entry's number of deliveries. One that has outlived two workers may be what kills them, so such entries run a
# few at a time, then alone, and their innocent neighbours do not die with them again. The last fills a worker.
SUSPICION = (0, 0, 1, 32)


def stage_of(op: Op) -> Stage:
    return MAIN_LINE.get(op, MAIN_LINE[None])[0]


def lane(stage: str, agent: str) -> str:
    """Each agent has its own stream in each stage, so that a step only reaches a worker that has the agent."""
    return f"{stage}:{agent}"


class Step(Struct, frozen=True, omit_defaults=True):
    """One message for a stage actor. `n` is the main-line step, a reminder's number or the rules' revision.

    `reply` names a client."""

    op: Op
    run: str
    n: int = 0
    at: int = 0
    request: str | None = None
    child: str | None = None
    spent: RunUsage | None = None
    ballot: Ballot | None = None
    receipt: Receipt | None = None
    reply: str | None = None
    by: Voter | None = None
    note: str = ""
    outcome: Outcome | None = None
    record: tuple[Kind, dict[str, Any]] | None = None  # what a client has done, for a worker to journal

    @property
    def main_line(self) -> bool:
        return self.op in MAIN_LINE

    @property
    def edits(self) -> bool:
        """Whether it approves a call with other arguments."""
        ballot = self.ballot
        return ballot is not None and ballot.verdict == "approve" and (ballot.value, ballot.sealed) != (None, None)

    def awaited_by(self, run: Run) -> bool:
        """Whether the run still waits for this main-line step."""
        return run.op is self.op and run.step == self.n


decode_step = msgspec.json.Decoder(Step).decode


class Send(Struct, frozen=True, omit_defaults=True):
    """A message and where it goes. With a `tenant` it waits its turn in that tenant's backlog, lowest `rank` first."""

    lane: str
    body: str
    run: str = ""
    tenant: str | None = None
    rank: int | None = None
    cancels: bool = False


def cancellation_of(run_id: str, agent: str, *, by: Voter | None = None, note: str = "") -> Send:
    return Send(lane(Stage.APPROVAL, agent), dumps(Step(Op.CANCEL, run_id, by=by, note=note)), run_id, cancels=True)


def review_of(run_id: str, agent: str, revision: int) -> Send:
    return Send(lane(Stage.APPROVAL, agent), dumps(Step(Op.REVIEW, run_id, revision)), run_id)


def to_journal(run_id: str, kind: Kind, facts: dict[str, Any]) -> Send:
    return Send(lane(Stage.APPROVAL, ANY_AGENT), dumps(Step(Op.RECORD, run_id, record=(kind, facts))), run_id)


def to_relative(step: Step, relative: Relative) -> Send:
    return Send(lane(Stage.APPROVAL, relative.agent), dumps(step), relative.id)


def addressed(step: Step, run: Run) -> Send:
    if step.op not in MAIN_LINE:
        return Send(lane(Stage.APPROVAL, run.agent), dumps(step), run.id)
    unstarted = (step.n == 0 and not run.ancestors) or step.op is Op.RETRY
    rank = run.created_at + RANKS_APART * (1 if unstarted else -run.resumed)
    return Send(lane(MAIN_LINE[step.op][0], run.agent), dumps(step), run.id, run.scope.tenant, rank)
