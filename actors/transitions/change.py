"""What one transition does to a run: the head is changed in place, and the rest is collected for the commit."""

from typing import Any, NamedTuple

from interlock.schemas.codec import dumps
from interlock.schemas.commit import Timer
from interlock.schemas.decisions import Receipt
from interlock.schemas.journal import Chain, Kind, Record, new_salt
from interlock.schemas.run import CallState, Op, Run, RunStatus
from interlock.schemas.steps import Send, Step, addressed


class Setup(NamedTuple):
    """What transitions need to know of the deployed code."""

    chain: Chain


class Change:
    def __init__(self, run: Run, now: int, setup: Setup) -> None:
        self.run = run
        self.now = now
        self.setup = setup
        self.records: list[Record] = []
        self.opened: list[str] = []
        self.closed: list[str] = []
        self.timers: list[Timer] = []
        self.stopped_timers: list[str] = []
        self.sends: list[Send] = []
        self.next: Step | None = None
        self.held: str | None = None
        self.receipt: Receipt | None = None
        self.touched = False
        self.was_ended = run.ended

    def record(
        self,
        kind: Kind,
        facts: dict[str, Any] | None = None,
        payload: dict[str, Any] | None = None,
        *,
        opaque: dict[str, Any] | None = None,
    ) -> Record:
        run = self.run
        run.seq += 1
        record = Record(run.seq, kind, self.now, facts or {}, payload, new_salt() if payload else "", opaque=opaque)
        record.hash = run.chain = self.setup.chain.link(run.id, run.chain, record)
        self.records.append(record)
        self.touched = True
        return record

    def go(self, op: Op, *, after: float = 0) -> None:
        """Makes `op` the main line's outstanding step, `after` so many seconds."""
        run = self.run
        run.step += 1
        run.op = op
        step = Step(op, run.id, run.step, self.now + round(after * 1000))
        if after:
            self.set_timer(step, step.at)
        else:
            self.next = step
        self.touched = True

    def step_done(self) -> None:
        self.run.op = None
        self.touched = True

    def send(self, step: Step) -> None:
        self.sends.append(addressed(step, self.run))
        self.touched = True

    def set_timer(self, step: Step, due: int) -> None:
        self.timers.append(Timer(dumps(addressed(step, self.run)), due))

    def stop_timer(self, step: Step) -> None:
        self.stopped_timers.append(dumps(addressed(step, self.run)))

    def close(self) -> None:
        """Brings the head's status, running time and seal up to date. Called once, after the transition."""
        run = self.run
        if run.running_since is not None:
            run.usage.seconds = round(run.usage.seconds + max(0, self.now - run.running_since) / 1000, 3)
        working = run.op is not None and not any(call.state is CallState.DELEGATED for call in run.calls)
        run.running_since = self.now if working else None
        if not run.ended:
            run.status = RunStatus.INTERRUPTED if run.requests else RunStatus.RUNNING
        run.updated_at = self.now
        if self.setup.chain.keyed:
            run.seal = self.setup.chain.seal(run.id, run.seq, run.chain)
