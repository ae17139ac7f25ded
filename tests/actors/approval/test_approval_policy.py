"""Who may decide a request, and what happens while nobody does."""

import asyncio
import time
from collections import Counter

import pytest

from interlock import Agent, ApprovalPolicy, Approve, AsyncClient, Context, Person, Reject, Scope, tool, verify_audit
from interlock.schemas.decisions import Voter
from tests.support.kit import PATIENCE, Listener, StrictModel, calls, decide, ended, mailer, pause, records, xadd
from tests.support.waiting import until

PEOPLE = {
    "Alice": Person(slack="U1", groups=["SRE"]),
    "bob": Person(slack="U2", groups=["sre"], tenants=["acme"]),
    "carol": Person(groups=["sre"], tenants=["default", "acme"]),
}


def slack(user_id, standing="member", **more):
    return Voter(f"slack:{user_id}", "slack", standing, **more)


def web(name):
    return Voter(name, "http", "member")


def outcome(client, request, by, decision=True):
    return client.decide(request.id, decision, by=by).outcome


class Directory:
    """Knows Slack ids in one direction only, as a real directory may."""

    def __init__(self):
        self.people, self.down = {"alice": Person(groups=["sre"])}, False

    async def person(self, name):
        if self.down:
            raise ConnectionError("the directory is down")
        return self.people.get(name)

    def name_of_slack_user(self, user_id):
        return {"U1": "Alice"}.get(user_id)


@pytest.mark.parametrize(
    ("approvers", "tenant", "refused", "admitted"),
    [
        (None, "default", [web("alice"), slack("U1")], "anyone"),
        (["alice"], "default", ["bob", slack("U9"), slack("U1", "guest")], slack("u1")),
        (["slack:U1"], "default", ["carol"], " ALICE "),
        (["group:sre"], "default", ["bob", "group:sre", "dave"], "alice"),
        (["Group: SRE"], "acme", ["alice", slack("U1")], slack("U2")),
        (["group:oncall"], "default", [slack("U9")], slack("U9", groups=("OnCall",))),
        (["*"], "default", [slack("U9", "guest"), web("bob")], web("dave")),
    ],
)
def test_only_approvers_decide_and_refusals_are_audited(serve_real, approvers, tenant, refused, admitted):
    agent, sent = mailer("ann", approval=ApprovalPolicy(approvers))
    client = serve_real(agent, people=PEOPLE)
    request = pause(client, scope=Scope(tenant=tenant))
    for voter in refused:
        for decision in (True, False, Approve({"to": "eve"})):
            assert outcome(client, request, voter, decision) == "forbidden"
    assert decide(client, request, True, admitted).status == "completed"
    assert sent == ["ann"]
    audit = client.audit(request.run_id)
    outcomes = [line["facts"]["outcome"] for line in audit if line["kind"] == "decision"]
    assert (outcomes, verify_audit(audit)) == (["forbidden"] * 3 * len(refused) + ["accepted"], [])


def test_a_quorum_counts_people_and_not_channels(serve):
    agent, sent = mailer("ann", approval=ApprovalPolicy(["group:sre"], quorum=2))
    client = serve(agent, people=PEOPLE)
    request = pause(client)
    assert outcome(client, request, slack("U1")) == "counted"
    client = serve(agent, people=PEOPLE)
    for alice in ("ALICE", web("alice"), "slack:u1"):
        assert client.decide(request.id, True, by=alice).message == "alice has already approved; still 1 of 2 approvals"
    assert (client.pending()[0].votes, sent) == (("alice",), [])
    decide(client, request, True, web("carol"))
    assert records(client, request.run_id, "call_started")[0].facts["approved_by"] == ["alice", "carol"]
    assert sent == ["ann"]


def test_a_raw_entry_is_the_same_person_and_one_rejection_is_final(serve_real):
    agent, sent = mailer("ann", approval=ApprovalPolicy(["alice", "carol"], quorum=2))
    client = serve_real(agent, people=PEOPLE)
    request = pause(client)
    assert outcome(client, request, slack("U1")) == "counted"
    assert xadd(serve_real, {"request": request.id, "verdict": "approve", "by": "Alice"})["outcome"] == "counted"
    decide(client, request, Reject("no"), "carol")
    assert (outcome(client, request, "carol"), sent) == ("already_decided", [])


@pytest.mark.parametrize("user", ["Alice", "slack:U1"])
@pytest.mark.parametrize("people", [PEOPLE, Directory()], ids=["dict", "lookup"])
def test_the_requester_counts_only_if_the_policy_says_so(serve_real, user, people):
    client = serve_real(mailer("ann", approval=ApprovalPolicy(["*"]))[0], people=people)
    request = pause(client, scope=Scope(user=user))
    assert [outcome(client, request, by) for by in ("alice", slack("U1"))] == ["forbidden"] * 2
    client = serve_real(mailer("ann", approval=ApprovalPolicy(["*"], allow_self=True))[0], people=people)
    assert outcome(client, pause(client, scope=Scope(user=user)), "alice") == "accepted"


def test_a_lookup_is_asked_at_each_decision_and_its_failure_is_named(serve):
    directory = Directory()
    agent, sent = mailer("ann", approval=ApprovalPolicy(["group:sre"]))
    client = serve(agent, people=directory)
    request = pause(client)
    assert outcome(client, request, "dave") == "forbidden"
    directory.people["dave"], directory.down = Person(groups=["sre"]), True
    receipt = client.decide(request.id, True, by="dave")
    assert (receipt.outcome, sent) == ("forbidden", [])
    assert "lookup failed" in receipt.message
    directory.down = False
    assert decide(client, request, True, "dave").status == "completed"


@pytest.mark.parametrize(("on_timeout", "status"), [("fail", "failed"), ("reject", "completed")])
def test_a_request_expires_across_a_restart_and_names_nobody(serve, on_timeout, status):
    agent, sent = mailer("ann", approval=ApprovalPolicy(timeout=0.5, on_timeout=on_timeout))
    request = pause(serve(agent))
    client = serve(agent)
    assert ended(client, request.run_id).status == status
    settlement = client.request(request.id).settlement
    assert (settlement.outcome, settlement.by, outcome(client, request, "alice"), sent) == (
        "expired",
        (),
        "expired",
        [],
    )


def test_a_decision_made_in_time_counts_though_no_worker_was_up(serve_real):
    agent, sent = mailer("ann", approval=ApprovalPolicy(timeout=2))
    client = serve_real(agent)
    request = pause(client)
    serve_real.stop()
    assert client.decide(request.id, True, by="alice", timeout=0).outcome == "queued"
    until(lambda: time.time() > request.expires_at + 0.1)
    assert (ended(serve_real(agent), request.run_id).status, sent) == ("completed", ["ann"])


def test_reminders_outlive_a_worker_and_end_with_the_request(serve):
    agent, _ = mailer("ann", approval=ApprovalPolicy(remind_every=0.1))
    listener = Listener()
    request = pause(serve(agent, channels=[listener]))
    until(lambda: "request.reminded" in listener.kinds)
    client = serve(agent, channels=[listener])
    before = listener.kinds.count("request.reminded")
    until(lambda: listener.kinds.count("request.reminded") > before + 1)
    decide(client, request, True)
    until(lambda: "run.ended" in listener.kinds)
    numbers = [record.facts["number"] for record in records(client, request.run_id, "request_reminded")]
    assert numbers == list(range(1, len(numbers) + 1))
    assert listener.kinds[-2:] == ["request.settled", "run.ended"]


def test_escalation_adds_approvers_and_keeps_votes(serve):
    policy = ApprovalPolicy(["alice"], quorum=2, escalate_after=1.5, escalate_to=["boss"])
    agent, sent = mailer("ann", approval=policy)
    client = serve(agent)
    request = pause(client)
    assert [outcome(client, request, by) for by in ("boss", "alice")] == ["forbidden", "counted"]
    client = serve(agent)
    until(lambda: client.pending()[0].escalated)
    assert client.pending()[0].approvers == ("alice", "boss")
    assert (decide(client, request, True, "boss").status, sent) == ("completed", ["ann"])


def refunder(amount):
    paid = []
    small, large = ApprovalPolicy(["clerk", "cfo"]), ApprovalPolicy(["cfo", "ceo", "chair"], quorum=2)

    @tool(approval=lambda call: large if call["amount"] > 1000 else small if call["amount"] > 10 else None)
    def refund(amount: int):
        paid.append(amount)

    return Agent("ops", StrictModel(calls(("refund", {"amount": amount}))), tools=[refund]), paid


def test_an_edit_drops_earlier_votes(serve):
    agent, paid = refunder(5000)
    client = serve(agent)
    request = pause(client)
    assert outcome(client, request, "cfo") == "counted"
    receipt = client.decide(request.id, Approve({"amount": 9000}), by="ceo")
    client = serve(agent)
    (successor,) = client.pending()
    assert (successor.id, successor.votes, paid) == (receipt.successor, ("ceo",), [])
    assert client.decide(request.id, True, by="chair").successor == successor.id
    decide(client, successor, True, "cfo")
    assert paid == [9000]


@pytest.mark.parametrize(
    ("proposed", "editor", "edited", "still_needed"),
    [
        (50, "clerk", 5000, ["cfo", "ceo"]),
        (50, "cfo", 5000, ["ceo"]),
        (5000, "cfo", 50, []),
        (5000, "ceo", 50, ["clerk"]),
        (5000, "ceo", 5, ["cfo"]),
    ],
)
def test_an_edit_is_decided_in_the_band_that_it_lands_in(serve_real, proposed, editor, edited, still_needed):
    agent, paid = refunder(proposed)
    client = serve_real(agent)
    result = decide(client, pause(client), Approve({"amount": edited}), editor)
    for approver in still_needed:
        assert paid == []
        result = decide(client, result.interrupt.pending, True, approver)
    assert (result.status, paid) == ("completed", [edited])


def test_a_thousand_decisions_race_their_deadlines_and_all_accounts_agree(serve_real):
    ran, listener = Counter(), Listener()

    @tool(approval=ApprovalPolicy(timeout=1))
    async def act(ctx: Context):
        ran[ctx.run_id] += 1

    serve_real(Agent("ops", StrictModel(calls(("act", {}))), tools=[act]), channels=[listener])

    async def race(client, number, room):
        async with room:
            run_id = await client.submit("ops", "go")
            await client.wait(run_id, timeout=PATIENCE)
            opened = next(record for record in await client.journal(run_id) if record.kind == "request_opened")
            # Most land within 20 ms of the deadline. Every tenth is sent at once, so that some win on any machine.
            await asyncio.sleep(opened.at / 1000 + 1 + (number % 41 - 20) / 1000 - time.time() if number % 10 else 0)
            return run_id, await client.decide(opened.facts["request"], True, by="alice", timeout=60)

    async def race_all():
        async with AsyncClient(serve_real.url, namespace=serve_real.namespace) as client:
            room = asyncio.Semaphore(150)
            raced = await asyncio.gather(*(race(client, number, room) for number in range(1000)))
            await asyncio.to_thread(until, lambda: listener.kinds.count("run.ended") >= 1000, 60)
            return [(await client.get(run), receipt, await client.audit(run)) for run, receipt in raced]

    results = asyncio.run(race_all())
    told = {n.run.run_id: n.request.settlement for n in listener.notices if n.kind == "request.settled"}
    for result, receipt, audit in results:
        (settled,) = (line["facts"] for line in audit if line["kind"] == "request_settled")
        (decision,) = (line["facts"]["outcome"] for line in audit if line["kind"] == "decision")
        notice = told[result.run_id]
        account = (receipt.outcome, settled["outcome"], notice.by, result.status, ran[result.run_id])
        assert account in (
            ("accepted", "approved", ("alice",), "completed", 1),
            ("expired", "expired", (), "failed", 0),
        )
        assert (decision, notice.outcome, verify_audit(audit)) == (receipt.outcome, settled["outcome"], [])
    assert {receipt.outcome for _, receipt, _ in results} == {"accepted", "expired"}


@pytest.mark.parametrize("order", [1, -1])
def test_an_unlisted_slack_user_and_a_name_without_a_slack_id_make_no_quorum(serve, order):
    agent, sent = mailer("a", approval=ApprovalPolicy(["*"], quorum=2))
    client = serve(agent, people={"bob": Person(slack="U2")})
    request = pause(client)
    voters = [Voter("slack:U1", "slack", "member"), "alice"][::order]
    assert [client.decide(request.id, True, by=voter).outcome for voter in voters] == ["counted", "forbidden"]
    assert (decide(client, request, True, by="bob").status, sent) == ("completed", ["a"])
