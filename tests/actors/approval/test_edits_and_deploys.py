from dataclasses import dataclass

from interlock import Agent, ApprovalPolicy, Approve, Policy, RunPolicy, tool
from tests.support.kit import (
    StrictModel,
    assert_every_call_has_one_result,
    calls,
    decide,
    mail_tool,
    mailer,
    mails,
    pause,
    records,
)


@dataclass
class Address:
    email: str

    def __post_init__(self):
        self.email = self.email.strip().lower()


def inviter(got, default_role):
    @tool(requires_confirmation=True)
    def invite(who: Address, role: str = default_role):
        got.append((who, role))

    return Agent("ops", StrictModel(calls(("invite", {"who": {"email": " Ann@X.org"}}))), tools=[invite])


def test_the_approver_the_journal_and_the_function_get_the_same_arguments(serve):
    got = []
    client = serve(inviter(got, "guest"))
    request = pause(client)
    assert request.arguments == {"who": {"email": "ann@x.org"}, "role": "guest"}
    decide(client, request, True)
    [started] = records(client, request.run_id, "call_started")
    assert (started.payload["arguments"], started.facts["digest"]) == (request.arguments, request.digest)
    assert got == [(Address("ann@x.org"), "guest")]


def test_a_deploy_that_changes_the_arguments_makes_the_approval_stale(serve):
    got = []
    old = pause(serve(inviter(got, "guest")))
    client = serve(inviter(got, "admin"))
    new = decide(client, old, True).interrupt.pending
    assert (new.arguments["role"], got) == ("admin", [])
    assert new.id != old.id
    decide(client, new, True)
    assert got == [(Address("ann@x.org"), "admin")]


def test_a_deploy_that_asks_for_more_approvers_asks_again(serve):
    old = pause(serve(mailer("a")[0]))
    agent, sent = mailer("a", approval=ApprovalPolicy(quorum=2))
    assert decide(serve(agent), old, True).interrupt.pending.quorum == 2
    assert sent == []


def test_a_run_says_so_when_its_approved_tool_is_gone(serve):
    request = pause(serve(mailer("a")[0]))
    model = StrictModel()
    client = serve(Agent("ops", model))
    assert decide(client, request, True).status == "completed"
    assert "no tool named 'mail'" in model.results[0].content
    assert records(client, request.run_id, "call_denied")[0].facts["code"] == "unknown_tool"


def test_a_permission_withdrawn_during_the_wait_blocks_the_approved_call(serve):
    denied = []
    agent, sent = mailer("a", policy=lambda scope: Policy(deny_tools=denied))
    client = serve(agent)
    request = pause(client)
    denied.append("mail")
    decide(client, request, True)
    assert "permission_denied" in agent.llm.results[0].content
    assert sent == []


def test_after_an_edit_and_a_restart_the_models_own_message_is_unchanged(serve):
    sent, reply = [], mails("ann", opaque={"thoughts": [{"signature": "z"}, {"b": 1, "a": 2}]})
    agent = Agent("ops", StrictModel(reply), tools=[mail_tool(sent)])
    request = pause(serve(agent))
    decide(serve(agent), request, Approve({"to": "bob"}))
    _, assistant, result = agent.llm.heard[-1]
    assert sent == ["bob"]
    assert (list(assistant.tool_calls), repr(assistant.opaque)) == (reply.tool_calls, repr(reply.opaque))
    assert "A person changed this call" in result.content
    assert '{"to":"bob"}' in result.content


def test_an_edit_that_breaks_the_schema_is_refused(serve):
    client = serve(mailer("a")[0])
    request = pause(client)
    for edit in ({}, {"to": 1}, {"to": "b", "tool": "wipe"}):
        assert client.decide(request.id, Approve(edit), by="alice").outcome == "invalid"
    assert client.pending() == [request]


def test_a_policy_may_forbid_edits(serve):
    client = serve(mailer("a", approval=ApprovalPolicy(allow_edit=False))[0])
    assert client.decide(pause(client).id, Approve({"to": "b"}), by="alice").outcome == "invalid"


def test_an_edit_into_a_stricter_band_drops_earlier_votes(serve):
    paid = []

    @tool(approval=lambda arguments: ApprovalPolicy(quorum=3 if arguments["amount"] > 100 else 2))
    def pay(amount: int):
        paid.append(amount)

    client = serve(Agent("ops", StrictModel(calls(("pay", {"amount": 5}))), tools=[pay]))
    first = pause(client)
    decide(client, first, True, by="alice")
    second = decide(client, first, Approve({"amount": 500}), by="bob").interrupt.pending
    assert (second.quorum, second.votes) == (3, ("bob",))
    assert client.decide(first.id, True, by="carol").successor == second.id
    assert decide(client, second, True, by="carol").interrupted
    decide(client, second, True, by="alice")
    assert paid == [500]


def test_a_budget_survives_a_restart_at_each_approval(serve):
    sent = []
    model = StrictModel(*map(mails, "abcdef"))
    agent = Agent("ops", model, tools=[mail_tool(sent)], run_policy=RunPolicy(max_tool_calls=3))
    request = pause(serve(agent))
    while request:
        client = serve(agent)
        result = decide(client, request, True)
        request = result.interrupt and result.interrupt.pending
    assert (result.status, result.stop_reason, sent) == ("stopped", "max_tool_calls", ["a", "b", "c"])
    assert_every_call_has_one_result(client, result.run_id)
