from datetime import timedelta

import pytest

from interlock import ApprovalPolicy, Approve, Client, Grant, Person, Scope, Secret, tool, verify_audit
from interlock.testing import in_memory
from tests.actors.rules.kit import FREEZE, approval, deploy, deployer, play, rules
from tests.support.kit import decide, records, stored
from tests.support.waiting import until

GRANTING = ApprovalPolicy(["ann", "bob"], max_grant=3600)
ANN_IN_SRE = {"ann": Person(groups=["sre"])}
STAGING = 'args.target.startsWith("staging")'


def give(client, grant, target="staging", by="ann", **options):
    request = deploy(client, target, **options).interrupt.pending
    receipt = client.decide(request.id, Approve(grant=grant), by=by)
    assert receipt.grant, receipt
    client.wait(request.run_id)
    return receipt.grant


def asks(client, target="staging", **options):
    return deploy(client, target, **options).interrupted


@pytest.mark.also_in_memory("list_grants", "revoke_grant")
def test_a_grant_covers_the_same_call_of_the_same_requester_until_it_is_revoked(serve):
    client, eve = serve(deployer(approval=GRANTING)[0]), Scope("acme", "eve")
    id = give(client, Grant(3600), scope=eve)
    covered = deploy(client, "staging", scope=Scope("acme", "Eve", "another session"))
    [started] = records(client, covered.run_id, "call_started")
    assert (started.facts["grant"], started.facts["approved_by"]) == (id, ["ann"])
    assert asks(client, "staging-2", scope=eve)
    assert asks(client, scope=Scope("acme", "mal"))
    assert asks(client, scope=Scope("other", "eve"))
    assert asks(client, scope=eve, by="ann")
    [grant] = client.grants.list()
    assert (grant.id, grant.by, grant.requesters, grant.given) == (id, ("ann",), ("eve",), Grant(3600))
    with Client(serve.url, namespace=serve.namespace, tenant="other") as stranger:
        assert (stranger.grants.list(), stranger.grants.revoke(id, by="x")) == ([], False)
    assert [client.grants.revoke(each, by="bob") for each in (f" {id.upper()}", id, "nonsense")] == [True, False, False]
    assert asks(client, scope=eve)
    run_id = client.request(grant.request_id).action.run_id
    assert until(lambda: records(client, run_id, "grant_revoked"))[0].facts["by"] == "bob"
    assert verify_audit(client.audit(run_id)) == []


@pytest.mark.parametrize("effect", ["write", "read"])  # reads start together
def test_a_grant_is_used_up_within_one_turn_and_leaves_no_key(serve_real, effect):
    agent, done = deployer(approval=GRANTING, effect=effect)
    client = serve_real(agent)
    give(client, Grant(60, uses=3, when=STAGING))
    assert asks(client, "prod")
    assert not asks(client, "staging-0")
    assert client.grants.list()[0].left == 2
    assert deploy(client, "staging-1", "staging-2", "staging-3").interrupt.pending.arguments["target"] == "staging-3"
    assert done == ["staging", "staging-0", "staging-1", "staging-2"]
    assert [key for key in stored(serve_real) if "grant" in key] == []


def test_a_grant_needs_the_whole_quorum_and_is_the_least_that_they_gave(serve):
    client = serve(deployer(approval=ApprovalPolicy(["ann", "bob"], 2, max_grant=3600))[0])
    request = deploy(client, "staging").interrupt.pending
    client.decide(request.id, Approve(grant=Grant(3600)), by="ann")
    assert "not every approver gave a grant" in client.decide(request.id, True, by="bob").message
    request = deploy(client, "staging").interrupt.pending
    client.decide(request.id, Approve(grant=Grant(60, when=STAGING)), by="ann")
    assert client.request(request.id).action.proposed_grant == Grant(60, when=STAGING)
    decide(client, request, Approve(grant=Grant(600, 5, "args.target.size() < 10")), by="bob")
    [grant] = client.grants.list()
    assert (grant.given.seconds, grant.uses, grant.by) == (60, 5, ("ann", "bob"))
    assert client.request(request.id).settlement.grant == grant
    assert [asks(client, target) for target in ("staging-1", "staging-1000", "prod")] == [False, True, True]


@pytest.mark.parametrize(
    ("policy", "decision", "why"),
    [
        (ApprovalPolicy(), Approve(grant=Grant(60)), "allows no grant"),
        (GRANTING, Approve(grant=Grant(3601)), "3600 seconds at most"),
        (GRANTING, Approve(grant=Grant(60, when="arg.target")), "undeclared"),
        (GRANTING, Approve(grant=Grant(60, when="")), "condition is refused"),
        (GRANTING, Approve(grant=Grant(60, when='args.target == "stagin"')), "does not fit"),
        (GRANTING, Approve({"target": "prod"}, grant=Grant(60)), "an edit cannot"),
    ],
)
def test_a_grant_that_cannot_be_given_leaves_the_request_open(serve, policy, decision, why):
    client = serve(deployer(approval=policy)[0])
    receipt = client.decide(deploy(client, "staging").interrupt.pending.id, decision, by="ann")
    assert (receipt.outcome, why in receipt.message) == ("invalid", True), receipt
    assert len(client.pending()) == 1


def test_a_grant_can_neither_cover_nor_hold_a_secrets_value(serve_real, secret_key):
    @tool(approval=GRANTING)
    def login(password: Secret): ...

    client = serve_real(deployer(login)[0])
    request = play(client, [("login", {"password": "hunter2-hunter2"})]).interrupt.pending
    assert "needs a condition" in client.decide(request.id, Approve(grant=Grant(60)), by="ann").message
    quoting = Approve(grant=Grant(60, when='args.password != "hunter2-hunter2"'))
    assert [client.decide(request.id, quoting, by=by).outcome for by in ("ann", "mal")] == ["invalid", "forbidden"]
    assert "hunter2" not in repr(records(client, request.run_id, "decision"))


def test_a_grant_beats_neither_a_deny_nor_a_newer_rules_approvers(serve):
    client = serve(deployer(approval=GRANTING)[0])
    give(client, Grant(60, when="true"))
    client.rules.apply(rules(FREEZE, approval("canary", "sec", when='args.target == "canary"', max_grant=60)), by="sec")
    assert "rule_denied" in deploy(client, "prod").final_output
    assert [asks(client, target) for target in ("canary", "staging")] == [True, False]


@pytest.mark.parametrize("change", [{"version": 2}, {"approval": ApprovalPolicy(["group:sre"])}, {"people": {}}])
def test_a_grant_lapses_with_the_tools_version_the_policy_or_its_givers_group(serve, change):
    def deployed(people=ANN_IN_SRE, **marks):
        return serve(deployer(**{"approval": ApprovalPolicy(["group:sre"], max_grant=60)} | marks)[0], people=people)

    give(deployed(), Grant(60))
    assert not asks(deployed())
    assert asks(deployed(**change))


def test_erasing_a_user_ends_the_grants_for_them(serve):
    client = serve(deployer(approval=GRANTING)[0])
    _, kept = (give(client, Grant(60), scope=Scope("acme", user)) for user in ("eve", "sam"))
    client.tenants.erase("acme", user="Eve")
    assert [grant.id for grant in client.grants.list()] == [kept]


def test_a_tests_clock_ends_a_grant_and_begins_a_freeze():
    with in_memory(deployer(approval=GRANTING)[0]) as client:
        begins = (client.clock.now() + timedelta(days=1)).isoformat()
        client.rules.apply(rules(("freeze", f'now > timestamp("{begins}")', {"deny": "Frozen."})), by="sec")
        give(client, Grant(3600))
        client.clock.advance(3500)
        assert not asks(client)
        client.clock.advance(101)
        assert asks(client)
        client.clock.advance(timedelta(days=1))
        assert "Frozen." in deploy(client, "staging").final_output


def test_the_agents_own_code_may_give_a_grant_where_it_may_approve(serve):
    hook = {"hitl_hook": lambda pending: Approve(grant=Grant(60, 2))}
    client = serve(deployer(agent=hook, approval=ApprovalPolicy(max_grant=60))[0])
    assert deploy(client, "staging").status == "completed"
    assert [grant.left for grant in client.grants.list()] == [2]


def test_a_grant_is_for_the_version_that_was_shown(serve):
    request = deploy(serve(deployer(approval=GRANTING, version=1)[0]), "staging").interrupt.pending
    client = serve(deployer(approval=GRANTING, version=2)[0])
    decide(client, decide(client, request, True, by="ann").interrupt.pending, Approve(grant=Grant(60)), by="ann")
    assert not asks(client)
    assert asks(serve(deployer(approval=GRANTING, version=1)[0]))
