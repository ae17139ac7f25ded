"""Past each of schemas/limits.py there is one clear refusal, and no retry."""

import pytest

from interlock import Agent, Answer, Context, InterlockError, LLMResponse, Message, ModelError, Reject, Scope, tool
from interlock.schemas import limits
from tests.support.kit import StrictModel, calls, dead_letters, decide, mail_tool, mailer, pause, records, run, xadd


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def over(limit):
    return "x" * (limit + 1)


TOO_DEEP = nested(limits.MAX_NESTING + 1)
BOTTOMLESS = nested(20_000)
DEPTH = f"{limits.MAX_NESTING} levels"


def test_a_value_that_contains_itself_is_too_deep():
    tree = {}
    tree["children"] = [{"parent": tree} for _ in range(10)]
    with pytest.raises(InterlockError, match=DEPTH):
        limits.check_nesting("it", tree)


def test_what_a_client_sends_past_a_limit_is_refused_and_not_stored(serve_real):
    client = serve_real(Agent("ops", StrictModel()))
    done = run(client, "x" * limits.MAX_INPUT_BYTES, metadata={"a": nested(limits.MAX_NESTING - 1)})
    assert done.status == "completed"
    start, scope = client.history(done.run_id)[0], Scope(session="s")
    for send, limit in [
        (lambda: client.submit("ops", over(limits.MAX_INPUT_BYTES)), limits.MAX_INPUT_BYTES),
        (lambda: client.submit("ops", "é" * (limits.MAX_INPUT_BYTES // 2 + 1)), limits.MAX_INPUT_BYTES),
        (lambda: client.submit("ops", "", metadata={"a": over(limits.MAX_METADATA_BYTES)}), limits.MAX_METADATA_BYTES),
        (lambda: client.submit("ops", "", metadata={"a": BOTTOMLESS}), limits.MAX_NESTING),
        (lambda: client.submit("ops", "", idempotency_key=over(limits.MAX_NAME_LENGTH)), limits.MAX_NAME_LENGTH),
        (lambda: client.submit("ops", "", scope=Scope(over(limits.MAX_NAME_LENGTH))), limits.MAX_NAME_LENGTH),
        (lambda: client.sessions.append(Message("user", over(limits.MAX_REPLY_BYTES)), scope=scope), 4 * limits.MIB),
        (lambda: client.fork(done.run_id, start, edit=[Message("user", over(limits.MAX_SEED_BYTES))]), 32 * limits.MIB),
    ]:
        with pytest.raises((InterlockError, ValueError), match=f"{limit:,}") as refusal:
            send()
        assert len(str(refusal.value)) < 300
    assert (len(client.runs()), client.sessions.list_scopes()) == (1, [])


def test_a_decision_past_a_limit_is_invalid_and_the_request_stays_open(serve_real):
    agent, sent = mailer("a")
    client = serve_real(agent)
    request, large, size = pause(client), over(limits.MAX_DECISION_BYTES), f"{limits.MAX_DECISION_BYTES:,}"
    for decision, cause in [(Reject(large), size), (Answer(TOO_DEEP), DEPTH), (Answer(BOTTOMLESS), DEPTH)]:
        receipt = client.decide(request.id, decision, by="alice")
        assert (receipt.outcome, cause in receipt.message) == ("invalid", True)
    for fields, cause in [
        ({"reason": large}, size),
        ({"by": over(limits.MAX_NAME_LENGTH)}, str(limits.MAX_NAME_LENGTH)),
        ({"arguments": f'{{"to": {TOO_DEEP}}}'}, DEPTH),
        ({"arguments": '{"to": ' + "[" * 100_000}, "JSON"),
    ]:
        receipt = xadd(serve_real, {"request": request.id, "verdict": "approve", "by": "alice"} | fields)
        assert (receipt["outcome"], cause in receipt["message"]) == ("invalid", True)
    assert (sent, dead_letters(serve_real)) == ([], [])
    assert decide(client, request, True).status == "completed"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: over(limits.MAX_REPLY_BYTES), f"{limits.MAX_REPLY_BYTES:,}"),
        (lambda: calls(*[("mail", {"to": "a"})] * (limits.MAX_CALLS_PER_TURN + 1)), str(limits.MAX_CALLS_PER_TURN)),
        (lambda: LLMResponse(content="hi", opaque={"a": BOTTOMLESS}), DEPTH),
    ],
    ids=["size", "calls", "nesting"],
)
def test_a_reply_past_a_limit_fails_its_run_after_one_model_call(serve_real, reply, cause):
    model, sent = StrictModel(reply()), []
    result = run(serve_real(Agent("ops", model, tools=[mail_tool(sent, requires_confirmation=False)])))
    assert (result.status, result.error.code, len(model.heard), sent) == ("failed", "too_large", 1, [])
    assert cause in result.error.message
    assert dead_letters(serve_real) == []


def test_a_call_past_a_limit_is_an_error_that_the_model_reads_and_nothing_runs_twice(serve_real):
    made = {"large": over(limits.MAX_RESULT_BYTES), "deep": TOO_DEEP, "bottomless": BOTTOMLESS}
    started = []

    @tool(idempotent=True)
    def give(what: str):
        started.append(what)
        return made[what]

    @tool(interactive=True)
    async def step(ctx: Context, what: str):
        await ctx.step("make", lambda: started.append(f"step {what}") or made[what])

    @tool(interactive=True)
    async def ask(ctx: Context, what: str):
        await ctx.interrupt(made[what])

    size, arguments = f"{limits.MAX_RESULT_BYTES:,}", f"{limits.MAX_ARGUMENTS_BYTES:,}"
    cases = [
        ("give", {"what": over(limits.MAX_ARGUMENTS_BYTES)}, arguments),
        ("give", {"what": BOTTOMLESS}, DEPTH),
        *((name, {"what": what}, DEPTH) for name in ("give", "step", "ask") for what in ("deep", "bottomless")),
        ("give", {"what": "large"}, size),
        ("step", {"what": "large"}, size),
        ("ask", {"what": "large"}, arguments),
        ("mail", {"to": "a"}, f"{limits.MAX_PREVIEW_BYTES:,}"),
    ]
    model = StrictModel(calls(*(case[:2] for case in cases)))
    mail = mail_tool(started, preview=lambda to: over(limits.MAX_PREVIEW_BYTES))
    assert run(serve_real(Agent("ops", model, tools=[give, step, ask, mail]))).status == "completed"
    for (name, _, cause), result in zip(cases, model.results, strict=True):
        assert cause in result.content, name
    assert sorted(started) == sorted([*made, *(f"step {what}" for what in made)])


def test_a_turn_with_the_most_calls_runs_them_all(serve_real):
    sent, everyone = [], [str(n) for n in range(limits.MAX_CALLS_PER_TURN)]
    model = StrictModel(calls(*(("mail", {"to": to}) for to in everyone)))
    run(serve_real(Agent("ops", model, tools=[mail_tool(sent, requires_confirmation=False, effect="read")])))
    assert sorted(sent) == sorted(everyone)


def test_sub_agents_nest_only_so_deep(serve_real):
    chain = [Agent("bottom", StrictModel())]
    for name in [*(f"level{n}" for n in range(limits.MAX_AGENT_DEPTH)), "ops"]:
        model = StrictModel(calls((chain[-1].name, {"input": "down"})))
        chain.append(Agent(name, model, tools=[chain[-1].as_tool("Helps.")]))
    assert run(serve_real(chain[-1])).status == "completed"
    assert chain[0].llm.heard == []
    assert f"{limits.MAX_AGENT_DEPTH} deep" in chain[1].llm.results[0].content


def test_a_model_that_always_fails_is_given_up(serve_real):
    class Overloaded:
        tries = 0

        async def chat(self, messages, *, tools):
            self.tries += 1
            raise ModelError("overloaded", retryable=True, retry_after=0.001)

    model = Overloaded()
    client = serve_real(Agent("ops", model))
    result = run(client)
    assert (result.status, model.tries) == ("failed", limits.MAX_MODEL_ATTEMPTS)
    assert "overloaded" in result.error.message
    assert not records(client, result.run_id, "model_reply")
