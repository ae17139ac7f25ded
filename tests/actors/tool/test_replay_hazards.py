import asyncio
from datetime import datetime

from interlock import Agent, Answer, ApprovalPolicy, Approve, Scope, ToolCall
from interlock.guardrails import RedactPII
from tests.actors.tool.test_questions import asker
from tests.support.kit import PATIENCE, StrictModel, decide, mail_tool, mailer, mails, pause, run


def test_two_tasks_cannot_share_a_step_name(serve):
    made = []

    async def body(ctx):
        await asyncio.gather(*(ctx.step("create", lambda host=host: made.append(host)) for host in "ab"))

    agent, _ = asker(body)
    run(serve(agent))
    assert made == ["a"]
    assert "same step name" in agent.llm.results[0].content


def test_a_pause_handed_over_as_a_value_is_no_yes(serve):
    async def body(ctx):
        (allowed,) = await asyncio.gather(ctx.authorize("wipe", reason="why not"), return_exceptions=True)
        return "wiped" if allowed else "spared"

    agent, got = asker(body)
    client = serve(agent)
    decide(client, pause(client), False)
    assert got == ["spared"]


def test_an_answer_that_the_type_refuses_is_asked_for_again(serve):
    agent, got = asker(lambda ctx: ctx.input("When?", type=datetime))
    client = serve(agent)
    again = decide(client, pause(client), Answer("soon")).interrupt.pending
    assert "was refused" in again.prompt
    decide(client, again, Answer("2030-01-02T03:04:05"))
    assert got == [datetime(2030, 1, 2, 3, 4, 5)]


def test_a_steps_result_stays_out_of_the_journal_when_results_are_screened(serve):
    async def body(ctx):
        card = await ctx.step("fetch", lambda: "4111 1111 1111 1111")
        await ctx.authorize("charge", reason="due")
        return card

    plain, got = asker(body)
    client = serve(Agent("ops", plain.llm, tools=plain.tools.values(), tool_result_guardrails=[RedactPII()]))
    result = decide(client, pause(client), True)
    assert got == ["4111 1111 1111 1111"]
    assert "4111 " not in str(client.journal(result.run_id))


def test_always_does_not_reach_another_agents_tool_of_the_same_name(serve):
    always, scope = ApprovalPolicy(allow_always=True), Scope(session="s")
    first, _ = mailer("a", approval=always)
    other = Agent("other", StrictModel(*[mails("b")] * 3), tools=[mail_tool([])], approval=always)
    client = serve(first, other)
    decide(client, pause(client, scope=scope), Approve(always=True))
    assert client.wait(client.submit("other", "go", scope=scope), timeout=PATIENCE).interrupted


def test_middleware_cannot_move_a_call_to_a_key_that_it_does_not_hold(serve):
    async def lower(call_next, call, context):
        return await call_next(ToolCall(call.id, call.name, {"to": call.arguments["to"].lower()}))

    sent = []
    mail = mail_tool(sent, requires_confirmation=False, exclusive=lambda given: given["to"], middleware=[lower])
    run(serve(Agent("ops", StrictModel(mails("BOB", "ann")), tools=[mail])))
    assert sent == ["ann"]
