"""Whose vote counts, and for how long."""

import pytest

from interlock import Agent, Answer, ApprovalPolicy, Approve, Context, Person, Reject, Scope, tool
from interlock.channels import Voter
from tests.support.kit import StrictModel, calls, decide, mail_tool, mailer, mails, pause, run

PAIR = ApprovalPolicy(["group:oncall"], quorum=2)


class Directory:
    def __init__(self, *oncall):
        self.oncall = set(oncall)
        self.slack = {}

    def person(self, name):
        return Person(groups=["oncall"]) if name in self.oncall else None

    def name_of_slack_user(self, user_id):
        return self.slack.get(user_id)


def in_slack(user_id):
    return Voter(f"slack:{user_id}", "slack", "member")


def test_a_vote_lapses_when_its_voter_leaves_the_group(serve):
    people, (agent, sent) = Directory("alice", "bob", "carol"), mailer("a", approval=PAIR)
    client = serve(agent, people=people)
    request = pause(client)
    decide(client, request, True, by="alice")
    people.oncall.remove("alice")
    receipt = client.decide(request.id, True, by="bob")
    assert (receipt.outcome, sent) == ("counted", [])
    assert "alice no longer counts" in receipt.message
    decide(client, request, True, by="carol")
    state = client.request(request.id)
    assert (state.settlement.by, state.action.votes, sent) == (("bob", "carol"), ("bob",), ["a"])


def test_approving_always_lapses_with_its_giver(serve):
    people, sent, scope = Directory("alice"), [], Scope(session="chat")
    model = StrictModel(mails("a"), "done", mails("b"), "done", mails("c"))
    approval = ApprovalPolicy(["group:oncall"], allow_always=True)
    client = serve(Agent("ops", model, tools=[mail_tool(sent)], approval=approval), people=people)
    decide(client, pause(client, scope=scope), Approve(always=True))
    run(client, scope=scope)
    people.oncall.clear()
    assert run(client, scope=scope).interrupted
    assert sent == ["a", "b"]


def test_someone_who_is_listed_after_voting_still_has_one_vote(serve):
    people, (agent, sent) = Directory("alice"), mailer("a", approval=ApprovalPolicy(["*"], quorum=2))
    client = serve(agent, people=people)
    request = pause(client)
    decide(client, request, True, by=in_slack("U1"))
    people.slack["U1"] = "alice"
    assert (client.decide(request.id, True, by=in_slack("U1")).outcome, sent) == ("counted", [])


@pytest.mark.parametrize("name", ["al\u200bice", "alice\u2060", "\u202ealice", "alice\ufe0f", "a\u00adlice", "alice\0"])
def test_an_invisible_character_makes_nobody_another_person(serve_real, name):
    agent, sent = mailer("a", approval=ApprovalPolicy(["*"], quorum=2))
    client = serve_real(agent)
    assert client.decide(pause(client, scope=Scope(user="alice")).id, True, by=name).outcome == "forbidden"
    request = pause(client)
    decide(client, request, True, by="alice")
    assert (client.decide(request.id, True, by=name).outcome, sent) == ("counted", [])


@pytest.mark.parametrize(
    ("requester", "voter", "outcome"),
    [
        ("alice", in_slack("U9"), "forbidden"),
        ("slack:U9", "alice", "forbidden"),
        ("bob", in_slack("U9"), "accepted"),
        ("slack:U9", "bob", "accepted"),
        ("slack:U9", in_slack("U8"), "accepted"),
        ("slack:U2", "bob", "forbidden"),
    ],
)
def test_an_unlisted_slack_user_cannot_pass_for_someone_other_than_the_requester(serve_real, requester, voter, outcome):
    client = serve_real(mailer("a", approval=ApprovalPolicy(["*"]))[0], people={"bob": Person(slack="U2")})
    assert client.decide(pause(client, scope=Scope(user=requester)).id, True, by=voter).outcome == outcome


def asker(answers, **options):
    @tool(interactive=True)
    async def drop(ctx: Context):
        answers.append(await ctx.input("Drop prod?", type=bool, **options))

    return Agent("ops", StrictModel(calls(("drop", {}))), tools=[drop], approval=ApprovalPolicy(["boss", "cto"], 2))


def test_a_question_that_was_given_a_policy_is_answered_under_it(serve):
    answers = []
    client = serve(asker(answers, approval=ApprovalPolicy(["boss", "cto"], quorum=2)))
    request = pause(client, scope=Scope(user="ann"))
    said = [("ann", True), ("boss", True), ("cto", Answer(False)), ("cto", Answer(True))]
    outcomes = [client.decide(request.id, decision, by=by).outcome for by, decision in said]
    assert outcomes == ["forbidden", "counted", "counted", "accepted"]
    assert (client.wait(request.run_id).status, answers) == ("completed", [True])
    assert decide(client, pause(client), Reject(), by="boss").status == "completed"
    assert answers == [True]


def test_the_runs_user_answers_a_question_that_has_no_policy_of_its_own(serve):
    client = serve(asker(answers := []))
    decide(client, pause(client, scope=Scope(user="ann")), True, by="ann")
    assert answers == [True]


def test_whoever_submits_a_run_for_someone_else_cannot_approve_it_or_its_sub_agents(serve):
    child, sent = mailer("a", approval=ApprovalPolicy(["root", "bob"]))
    boss = Agent("boss", StrictModel(calls(("ops", {"input": "go"}))), tools=[child.as_tool("Mails.")])
    client = serve(boss)
    request = client.wait(client.submit("boss", "go", scope=Scope(user="ann"), by="Root")).interrupt.pending
    assert (client.decide(request.id, True, by="root").outcome, sent) == ("forbidden", [])
    assert client.decide(request.id, True, by="bob").outcome == "accepted"
