"""One transition: from a head, which it leaves alone, to a new head and the effects to commit with it."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from interlock.schemas.codec import Attached, dumps, encode
from interlock.schemas.commit import Commit, Reply, Timer
from interlock.schemas.decisions import Outcome, Receipt
from interlock.schemas.files import File, by_digest
from interlock.schemas.ids import new_token
from interlock.schemas.journal import Chain, Kind, Record
from interlock.schemas.listings import Listing
from interlock.schemas.request_index import changed_entries
from interlock.schemas.run import FORMAT, REPLAY_SECRET, Op, Prospect, Run, RunStatus
from interlock.schemas.spending import Charge
from interlock.schemas.steps import MAIN_LINE, STREAM_REPLY, Send, Step, addressed
from interlock.schemas.terms import Terms


class Setup(NamedTuple):
    """What transitions need to know of the deployed code."""

    chain: Chain
    sensitive: bool = False
    modelless: bool = False  # its runs end with their one call
    consults: bool = False  # the agent's own code wants to see new requests
    before: Container[str] = frozenset()
    after: Container[str] = frozenset()
    breakpoint_terms: Terms = Terms()


class Change:
    def __init__(self, before: Run, now: int, setup: Setup) -> None:
        self.before = before
        self.run = before.copy()
        self.now = now
        self.setup = setup
        self.effects = Commit(run=before.id, first_seq=before.seq + 1)
        self.records: list[Record] = []
        self.charges: list[Charge] = []
        self.next: Step | None = None
        self.receipt: Receipt | None = None
        self._last_op = before.op

    @property
    def touched(self) -> bool:
        effects = self.effects
        return bool(self.records or self.receipt or effects.timers or effects.sends) or self.run != self.before

    def hold(self, text: str) -> None:
        """Unchecked text waits beside the head, and not in the journal. Empty text lets it go."""
        self.effects.held = Attached(text.encode())

    def keep_files(self, files: Sequence[File]) -> None:
        """For as long as the run has its payloads."""
        if files:
            self.effects.files |= by_digest(files)

    def keep_secrets(self, sealed: dict[str, str]) -> None:
        if sealed and not self.run.ended:
            self.run.secrets = self.run.secrets | sealed
            if not all(name.startswith(REPLAY_SECRET) for name in sealed):
                self.run.about = ""  # it may have come from the input

    def ruled_under(self, revision: int) -> None:
        """If Redis knows of newer rules, it refuses this change's starts, and has its requests reviewed."""
        earlier = self.effects.rules
        self.effects.rules = revision if earlier is None else min(earlier, revision)

    def record(
        self,
        kind: Kind,
        facts: dict[str, Any] | None = None,
        payload: dict[str, Any] | None = None,
        *,
        opaque: dict[str, Any] | None = None,
    ) -> Record:
        run = self.run
        if (run.seq == 0 or run.retry) and kind not in (Kind.RUN_STARTED, Kind.RUN_RETRIED):
            self.begin()
        run.seq += 1
        record = Record(run.seq, kind, self.now, facts or {}, payload, new_token() if payload else "", opaque=opaque)
        chain = self.setup.chain
        if chain.keyed and run.audit_keys[-1:] != (chain.name,):
            record.key = chain.name
            run.audit_keys = (*(name for name in run.audit_keys if name != chain.name), chain.name)
        record.hash = run.chain = chain.link(run.id, run.chain, record)
        self.records.append(record)
        self.effects.records.append(Attached(encode(record)))
        return record

    def begin(self) -> None:
        """Writes the first record of a run or a retry. The client could not: it may not have the audit key."""
        run, scope = self.run, self.run.scope
        if run.retry and run.retry.after == run.seq:
            self.record(Kind.RUN_RETRIED, run.retry.facts)
        if run.seq == 0:
            self.effects.spent["runs"] = 1
            run.sensitive = run.sensitive or self.setup.sensitive
            facts = {"agent": run.agent, "tenant": scope.tenant, "user": scope.user, "session": scope.session}
            facts |= {"parent": run.ancestors[-1].id if run.ancestors else None}
            facts |= {"forked_from": f"{run.fork.run}@{run.fork.checkpoint}" if run.fork else None}
            self.record(Kind.RUN_STARTED, {name: value for name, value in facts.items() if value})

    def spend(self, **amounts: float) -> None:
        """Counts against the run's limits. The tenant pays for a model call whether or not its step commits."""
        for name, amount in amounts.items():
            if amount > 0:
                setattr(self.run.usage, name, getattr(self.run.usage, name) + amount)

    def pay_for_tool(self, cost: float) -> None:
        self.spend(tool_calls=1, cost=cost)
        self.effects.spent["tool_calls"] = self.effects.spent.get("tool_calls", 0) + 1
        if cost > 0:
            self.charges.append(Charge.of_tool(cost))

    def go(self, op: Op, *, after: float = 0) -> None:
        """Makes `op` the main line's outstanding step, `after` so many seconds."""
        if op not in MAIN_LINE[self._last_op][1]:
            raise AssertionError(f"{op} cannot follow {self._last_op}; see MAIN_LINE")
        run = self.run
        run.step += 1
        run.op = self._last_op = op
        step = Step(op, run.id, run.step, self.now + round(after * 1000))
        run.op_due = step.at
        if after:
            self.set_timer(step, step.at)
        else:
            self.next = step

    def send(self, step: Step) -> None:
        self.effects.sends += (addressed(step, self.run),)

    def set_timer(self, step: Step, due: int) -> None:
        self.effects.timers += (Timer(dumps(addressed(step, self.run)), due),)

    def stop_timer(self, step: Step) -> None:
        self.effects.stopped_timers += (dumps(addressed(step, self.run)),)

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
        run.running_since = None if run.op is None or run.hold else self.now

    def close(self, step: Step) -> Commit:
        """Completes the head and the effects. Called once, after the transition that `step` brought about."""
        before, run, effects = self.before, self.run, self.effects
        self.count_running_time()
        if effects.opened and any(request.consult == effects.first_seq for request in run.requests):
            self.send(Step(Op.CONSULT, run.id, effects.first_seq))
        if not run.ended:
            run.status = RunStatus.INTERRUPTED if run.requests else RunStatus.QUEUED if run.hold else RunStatus.RUNNING
        run.format, run.updated_at = FORMAT, self.now
        if self.setup.chain.keyed:
            run.seal = self.setup.chain.seal(run.id, run.seq, run.chain)
        if self.receipt is not None and step.ballot is not None:
            effects.reply = self._reply(self.receipt, step.ballot.id, step.reply)
        if run.status is not before.status or before.format < FORMAT:
            effects.listing = Listing.of(run, whole=before.format < FORMAT)
        if before.requests or run.requests:
            effects.unindexed, effects.indexed = changed_entries(before, run)
        effects.next = addressed(self.next, run) if self.next else None
        effects.awaits = None if self.next else self.awaited()
        effects.awaits_nothing = effects.awaits is None and self.next is None
        effects.resting, effects.ended = run.resting or run.awaits_caller, run.ended and not before.ended
        if effects.ended:
            effects.retryable, effects.retried = run.prospect is Prospect.RETRYABLE, run.retry is not None
        effects.late = before.ended and bool(self.records)
        effects.cuts_short = effects.ended and (not step.main_line or bool(run.still_running))
        if run.ancestors:
            effects.ancestors = tuple(ancestor.id for ancestor in run.ancestors)
        return effects

    def _reply(self, receipt: Receipt, ballot: str, client: str | None) -> Reply:
        entry = None
        if client and client.startswith(STREAM_REPLY):
            self.send(Step(Op.POST_RECEIPT, self.run.id, receipt=receipt, reply=client))
            entry, client = client.removeprefix(STREAM_REPLY), None
        return Reply(ballot, dumps(receipt), client, receipt.outcome is Outcome.INVALID, entry)
