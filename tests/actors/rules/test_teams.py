"""Approvals from several groups, required notes and overrides."""

from itertools import permutations

import pytest

from interlock import AllOf, Answer, ApprovalPolicy, Approve, Context, Grant, Person, Reject, Scope, tool, verify_audit
from tests.actors.rules.kit import FREEZE, approval, deploy, deployer, play, rules
from tests.support.kit import Listener, decide, ended, records
from tests.support.waiting import until

PEOPLE = {"sre": Person(groups=["sre"]), "both": Person(groups=["sre", "sec"]), "boss": Person(groups=["oncall"])}
SRE_AND_SECURITY = AllOf(ApprovalPolicy(["group:sre"]), ApprovalPolicy(["group:sec"]))
PAIR = ApprovalPolicy(["ann", "bob"], 2, break_glass=["group:oncall"])
OVERRIDE = Approve(override=True, note="The site is down 🔥")


@pytest.mark.parametrize(("first", "second"), list(permutations(["sre", "both"])))
def test_each_part_of_all_of_is_met_by_a_different_person_in_either_order(serve, first, second):
    agent, done = deployer(approval=SRE_AND_SECURITY)
    client = serve(agent, people=PEOPLE)
    request = deploy(client, "a").interrupt.pending
    assert [client.decide(request.id, True, by=first).outcome for _ in range(2)] == ["counted"] * 2
    assert client.decide(request.id, True, by="boss").outcome == "forbidden"
    decide(client, request, True, by=second)
    assert done == ["a"]


def test_two_people_of_one_group_do_not_meet_all_of_and_an_edit_keeps_its_editors_vote(serve):
    agent, done = deployer(approval=SRE_AND_SECURITY)
    client = serve(agent, people=PEOPLE | {"sre2": Person(groups=["sre"])})
    request = deploy(client, "a").interrupt.pending
    edited = client.decide(request.id, Approve({"target": "b"}), by="sre").successor
    assert client.decide(edited, True, by="sre2").message == "1 of 1 from group:sre; 0 of 1 from group:sec"
    decide(client, client.request(edited).action, True, by="both")
    assert done == ["b"]


def test_all_of_refuses_parts_that_too_few_people_could_meet():
    with pytest.raises(ValueError, match="2 different people"):
        AllOf(ApprovalPolicy(["ann"]), ApprovalPolicy(["Ann"]))


def test_a_required_note_is_needed_to_approve_but_not_to_reject(serve):
    agent, done = deployer(approval=ApprovalPolicy(require_note=True))
    client = serve(agent)
    first, second = deploy(client, "a", "b").interrupt.pendings
    for decision in (True, Approve(note=" \n"), Approve({"target": "c"})):
        assert "requires a note" in client.decide(first.id, decision, by="ann").message
    decide(client, second, Reject())
    decide(client, first, Approve(note="CHG-7"))
    assert done == ["a"]


def test_a_listed_person_overrides_alone_and_everyone_hears_of_it(serve):
    (agent, done), listener = deployer(approval=PAIR), Listener()
    client = serve(agent, people=PEOPLE, channels=[listener])
    request = deploy(client, "a").interrupt.pending
    assert client.decide(request.id, True, by="boss").outcome == "forbidden"
    assert decide(client, request, OVERRIDE, by="boss").status == "completed"
    assert done == ["a"]
    [record] = records(client, request.run_id, "break_glass")
    assert (record.facts["by"], record.facts["digest"], record.payload["note"]) == (
        "boss",
        request.digest,
        OVERRIDE.note,
    )
    assert verify_audit(client.audit(request.run_id)) == []
    [notice] = until(lambda: [each for each in listener.notices if each.kind == "request.overridden"])
    assert (notice.request.settlement.override, notice.request.settlement.by) == (True, ("boss",))


@pytest.mark.parametrize(
    ("decision", "by", "started", "why"),
    [
        (OVERRIDE, "ann", {}, "not on this request's break_glass list"),
        (OVERRIDE, "boss", {"scope": Scope(user="Boss")}, "started this run"),
        (OVERRIDE, "boss", {"by": "boss"}, "started this run"),
        (Approve(override=True, note=" "), "boss", {}, "needs a note"),
        (Approve({"target": "b"}, override=True, note="x"), "boss", {}, "as it stands"),
        (Approve(override=True, note="x", grant=Grant(60)), "boss", {}, "as it stands"),
    ],
)
def test_an_override_is_refused(serve, decision, by, started, why):
    policy = ApprovalPolicy(["ann", "bob"], 2, break_glass=["group:oncall"], allow_self=True, max_grant=60)
    client = serve(deployer(approval=policy)[0], people=PEOPLE)
    request = deploy(client, "a", **started).interrupt.pending
    receipt = client.decide(request.id, decision, by=by)
    assert (receipt.taken, why in receipt.message) == (False, True), receipt
    assert client.request(request.id).settlement is None


def test_one_policys_list_does_not_override_anothers_approval(serve):
    client = serve(deployer(approval=PAIR)[0], people=PEOPLE)
    client.rules.apply(rules(approval("security", "group:sec")), by="sec")
    request = deploy(client, "a").interrupt.pending
    assert "cannot override the approval of group:sec" in client.decide(request.id, OVERRIDE, by="boss").message


def test_an_override_does_not_beat_a_deny(serve):
    agent, done = deployer(approval=PAIR)
    client = serve(agent, people=PEOPLE)
    request = deploy(client, "prod").interrupt.pending
    client.tenants.pause(tool="deploy")
    assert client.decide(request.id, OVERRIDE, by="boss").outcome == "accepted"
    client.rules.apply(rules(FREEZE), by="sec")
    client.tenants.unpause(tool="deploy")
    assert "rule_denied" in ended(client, request.run_id).final_output
    assert not done


def test_an_edit_of_a_review_is_no_way_round_a_required_note(serve):
    @tool(interactive=True)
    async def publish(ctx: Context):
        return (await ctx.review("draft", approval=ApprovalPolicy(require_note=True))).content

    client = serve(deployer(publish)[0])
    request = play(client, [("publish", {})]).interrupt.pending
    assert client.decide(request.id, Answer("other"), by="ann").outcome == "invalid"
    assert decide(client, request, Approve(note="fine")).final_output == "draft"


def test_an_override_lapses_with_the_list_that_allowed_it(serve):
    agent, done = deployer()
    client = serve(agent)
    client.rules.apply(rules(approval("prod", "ann", break_glass=["boss"])), by="sec")
    request = deploy(client, "a").interrupt.pending
    client.tenants.pause(tool="deploy")
    assert client.decide(request.id, OVERRIDE, by="boss").outcome == "accepted"
    client.rules.apply(rules(approval("prod", "ann")), by="sec")
    client.tenants.unpause(tool="deploy")
    assert until(client.pending)[0].break_glass == ()
    assert not done
