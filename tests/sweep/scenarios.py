"""Runs that between them make every transition."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from interlock import (
    Agent,
    Answer,
    Approve,
    CallableGuardrail,
    Gateway,
    Grant,
    GuardrailResult,
    Hook,
    LLMResponse,
    Message,
    ModelError,
    Reject,
    Retention,
    RunPolicy,
    Scope,
    Usage,
    verify_audit,
)
from interlock.schemas.calls import Outcome, OutsideCall, Runner
from tests.support.kit import calls, check_transcript
from tests.sweep import promises
from tests.sweep.trial import PATIENCE, Trial
from tests.sweep.world import (
    Pager,
    archive,
    book,
    crawl,
    first_time,
    flag,
    look,
    migrate,
    outside,
    pay,
    redirect,
    send,
    tick,
    wire,
)


class Model:
    """Makes its calls, then answers. It refuses a transcript in which a call lacks its result."""

    def __init__(self, *made, flaky=False, usage=None):
        self.made, self.flaky, self.usage = made, flaky, usage

    async def chat(self, messages, *, tools):
        check_transcript(messages)
        if self.flaky and await first_time("model"):
            raise ModelError("overloaded", retryable=True, retry_after=0.2)
        if self.made and messages[-1].role == "user":
            return calls(*self.made, usage=self.usage)
        return LLMResponse(content="better" if "not accepted" in messages[-1].content else "done")


class TakingOver:
    async def chat(self, messages, *, tools):
        check_transcript(messages)
        return calls(("pay", {"to": "a"})) if "handed" in messages[-1].content else LLMResponse(content="done")


async def paying(scope):
    await outside()
    return [pay()]


class Stalling:
    async def chat(self, messages, *, tools):
        await first_time("asked")
        await flag("never")


class Watcher(Hook):
    """With a hook ahead of the tool, a call's start cannot ride on the commit before it."""

    async def before_tool(self, name, parameters):
        await outside()


class Ledger(Hook):
    async def before_tool(self, name, parameters):
        if "mended" not in (await outside()).flags:
            raise ConnectionError("the ledger is down")


def agent(tool, *recipients, name="ops", **options):
    return Agent(name, Model(*((tool.name, {"to": to}) for to in recipients or "a")), tools=[tool], **options)


# What people do with a request.


def says(*decisions):
    async def person(trial, request):
        for by, decision in zip(("alice", "bob"), decisions, strict=False):
            await trial.decide(request, decision, by)

    return person


async def race(trial, request):
    await asyncio.gather(trial.decide(request, Approve(), "alice"), trial.decide(request, Approve(), "bob"))


async def edit_then_second(trial, request):
    if request.arguments["to"] == "a":
        await trial.decide(request, Approve({"to": "b", "currency": "EUR"}), "alice")
    else:
        await trial.decide(request, Approve(), "bob")


async def all_but_b(trial, request):
    await trial.decide(request, Reject("no") if request.arguments["to"] == "b" else Approve())


async def once_escalated(trial, request):
    while not {"request_reminded", "request_escalated"} <= {r.kind for r in await trial.client.journal(request.run_id)}:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    await trial.decide(request, Approve(), "bob")


async def cancels(trial, request):
    await trial.client.cancel(request.root_run_id, by="alice")


async def by_xadd(trial, request):
    trial.note_approval(request, "alice")
    for id, verdict in (("unknown", "maybe"), (request.id, "approve")):
        entry = await trial.redis.xadd(
            f"{trial.namespace}:decisions", {"request": id, "verdict": verdict, "by": "alice"}
        )
        while not (receipt := await trial.redis.get(f"{trial.namespace}:receipt:{entry.decode()}")):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        trial.receipts.append((id, json.loads(receipt)["outcome"]))


async def records_result(trial, request):
    await trial.look_into(request)
    if trial.effects:
        trial.flags.add("settled")


CHANGED = [agent(pay(currency="USD"))]


async def approves_across_a_deploy(trial, request):
    if request.arguments["currency"] == "EUR":
        trial.deploy(CHANGED)
        # Or the call would wait for the old code until its last heartbeat lapsed.
        await trial.redis.delete(f"{trial.namespace}:{{directory}}:worker-expiries")
    await trial.decide(request, Approve())


async def approves_in_code(pending):
    if pending.kind == "approval":
        (await outside()).note_approval(pending, "code")
        return Approve()
    return None


# Stories: which runs there are.


async def one_run(trial):
    await trial.attend(await trial.submit())


async def two_runs(trial, **options):
    await asyncio.gather(*map(trial.attend, [await trial.submit(**options), await trial.submit(**options)]))


async def one_session(trial):
    scope = Scope(user="ann", session="chat")
    await two_runs(trial, scope=scope)
    roles = [message.role for message in await trial.client.sessions.load(scope=scope)]
    assert roles == ["user", "assistant", "tool", "assistant"] * 2, f"the session holds {roles}"


async def summarised(trial):
    scope = Scope(user="ann", session="chat")
    await trial.client.sessions.append_many(
        [Message(role, "word " * 90) for role in ("user", "assistant") * 4], scope=scope
    )
    first, second = [(await trial.attend(await trial.submit(scope=scope))).run_id for _ in range(2)]
    made = [[record.kind for record in await trial.client.journal(run)].count("summary") for run in (first, second)]
    assert made == [1, 0], f"the runs made {made} summaries"


async def forked(trial):
    original = (await trial.attend(await trial.submit())).run_id
    fork = await trial.client.fork(original, (await trial.client.history(original))[1])
    await trial.attend(fork)
    assert [run for run, *_ in trial.approvals] == [fork], "the fork repeated a call unasked"


async def retried(trial):
    scope = Scope(user="ann", session="chat")
    run = (await trial.attend(await trial.submit(scope=scope))).run_id
    trial.flags.add("mended")
    await trial.attend(await trial.client.retry(run))
    roles = [message.role for message in await trial.client.sessions.load(scope=scope)]
    assert roles == ["user", "assistant", "tool", "assistant"], f"the session holds {roles}"
    assert len(trial.approvals) == 1, "the call was asked about again"


async def frozen(trial):
    run = await trial.submit()
    await trial.client.wait(run)
    await trial.client.rules.apply("rules: [{name: freeze, when: 'true', deny: Frozen.}]", by="sec")
    await trial.attend(run)


async def granted(trial):
    """One use is spent, and the other revoked."""
    given = await trial.submit()
    request = (await trial.client.wait(given)).interrupt.pending
    grant = (await trial.decide(request, Approve(grant=Grant(600, 2)))).grant
    await trial.attend(given)
    covered = await trial.submit()
    trial.approvals.append((covered, "pay", request.arguments, "alice"))
    await trial.attend(covered)
    assert [each.left for each in await trial.client.grants.list()] == [1], "the call did not take exactly one use"
    assert await trial.client.grants.revoke(grant, by="bob")


async def call_gateway(trial, runner=Runner.GATEWAY, *, comes_back=True):
    """The caller times out, a person approves, and it calls again."""
    calls, scope = trial.client.calls, Scope()
    call = OutsideCall(tool="pay", arguments={"to": "a"}, ticket="mine", runner=runner)
    run = (await calls.make("gate", call, scope=scope, hold=0)).run_id
    attending = asyncio.create_task(trial.attend(run))
    if comes_back and (await calls.make("gate", call, scope=scope, hold=PATIENCE)).status == "allowed":
        await calls.report("gate", run, Outcome("mine", "paid"), scope=scope)
    await attending


async def cancelled_in_a_call(trial):
    run = await trial.submit()
    while not trial.effects and not (await trial.client.get(run)).interrupted:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    await trial.client.cancel(run, timeout=PATIENCE)
    trial.flags.add("cancelled")


async def cancelled_in_a_model_call(trial):
    run = await trial.submit()
    while "asked" not in trial.flags:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    await trial.client.cancel(run, timeout=PATIENCE)


async def held_by_a_quota(trial):
    await trial.client.tenants.set("default", tokens_per_day=1)
    run = await trial.submit()
    while not (await trial.client.get(run)).hold:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    await trial.client.tenants.set("default", tokens_per_day=None)
    await trial.attend(run)
    told = [record.kind for record in await trial.client.journal(run) if record.kind in ("run_held", "run_released")]
    assert told == ["run_held", "run_released"], told


async def until_removed(trial):
    run = await trial.submit()
    await trial.attend(run)
    while await promises.check_listing(trial):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    assert await trial.redis.keys(f"{trial.namespace}:*{run}*") == [], "a key of the run is left"
    assert trial.archives, "the run went unarchived"
    assert not any(map(verify_audit, trial.archives)), "an archive's chain is broken"


def heard_in_order(trial):
    heard = [notice.kind for notice in {notice.id: notice for notice in trial.notices}.values()]
    assert heard.index("request.opened") < heard.index("request.settled") < heard.index("run.ended"), heard


async def insists(text):
    return GuardrailResult(text == "better", "try harder", retry=True)


async def refuses(text):
    return False


@dataclass
class Scenario:
    """`effects` must all happen, and nothing else but `may_happen`. With `doubts`, a call is in doubt unprovoked."""

    agents: Sequence[Agent]
    effects: Sequence[str] = ()
    person: Callable = field(default=says(Approve()))
    story: Callable = one_run
    ends: Sequence[str] = ("completed",)
    may_happen: Sequence[str] = ()
    in_doubt: Callable = Trial.look_into
    doubts: bool = False
    cancelling: bool = False  # tasks are also cancelled in their commits
    also: Callable = lambda trial: None
    options: dict = field(default_factory=dict)


def doubtful(decision):
    async def person(trial, request):
        await trial.decide(request, decision if trial.effects else Approve())

    return Scenario([agent(wire)], ["wire a"], in_doubt=person, doubts=True)


def above(child, **model):
    return [Agent("boss", Model((child.name, {"input": "go"}), **model), tools=[child.as_tool("Pays.")])]


PAID = ["pay a EUR"]
PAIR = {"approvers": ["alice", "bob"], "quorum": 2}
ESCALATING = pay(approvers=["alice"], remind_every=0.5, escalate_after=0.2, escalate_to=["bob"])
TWO = ["completed"] * 2

SCENARIOS = {
    "gated call": Scenario([agent(pay())], PAID, cancelling=True),
    "progress from a ticker": Scenario([agent(tick)], ["tick a"], cancelling=True),
    "gated call, start on its own": Scenario([agent(pay(), hooks=[Watcher()])], PAID),
    "racing approvals": Scenario([agent(pay())], PAID, race),
    "edit": Scenario([agent(pay())], ["pay b EUR"], says(Approve({"to": "b", "currency": "EUR"}))),
    "reject": Scenario([agent(pay())], [], says(Reject("no"))),
    "quorum with an edit": Scenario([agent(pay(**PAIR))], ["pay b EUR"], edit_then_second),
    "expiry": Scenario([agent(pay(timeout=0.2))], [], says(), ends=["failed"]),
    "reminder and escalation": Scenario([agent(ESCALATING)], PAID, once_escalated),
    "several calls": Scenario([agent(pay(), "a", "b", "c")], [*PAID, "pay c EUR"], all_but_b),
    "parallel reads": Scenario([agent(look, "a", "b")], ["look a", "look b"], cancelling=True),
    "idempotent": Scenario([agent(send(idempotent=True))], ["send a"]),
    "idempotent, start on its own": Scenario([agent(send(idempotent=True), hooks=[Watcher()])], ["send a"]),
    "not idempotent": Scenario([agent(send(), "a", "b")], ["send a", "send b"]),
    "middleware": Scenario([agent(send(idempotent=True, middleware=[redirect]))], ["send b"], cancelling=True),
    "in doubt, run again": doubtful(Approve()),
    "in doubt, given up": doubtful(Reject("checked")),
    "in doubt, recorded, then a late result": Scenario(
        [agent(crawl)], ["crawl a"], in_doubt=records_result, doubts=True
    ),
    "question": Scenario([agent(book)], ["step a", "book a"], says(Answer("12A")), cancelling=True),
    "decided in code": Scenario([agent(pay(), hitl_hook=approves_in_code)], PAID),
    "breakpoints": Scenario([agent(send(), interrupt_before=["send"], interrupt_after=["guardrail"])], ["send a"]),
    "sub-agent": Scenario(above(agent(pay())), PAID, ends=TWO),
    "handoff": Scenario(
        [Agent("triage", Model(("transfer_to_ops", {})), handoffs=[Agent("ops", TakingOver(), tools=[pay()])])], PAID
    ),
    "settings by scope": Scenario([Agent("ops", Model(("pay", {"to": "a"})), tools=paying)], PAID),
    "held sub-agent": Scenario(
        above(Agent("ops", Model()), usage=Usage(total_tokens=1)), story=held_by_a_quota, ends=TWO
    ),
    "session hand-over": Scenario([agent(send())], ["send a"], story=one_session, ends=TWO),
    "summary": Scenario([Agent("ops", Model(), max_context_tokens=1000)], story=summarised, ends=TWO),
    "cancel with a child": Scenario(above(agent(pay())), [], cancels, ends=["cancelled"] * 2),
    "cancel in an exclusive call": Scenario(
        [agent(migrate(until="cancelled"))], story=cancelled_in_a_call, ends=["cancelled"], may_happen=["migrate a"]
    ),
    "cancel in a model call": Scenario([Agent("ops", Stalling())], story=cancelled_in_a_model_call, ends=["cancelled"]),
    "model retry and re-ask": Scenario(
        [Agent("ops", Model(flaky=True), output_guardrails=[CallableGuardrail(insists, message="no")])]
    ),
    "blocked input": Scenario(
        [agent(send(), input_guardrails=[CallableGuardrail(refuses, message="no")])], ends=["blocked"]
    ),
    "reply thrown away": Scenario([agent(send(), run_policy=RunPolicy(max_tokens=10))], ends=["failed"]),
    "fork": Scenario([agent(send())], ["send a"], story=forked, ends=TWO),
    "retry": Scenario([agent(pay(), hooks=[Ledger()])], PAID, story=retried),
    "freeze": Scenario([agent(pay())], [], says(), story=frozen, ends=TWO),
    "override": Scenario(
        [agent(pay(approvers=["bob"], break_glass=["alice"]))], PAID, says(Approve(override=True, note="down"))
    ),
    "grant": Scenario([agent(pay(max_grant=600))], PAID, story=granted, ends=TWO),
    "gateway": Scenario([], PAID, story=call_gateway, options={"gateways": [Gateway("gate", [pay()])]}),
    "gateway, run by the caller": Scenario(
        [], story=partial(call_gateway, runner=Runner.CALLER), options={"gateways": [Gateway("gate")]}
    ),
    "gateway, caller gone": Scenario(
        [],
        story=partial(call_gateway, comes_back=False),
        ends=["cancelled"],
        options={"gateways": [Gateway("gate", [pay()], lapse=0.1)]},
    ),
    "exclusive": Scenario([agent(migrate())], ["migrate a"], story=two_runs, ends=TWO),
    "raw XADD": Scenario([agent(pay())], PAID, by_xadd),
    "channel": Scenario([agent(pay())], PAID, also=heard_in_order, options={"channels": [Pager()]}),
    "code changes during the wait": Scenario([agent(pay())], ["pay a USD"], approves_across_a_deploy),
    "retention": Scenario(
        [Agent("ops", Model())],
        story=until_removed,
        ends=[],
        options={"retention": Retention(payloads=0.1, runs=1, archive=archive)},
    ),
}
