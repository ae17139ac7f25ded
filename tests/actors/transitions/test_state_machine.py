"""The pure transitions under any order of events, checked against five promises.

1. A run ends, or waits on a request that is listed.
2. A gated call runs only after a valid approval of exactly its arguments.
3. A call that is not idempotent is repeated only if a person says so.
4. A request has one outcome, and each decision a receipt.
5. Whatever goes wrong in a check means no.

The machine stands where the actors and Redis do. It keeps its own account of who agreed to what, and judges every
start of a call by that account and not by the run's head.
"""

from collections import Counter, defaultdict

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from interlock.actors.transitions import calls, decisions, ending, retrying, running_call, turns
from interlock.actors.transitions.change import Change, Setup
from interlock.actors.transitions.results import Denied, Result
from interlock.schemas import ids
from interlock.schemas.codec import digest, dumps
from interlock.schemas.decisions import Ballot, Outcome, Voter
from interlock.schemas.errors import ErrorCode
from interlock.schemas.journal import Chain, Kind
from interlock.schemas.requests import Question, Request, RequestKind
from interlock.schemas.retries import decode_open_turn, queued_again
from interlock.schemas.run import FORMAT, NO_LIMITS, Call, CallState, Op, Run
from interlock.schemas.steps import Step
from interlock.schemas.terms import Terms
from interlock.schemas.transcript import Transcript
from tests.support.kit import check_transcript

APPROVERS = ("alice", "bob")
GATED = ("mail", "pay")
FORBIDDEN_AMOUNT = 3
ANY = st.integers(0, 5)
PLANS = st.lists(
    st.tuples(st.sampled_from(["pay", "mail", "write", "read"]), st.integers(1, 2)), min_size=1, max_size=3
)
BREAKPOINTS = st.sampled_from([(), (), ("write",), ("mail", "read"), ("tool",), ("model",)])


def terms_of(tool, amount):
    if tool == "pay":
        return Terms(approvers=APPROVERS, quorum=amount, timeout=60)
    return Terms(approvers=APPROVERS, timeout=60, on_timeout="reject")


def pick(items, n):
    return items[n % len(items)]


class Runs(RuleBasedStateMachine):
    @initialize(plan=PLANS, before=BREAKPOINTS, after=BREAKPOINTS)
    def submit(self, plan, before, after):
        self.plan = plan
        self.setup = Setup(Chain(), before=frozenset(before), after=frozenset(after))
        self.run = Run(format=FORMAT, id=ids.new_run_id(0), agent="ops", created_at=1, op=Op.CHECK_INPUT)
        self.now, self.release = 1, 0
        # What Redis would hold.
        self.message, self.held = (Op.CHECK_INPUT, 0), b""
        self.journal, self.listed, self.timers = [], set(), set()
        # Everything that was ever sent or started can arrive again.
        self.requests, self.ballots, self.attempts = [], [], []
        # The machine's own account, by call.
        self.agreed = defaultdict(set)
        self.starts, self.restarts_allowed = Counter(), Counter()
        self.refused, self.let_through = set(), set()
        self.deliver()
        if self.run.op is Op.CALL_MODEL:
            self.deliver()

    def commit(self, transition):
        self.now += 1
        stored, change = dumps(self.run), Change(self.run, self.now, self.setup)
        result = transition(change)
        if change.touched:
            effects = change.close(Step(Op.DECIDE, self.run.id))
            assert dumps(self.run) == stored, "a transition changed the head that it was given"
            assert not self.run.ended or change.run.status is self.run.status
            self.run = change.run
            self.journal += change.records
            self.held = self.held if effects.held is None else effects.held
            self.listed = (self.listed | set(effects.opened)) - set(effects.closed)
            self.timers = (self.timers | {timer.send for timer in effects.timers}) - set(effects.stopped_timers)
            self.requests += [request.id for request in self.run.requests if request.id not in self.requests]
            if change.next:
                self.message = (change.next.op, change.next.n)
        return result

    def ruling(self, tool, arguments):
        amount = arguments["amount"]
        if amount == FORBIDDEN_AMOUNT:
            return Denied("validation", ErrorCode.INVALID_ARGUMENTS, "too much.")
        final = arguments | {"release": self.release}
        return calls.Cleared(final, digest(tool, final), terms_of(tool, amount), tool in GATED, tool == "read")

    def call_key(self, index):
        return self.run.turn_seq, index

    @precondition(lambda self: self.run.ended)
    @rule(plan=PLANS, before=BREAKPOINTS, after=BREAKPOINTS)
    def submit_another(self, plan, before, after):
        self.submit(plan, before, after)

    @precondition(lambda self: not self.run.ended)
    @rule(at_once=st.booleans())
    def fail(self, at_once):
        self.commit(lambda change: ending.abandon(change, ending.failure(ErrorCode.WORKER_CRASHED, "it died")))
        if at_once:
            self.retry()

    @precondition(lambda self: self.run.status == "failed")
    @rule()
    def retry(self):
        self.run = queued_again(self.run, None, self.now)
        self.message = (Op.RETRY, self.run.step)

    def go_on(self):
        late = {each.facts["attempt"]: Result("late") for each in self.journal if each.kind is Kind.LATE_RESULT}
        turn = decode_open_turn(self.held or b"{}")
        self.refused -= {self.call_key(request.call) for request in turn.requests}  # an expiry is asked about anew
        self.commit(lambda change: retrying.go_on(change, turn, retrying.Aftermath(late, set()), None))

    @precondition(lambda self: self.run.op)
    @rule(check_fails=st.sampled_from([False] * 7 + [True]))
    def deliver(self, check_fails=False):
        """The outstanding step reaches a worker. If a call is running, that means its worker has crashed."""
        if self.run.op is Op.CHECK_INPUT:
            self.commit(lambda change: turns.accept_input(change, "go"))
        elif self.run.op is Op.RETRY:
            self.go_on()
        elif self.run.op is Op.FINISH:
            self.commit(ending.complete)
        elif self.run.op is Op.CALL_MODEL:
            self.call_model()
        elif any(call.state is CallState.RUNNING for call in self.run.calls):
            self.commit(calls.recover)
        else:
            self.start_calls(check_fails)

    def call_model(self):
        check_transcript(self.transcript())
        draft = turns.Draft("done")
        if self.run.turns == 2:
            self.commit(lambda change: turns.accept_answer(change, draft, turns.count_model_call(change, None)))
            return
        made = [Call(id=f"c{n}", tool=tool, arguments={"amount": amount}) for n, (tool, amount) in enumerate(self.plan)]
        rulings = [self.ruling(call.tool, call.arguments) for call in made]
        self.commit(lambda c: turns.accept_calls(c, draft, turns.count_model_call(c, None), made, rulings, NO_LIMITS))

    def start_calls(self, check_fails):
        unfinished = [(index, call) for index, call in enumerate(self.run.calls) if call.state is not CallState.DONE]
        rulings = {index: self.ruling(call.tool, call.arguments) for index, call in unfinished[:1]}
        if check_fails:
            rulings = dict.fromkeys(rulings, Denied("permissions", ErrorCode.CHECK_FAILED, "the check raised."))
        token = f"attempt {len(self.attempts)}"
        for index in self.commit(lambda change: calls.start(change, rulings, NO_LIMITS, token)):
            key, tool, cleared = self.call_key(index), self.run.calls[index].tool, rulings[index]
            self.attempts.append((index, token, tool))
            self.starts[key] += 1
            assert not check_fails and key not in self.refused, "promise 5"
            if tool in GATED:
                assert len(self.agreed[key, cleared.digest]) >= cleared.terms.quorum, "promise 2"
            if tool != "read":
                assert self.starts[key] <= 1 + self.restarts_allowed[key], "promise 3"
            assert tool not in self.setup.before or key in self.let_through, "a breakpoint was skipped"
            assert not self.run.owed, "a breakpoint was skipped"

    @precondition(lambda self: self.run.op)
    @rule()
    def deliver_twice(self):
        self.deliver()
        if self.run.op:
            self.deliver()

    @precondition(lambda self: self.attempts)
    @rule(n=st.sampled_from([-1, -1, -1, -2, 0]), outcome=st.sampled_from(["result", "question", "timeout"]))
    def attempt_ends(self, n, outcome):
        """Any attempt may report at any time, however late, and more than once."""
        index, token, tool = pick(self.attempts, n)

        def transition(change):
            in_step = change.run.op is Op.RUN_TOOLS and calls.held_by(change.run, index, token)
            if outcome == "result":
                calls.report(change, index, token, tool, Result("ok"))
            elif outcome == "question":
                question = Request(kind=RequestKind.QUESTION, question=Question(form="input"), terms=terms_of(tool, 1))
                running_call.ask(change, index, token, question)
                self.restarts_allowed[self.call_key(index)] += bool(change.effects.opened)
            elif calls.held_by(change.run, index, token):
                calls.interrupt(change, index, "it timed out")
            if in_step:
                calls.finish_step_if_idle(change)

        self.commit(transition)

    @precondition(lambda self: self.run.requests)
    @rule(n=ANY, by=st.sampled_from(APPROVERS))
    def approve(self, n, by):
        self.cast(pick(self.run.requests, n).id, "approve", by)

    @precondition(lambda self: self.run.requests)
    @rule(n=ANY, by=st.sampled_from(APPROVERS), amount=st.integers(1, FORBIDDEN_AMOUNT))
    def edit(self, n, by, amount):
        self.cast(pick(self.run.requests, n).id, "approve", by, amount)

    @precondition(lambda self: self.run.requests)
    @rule(
        n=ANY,
        verdict=st.sampled_from(["approve", "answer", "reject"]),
        by=st.sampled_from([*APPROVERS, "mallory"]),
        flaw=st.sampled_from([None, None, "unreadable", "digest", "guest", "code"]),
    )
    def decide_somehow(self, n, verdict, by, flaw):
        self.cast(pick(self.run.requests, n).id, verdict, by, flaw=flaw)

    @precondition(lambda self: self.ballots)
    @rule(n=ANY)
    def duplicate(self, n):
        self.cast(*pick(self.ballots, -n - 1))

    def cast(self, request_id, verdict, by, amount=None, flaw=None):
        self.ballots.append((request_id, verdict, by, amount, flaw))
        request = self.run.request(request_id)
        if request is None:  # the actor answers from the journal, which must hold the outcome
            assert self.recorded(Kind.REQUEST_SETTLED).count(request_id) == 1, "promise 4"
            return
        voter = Voter(by, standing=flaw if flaw in ("guest", "code") else "operator")
        ballot = Ballot("ballot", request_id, verdict, voter, digest="another" if flaw == "digest" else None)
        edit = None
        if amount and request.kind is RequestKind.APPROVAL:
            edit = decisions.Edit({"amount": amount}, None, self.ruling(request.tool, {"amount": amount}))
        reading = decisions.Reading("unreadable" if flaw == "unreadable" else None, edit, "an answer")
        late = request.expires_at is not None and self.now >= request.expires_at
        anyone = request.kind is RequestKind.BREAKPOINT
        valid = (
            not late
            and (anyone or by in APPROVERS)
            and (flaw is None or (anyone and flaw == "code"))
            and not (edit and amount == FORBIDDEN_AMOUNT)
            and (verdict != "answer" or request.kind in (RequestKind.QUESTION, RequestKind.IN_DOUBT))
        )
        key, before, cast_at = self.call_key(request.call), self.run, self.now
        receipt = self.commit(lambda c: decisions.decide(c, c.run.request(request_id), ballot, reading, cast_at))

        assert receipt.taken == valid, "promise 5"
        noted = [record.facts for record in self.journal[before.seq :] if record.kind is Kind.DECISION]
        assert [(facts["by"], facts["outcome"]) for facts in noted] == [(by, receipt.outcome)], "promise 4"
        if receipt.outcome in (Outcome.ACCEPTED, Outcome.EXPIRED):
            assert self.run.request(request_id) is None, "promise 4"
        if not valid and not late:
            assert (self.run.requests, self.run.calls) == (before.requests, before.calls), "promise 5"
        elif request.kind is RequestKind.QUESTION:
            pass
        elif verdict == "answer" and receipt.outcome is Outcome.COUNTED:
            assert self.run.calls == before.calls, "a result was recorded without a quorum"
        elif late or verdict != "approve":
            self.refused.add(key)
        elif request.kind is RequestKind.BREAKPOINT:
            self.let_through.add(key)
        else:
            self.agreed[key, edit.ruling.digest if edit else request.digest].add(by)
            self.restarts_allowed[key] += request.kind is RequestKind.IN_DOUBT and receipt.outcome is Outcome.ACCEPTED

    @precondition(lambda self: self.requests)
    @rule(n=ANY, event=st.sampled_from(["deploy", "deploy", "expiry", "expiry", "delay", "cancel"]))
    def outside_event(self, n, event):
        if event == "deploy":
            self.release += 1
        elif event == "delay":
            self.now += 60_000
        elif event == "cancel":
            self.commit(lambda change: ending.end(change, ending.cancellation()))
        else:
            request_id = pick(self.requests, -n - 1)
            request = self.run.request(request_id)
            if request and request.expires_at is None:
                return
            if request and request.kind is RequestKind.APPROVAL:
                self.refused.add(self.call_key(request.call))
            self.commit(lambda change: decisions.expire(change, request_id))

    def recorded(self, kind):
        return [record.facts["request"] for record in self.journal if record.kind is kind]

    def transcript(self):
        transcript = Transcript()
        for record in self.journal:
            transcript.add(record)
        return transcript.messages

    @invariant()
    def a_run_has_ended_or_has_a_message_or_a_listed_request(self):
        assert {entry.split()[1] for entry in self.listed} == {request.id for request in self.run.requests}
        assert len(self.timers) == sum(request.expires_at is not None for request in self.run.requests)
        if self.run.ended:
            assert not self.listed and self.run.op is None
            check_transcript(self.transcript())
        else:
            assert self.message == (self.run.op, self.run.step) if self.run.op else self.listed, "promise 1"

    @invariant()
    def every_request_is_open_or_has_one_outcome(self):
        accounted = self.recorded(Kind.REQUEST_SETTLED) + [request.id for request in self.run.requests]
        assert sorted(accounted) == sorted(self.recorded(Kind.REQUEST_OPENED)), "promise 4"

    def teardown(self):
        """From wherever it stands, the run ends once people and workers do their part."""
        for turn in range(200 if hasattr(self, "run") else 0):
            self.a_run_has_ended_or_has_a_message_or_a_listed_request()
            if self.run.ended:
                return
            if any(call.state is CallState.RUNNING for call in self.run.calls):
                self.attempt_ends(-1, "result")
            elif self.run.op:
                self.deliver()
            else:
                self.approve(0, pick(APPROVERS, turn))
        assert not hasattr(self, "run"), "promise 1"


TestRuns = Runs.TestCase
TestRuns.settings = settings(
    max_examples=200,
    stateful_step_count=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize(("before", "after"), [(["read"], []), ([], ["write"])])
def test_a_result_that_overtakes_the_order_to_run_again_skips_no_breakpoint(before, after):
    machine = Runs()
    machine.submit([("write", 1), ("read", 1)], before, after)
    machine.deliver()
    machine.attempt_ends(-1, "timeout")
    machine.approve(0, "alice")
    machine.attempt_ends(-1, "result")
    machine.deliver()
    assert [request.kind for request in machine.run.requests] == [RequestKind.BREAKPOINT]
