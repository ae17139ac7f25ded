"""Thinking blocks, and the rest that is particular to the Messages API."""

import httpx2
import pytest

from interlock import Agent, Approve, CallableGuardrail, GuardrailResult
from interlock.models import Price
from interlock.schemas.messages import Message
from tests.agents.models.kit import HELLO
from tests.support.anthropic_server import call, message, text, thinking
from tests.support.kit import decide, mail_tool, pause
from tests.support.model_server import API_KEY, MODEL

BUDGET = {"type": "enabled", "budget_tokens": 1024}
BLOCKS = [
    thinking(" who?\n"),
    text("First 🙂 Ann."),
    {"type": "redacted_thinking", "data": "b3BhcXVl"},
    thinking(""),
    text("Now."),
    call("mail", {"to": "ann"}),
]


def test_thinking_goes_back_unchanged_after_a_pause_an_edit_and_a_restart(claude, streamed, serve_real):
    sent = []

    def deploy():
        return serve_real(Agent("ops", claude.model(thinking=BUDGET, stream=streamed), tools=[mail_tool(sent)]))

    claude.server.script(message(*BLOCKS), message(text("Sent.")))
    request = pause(deploy())
    assert (decide(deploy(), request, Approve({"to": "bob"})).final_output, sent) == ("Sent.", ["bob"])
    last = claude.server.requests[-1]
    assert (last["messages"][1]["content"], last["thinking"]) == (BLOCKS, BUDGET)


def test_a_run_goes_on_when_a_redaction_takes_its_thinking(claude):
    redact = CallableGuardrail(lambda words: GuardrailResult(True, text=words.replace("Ann", "[name]")))
    agent = Agent("ops", claude.model(thinking=BUDGET), tools=[mail_tool([])], output_guardrails=[redact])
    claude.server.script(message(*BLOCKS), message(text("Sent.")))
    assert agent.resume(True, scope=agent.run("mail her").interrupt.scope).final_output == "Sent."
    assert claude.server.requests[-1]["messages"][1]["content"] == [text("First 🙂 [name].Now."), BLOCKS[-1]]


def test_text_and_arguments_go_back_from_the_message_alone(claude, streamed):
    response = claude.ask(message(*BLOCKS), streamed=streamed)
    assert "ann" not in str(response.opaque).lower()
    assert "who" not in "".join(claude.pieces)
    masked = Message("assistant", "[masked]", response.tool_calls, opaque=response.opaque)
    claude.ask(message(text("ok")), messages=[HELLO, masked, Message("tool", "done", tool_call_id="toolu_1")])
    expected = [BLOCKS[0], text("[masked]"), *BLOCKS[2:4], BLOCKS[5]]
    assert claude.server.requests[-1]["messages"][1]["content"] == expected


@pytest.mark.parametrize("before", [[], [text("So")]])
def test_thinking_that_was_cut_off_does_not_poison_the_history(claude, before):
    cut = claude.ask(message(*before, thinking("hm") | {"signature": ""}, stop="max_tokens"))
    history = [HELLO, Message("assistant", cut.content, opaque=cut.opaque), HELLO]
    assert claude.ask(message(text("ok")), messages=history).content == "ok"


def test_lone_text_is_sent_as_a_string_for_servers_that_cannot_render_blocks(claude):
    claude.ask(message(text("hi")))
    assert claude.server.requests[-1]["messages"] == [{"role": "user", "content": "hello"}]


def test_cache_writes_count_as_input_at_their_own_price(claude, streamed):
    usage = {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100}
    llm = claude.model(base_url=f"{claude.server.url}/v1/", price=Price(input=4, output=20, cache_write=5))
    used = claude.ask(message(text("hi"), usage=usage), streamed=streamed, llm=llm).usage
    assert (used.input_tokens, used.total_tokens, used.cost) == (111, 113, pytest.approx(584 / 1e6))


RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "done"}


@pytest.mark.parametrize(
    ("said", "answered", "reason"),
    [
        ([thinking("a") | {"thinking": "b"}, call("a", {})], [RESULT], "invalid signature"),
        ([call("a", {})], [RESULT], "must start with a thinking block"),
        ([call("a", {})], [text("hi")], "needs one tool_result"),
        ([call("a", {})], [text("hi"), RESULT], "must come first"),
        ([call("a", {})] * 2, [RESULT] * 2, "unique"),
        ([text(" ")], [text("hi")], "non-whitespace"),
    ],
)
def test_the_stand_in_refuses_what_the_api_refuses(claude, said, answered, reason):
    turns = [("user", [text("hi")]), ("assistant", said), ("user", answered)]
    messages = [{"role": role, "content": blocks} for role, blocks in turns]
    response = httpx2.post(
        f"{claude.server.url}/v1/messages",
        json={"model": MODEL, "max_tokens": 2000, "thinking": BUDGET, "messages": messages},
        headers={"Authorization": f"Bearer {API_KEY}", "anthropic-version": "2026-10-21"},
    )
    assert response.status_code == 400
    assert reason in response.text
