"""What one transition does to a run: the head is changed in place, and the rest is collected for the commit."""

from typing import Any, NamedTuple

from interlock.schemas.codec import dumps
from interlock.schemas.commit import NewRun, Rate, Timer
from interlock.schemas.decisions import Receipt
from interlock.schemas.ids import new_token
from interlock.schemas.journal import Chain, Kind, Record
from interlock.schemas.requests import Terms
from interlock.schemas.run import FORMAT, Lock, Op, Run, RunStatus
from interlock.schemas.steps import Send, Step, addressed


class Setup(NamedTuple):
    """What transitions need to know of the deployed code."""

    chain: Chain
    sensitive: bool = False
    consults: bool = False  # the agent's own code wants to see new requests
    before: frozenset[str] = frozenset()
    after: frozenset[str] = frozenset()
    breakpoint_terms: Terms = Terms()


class Change:
    def __init__(self, run: Run, now: int, setup: Setup) -> None:
        self.run = run
        self.now = now
        self.setup = setup
        self.records: list[Record] = []
        self.journal: list[Record] | None = None  # replaces all of it
        self.opened: list[str] = []
        self.closed: list[str] = []
        self.timers: list[Timer] = []
        self.stopped_timers: list[str] = []
        self.sends: list[Send] = []
        self.next: Step | None = None
        self.withdrawn: Send | None = None
        self.parents_message: Send | None = None
        self.held: str | None = None
        self.receipt: Receipt | None = None
        self.child: NewRun | None = None
        self.rate: Rate | None = None
        self.lock: Lock | None = None
        self.unlocks: list[Lock] = []
        self.starts: list[str] = []
        self.spent: dict[str, float] = {}
        self.touched = False
        self.was_ended = run.ended
        self.first_seq = run.seq + 1
        self.chain_before = run.chain

    def record(
        self,
        kind: Kind,
        facts: dict[str, Any] | None = None,
        payload: dict[str, Any] | None = None,
        *,
        opaque: dict[str, Any] | None = None,
    ) -> Record:
        run = self.run
        if run.seq == 0 and kind is not Kind.RUN_STARTED:
            self.begin()
        run.seq += 1
        record = Record(run.seq, kind, self.now, facts or {}, payload, new_token() if payload else "", opaque=opaque)
        chain = self.setup.chain
        if chain.keyed and run.audit_keys[-1:] != (chain.name,):
            record.key = chain.name
            run.audit_keys = (*(name for name in run.audit_keys if name != chain.name), chain.name)
        record.hash = run.chain = chain.link(run.id, run.chain, record)
        self.records.append(record)
        self.touched = True
        return record

    def begin(self) -> None:
        """Writes a run's first record. The client that submitted it could not: it may not have the audit key."""
        run, scope = self.run, self.run.scope
        if run.seq == 0:
            self.spent["runs"] = 1
            run.sensitive = run.sensitive or self.setup.sensitive
            facts = {"agent": run.agent, "tenant": scope.tenant, "user": scope.user, "session": scope.session}
            facts |= {"parent": run.ancestors[-1].id if run.ancestors else None}
            facts |= {"forked_from": f"{run.fork.run}@{run.fork.checkpoint}" if run.fork else None}
            self.record(Kind.RUN_STARTED, {name: value for name, value in facts.items() if value})

    def spend(self, **amounts: float) -> None:
        """Counts against the run's budget and its tenant's usage."""
        for name, amount in amounts.items():
            if amount > 0:
                setattr(self.run.usage, name, getattr(self.run.usage, name) + amount)
                self.spent[name] = self.spent.get(name, 0) + amount

    def go(self, op: Op, *, after: float = 0) -> None:
        """Makes `op` the main line's outstanding step, `after` so many seconds."""
        run = self.run
        run.step += 1
        run.op = op
        step = Step(op, run.id, run.step, self.now + round(after * 1000))
        run.op_due = step.at
        if after:
            self.set_timer(step, step.at)
        else:
            self.next = step
        self.touched = True

    def step_done(self) -> None:
        self.run.op, self.run.op_due = None, 0
        self.touched = True

    def withdraw_step(self) -> None:
        """A step that nobody will need must not count as queued, or use up its tenant's starts."""
        if self.run.op is not None:
            self.withdrawn = self.awaited()

    def send(self, step: Step) -> None:
        self.sends.append(addressed(step, self.run))
        self.touched = True

    def set_timer(self, step: Step, due: int) -> None:
        self.timers.append(Timer(dumps(addressed(step, self.run)), due))

    def stop_timer(self, step: Step) -> None:
        self.stopped_timers.append(dumps(addressed(step, self.run)))

    def awaited(self) -> Send | None:
        """The message without which the run would never go on."""
        run = self.run
        if run.op is not None:
            return addressed(Step(run.op, run.id, run.step, run.op_due or run.created_at), run)
        consult = next((request.consult for request in run.requests if request.consult), None)
        return None if consult is None else addressed(Step(Op.CONSULT, run.id, consult), run)

    def count_running_time(self) -> None:
        run = self.run
        if run.running_since is not None:
            run.usage.seconds = round(run.usage.seconds + max(0, self.now - run.running_since) / 1000, 3)
        run.running_since = None if run.op is None else self.now

    def close(self) -> None:
        """Brings the head's status, running time and seal up to date. Called once, after the transition."""
        run = self.run
        self.count_running_time()
        if self.opened and any(request.consult == self.first_seq for request in run.requests):
            self.send(Step(Op.CONSULT, run.id, self.first_seq))
        if not run.ended:
            run.status = RunStatus.INTERRUPTED if run.requests else RunStatus.RUNNING
        run.format, run.updated_at = FORMAT, self.now
        if self.setup.chain.keyed:
            run.seal = self.setup.chain.seal(run.id, run.seq, run.chain)
