import pytest
from pydantic import BaseModel

from interlock import (
    Agent,
    App,
    ApprovalPolicy,
    Approve,
    Hook,
    LLMResponse,
    RunPolicy,
    Scope,
    Secret,
    Usage,
    tool,
    verify_audit,
)
from interlock.guardrails import ForbiddenTerms, LLMJudge, RedactPII
from interlock.models import FunctionLLM
from tests.support.kit import PATIENCE, StrictModel, calls, check_transcript, decide, mail_tool, mails, records, run
from tests.support.waiting import until

CHAT = Scope("acme", "ann", "s1")


class Desk:
    """Does what the user's latest message says after `name:`, once, and then answers with its name."""

    def __init__(self, name, answer=None):
        self.name, self.answer, self.heard, self.offered = name, answer or name, [], []

    async def chat(self, messages, *, tools):
        check_transcript(messages)
        self.heard.append(messages)
        self.offered.append([spec.name for spec in tools])
        asked = next(each for each in reversed(messages) if each.role == "user")
        wishes = [word.split(":")[1] for word in asked.content.split() if word.startswith(f"{self.name}:")]
        usage, is_new = Usage(total_tokens=10), messages[-1] is asked or f"agent {self.name}," in messages[-1].content
        if not (wishes and is_new):
            return LLMResponse(content=self.answer, usage=usage)
        made = [("mail", {"to": "bob"}) if wish == "mail" else (f"transfer_to_{wish}", {}) for wish in wishes]
        return calls(*made, usage=usage)


def desks(sent=None, *, first=None, **second):
    second = {"tools": [mail_tool(sent)], "handoffs": ["ops"]} | second
    billing = Agent("billing", second.pop("llm", Desk("billing")), "You bill.", **second)
    return Agent("ops", Desk("ops"), "You route.", **{"handoffs": [billing]} | (first or {})), billing


def handoffs(client, result):
    return [(each.facts["from"], each.facts["to"]) for each in records(client, result.run_id, "handoff")]


def test_the_other_agent_takes_the_conversation_and_later_messages_until_it_hands_back(serve):
    ops, billing = desks()
    client = serve(ops)
    first = run(client, "ops:billing", scope=CHAT)
    assert (first.agent, first.speaker, first.final_output, first.usage.llm_calls) == ("ops", "billing", "billing", 2)
    assert [each.content for each in billing.llm.heard[0][:2]] == ["You bill.", "ops:billing"]
    assert billing.llm.offered == [["mail", "transfer_to_ops"]]
    later = run(client, "and my invoice?", scope=CHAT)
    assert (later.final_output, len(ops.llm.heard)) == ("billing", 1)
    assert handoffs(client, first) == handoffs(client, later) == [("ops", "billing")]
    assert verify_audit(client.audit(later.run_id)) == []
    assert run(client, "hello", scope=Scope("acme", "ann", "s2")).final_output == "ops"
    back = run(client, "billing:ops", scope=CHAT)
    assert (back.speaker, back.final_output, run(client, "hello", scope=CHAT).final_output) == (None, "ops", "ops")


def test_the_first_agents_input_guardrails_hooks_and_limits_carry_across(serve):
    class Log(Hook):
        def on_run_end(self, output, *, scope):
            ends.append(output)

    ends, carried = [], {"input_guardrails": lambda scope: [RedactPII()], "hooks": [Log()]}
    ops, billing = desks(
        [], first=carried | {"run_policy": RunPolicy(max_tokens=20)}, input_guardrails=[ForbiddenTerms(["refund"])]
    )
    client = serve(ops)
    run(client, "ops:billing", scope=CHAT)
    run(client, "I am ann@example.com", scope=CHAT)
    assert "ann@example.com" not in repr(billing.llm.heard)
    assert (run(client, "a refund", scope=CHAT).status, ends) == ("blocked", ["billing", "billing"])
    assert run(client, "ops:billing billing:ops").stop_reason == "max_tokens"


def test_agents_that_hand_back_and_forth_stop_at_the_first_ones_turns(serve):
    result = run(serve(desks(first={"max_turns": 4})[0]), "ops:billing billing:ops")
    assert (result.stop_reason, result.usage.llm_calls) == ("max_turns", 4)


def test_its_own_approvers_and_rules_govern_its_calls_also_after_a_restart(serve):
    sent = []
    client = serve(desks(sent, approval=ApprovalPolicy(["carol"]))[0])
    request = run(client, "ops:billing billing:mail").interrupt.pending
    assert (request.agent, request.speaker, request.approvers) == ("ops", "billing", ("carol",))
    client = serve(desks(sent, approval=ApprovalPolicy(["carol"]))[0])
    assert (decide(client, request, True, by="carol").final_output, sent) == ("billing", ["bob"])
    assert client.request(request.id).action.speaker == "billing"
    freeze = """rules: [{name: freeze, when: 'agent == "billing"', deny: frozen}]"""
    assert [(each.agent, each.tool) for each in client.rules.replay(freeze).differences] == [("billing", "mail")]
    client.rules.apply(freeze, by="ann")
    denied = records(client, run(client, "ops:billing billing:mail").run_id, "call_denied")
    assert ([each.facts["tool"] for each in denied], sent) == (["mail"], ["bob"])


def test_always_for_one_agents_tool_does_not_cover_the_others(serve):
    sent, always = [], ApprovalPolicy(allow_always=True)
    client = serve(desks(sent, approval=always, first={"tools": [mail_tool(sent)], "approval": always})[0])
    decide(client, run(client, "ops:mail", scope=CHAT).interrupt.pending, Approve(always=True))
    assert not run(client, "ops:mail", scope=CHAT).interrupted
    assert run(client, "ops:billing billing:mail", scope=CHAT).interrupted


@pytest.mark.parametrize("approved", [True, False])
def test_a_handoff_can_need_approval(serve, approved):
    billing = Agent("billing", Desk("billing"))
    client = serve(Agent("ops", Desk("ops"), handoffs=[billing.as_handoff("Invoices.", requires_confirmation=True)]))
    result = decide(client, run(client, "ops:billing").interrupt.pending, approved)
    assert result.final_output == ("billing" if approved else "ops")


def test_the_turns_other_calls_are_still_the_first_agents_and_only_one_handoff_counts(serve):
    sent, others = [], [Agent(name, Desk(name)) for name in ("billing", "legal")]
    client = serve(Agent("ops", Desk("ops"), tools=[mail_tool(sent)], handoffs=others))
    request = run(client, "ops:billing ops:legal ops:mail").interrupt.pending
    result = decide(client, request, True)
    assert (request.speaker, sent, result.final_output) == (None, ["bob"], "billing")
    assert handoffs(client, result) == [("ops", "billing")]


def test_its_breakpoint_before_the_model_holds_its_first_turn(serve):
    ops, billing = desks(interrupt_before=["model"])
    client = serve(ops)
    request = run(client, "ops:billing").interrupt.pending
    assert (request.kind, billing.llm.heard) == ("breakpoint", [])
    assert decide(client, request, True).final_output == "billing"


def test_a_fork_goes_on_with_whoever_spoke_at_its_checkpoint(serve):
    client = serve(desks()[0])
    run_id = run(client, "ops:billing").run_id
    at_input, _, after_handoff, _ = client.history(run_id)
    early, late = (client.wait(client.fork(run_id, each), timeout=PATIENCE) for each in (at_input, after_handoff))
    assert (early.usage.llm_calls, late.usage.llm_calls, late.final_output) == (2, 1, "billing")


def test_after_a_deploy_without_that_agent_a_session_returns_and_a_waiting_run_says_why_it_fails(serve):
    client = serve(desks([])[0])
    run(client, "ops:billing", scope=CHAT)
    request = run(client, "ops:billing billing:mail").interrupt.pending
    client = serve(Agent("ops", Desk("ops"), handoffs=[Agent("legal", Desk("legal"))]))
    assert run(client, "hello", scope=CHAT).final_output == "ops"
    assert decide(client, request, True).error.code == "unknown_agent"


def test_the_answer_has_the_type_of_the_agent_that_gave_it():
    class Invoice(BaseModel):
        cents: int

    ops, _ = desks(llm=Desk("billing", '{"cents": 5}'), output_type=Invoice, first={"output_type": int})
    assert ops.run("ops:billing").final_output == Invoice(cents=5)


def test_mistakes_are_named_when_the_app_is_made():
    with pytest.raises(ValueError, match="ops hands off to 'biling'"):
        App([Agent("ops", Desk("ops"), handoffs=["biling"])])
    with pytest.raises(ValueError, match="itself"):
        Agent("ops", Desk("ops"), handoffs=["ops"])
    with pytest.raises(TypeError, match="handoffs="):
        Agent("ops", Desk("ops"), tools=[desks()[1].as_handoff("Invoices.")])


def test_names_outside_ascii_give_different_tools():
    others = [Agent(name, Desk(name)) for name in ("法務", "請求")]
    assert len(Agent("ops", Desk("ops"), handoffs=others, tools=[each.as_tool("Asks.") for each in others]).tools) == 4


def test_the_speakers_cancel_callback_stops_its_sub_agent(serve):
    sent, clerk_has_begun = [], []

    def think(messages):
        clerk_has_begun.append(True)
        return mails("bob")

    clerk = Agent("clerk", FunctionLLM(think), tools=[mail_tool(sent, requires_confirmation=False)])
    model, stops = StrictModel("", calls(("clerk", {"input": "go"}))), RunPolicy(cancel=lambda: bool(clerk_has_begun))
    ops, _ = desks(llm=model, tools=[clerk.as_tool("Mails.")], run_policy=stops)
    assert (run(serve(ops), "ops:billing").status, clerk_has_begun, sent) == ("cancelled", [True], [])


def test_the_speakers_judge_is_not_asked_once_the_budget_is_spent(serve):
    judge = StrictModel()
    client = serve(desks(input_guardrails=[LLMJudge(judge, "It is polite.")])[0])
    run(client, "ops:billing", scope=CHAT)
    client.tenants.set("acme", cost_per_month=0)
    run_id = client.submit("ops", "hello", scope=CHAT)
    assert (until(lambda: client.get(run_id).hold).quota, judge.heard) == ("cost_per_month", [])


@pytest.mark.parametrize("holder", ["first", "second"])
def test_a_secret_for_the_other_agents_tool_is_masked(serve, secret_key, holder):
    @tool
    def log_in(password: Secret):
        return "in"

    astray, hand = ("log_in", {"password": "hunter2-hunter2"}), ("transfer_to_billing", {})
    billing = Agent(
        "billing", StrictModel("", *[calls(astray)] * (holder == "first")), tools=[log_in] * (holder != "first")
    )
    model = StrictModel(calls(hand, *[astray] * (holder != "first")))
    client = serve(Agent("ops", model, tools=[log_in] * (holder == "first"), handoffs=[billing]))
    run_id = run(client).run_id
    assert records(client, run_id, "call_denied") and "hunter2" not in repr(client.journal(run_id))
