"""What all adapters do alike, streamed and not."""

import asyncio
import sys
import threading
import traceback

import pytest

from interlock import Agent, RunPolicy, tool
from interlock.models import Price
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.messages import Message, ToolCall, Usage
from tests.agents.models.kit import HELLO, RESTART
from tests.support.model_server import Reply, Stream


def events_of(provider, text):
    return provider.events(provider.reply(text))


def test_text_calls_and_cached_usage_arrive(provider, streamed):
    text = "Voilà:\u2028\n\ndata: 🙂"
    calls = (ToolCall("a", "restart", {"service": "café"}), ToolCall("b", "restart", {}))
    response = provider.ask(provider.reply(text, calls, cached=100), streamed=streamed, tools=[RESTART])
    assert (response.content, response.tool_calls, response.truncated, response.opaque) == (text, calls, False, None)
    assert response.usage == Usage(total_tokens=115, input_tokens=111, output_tokens=4, cached_tokens=100, cost=None)
    assert "".join(provider.pieces) == (text if streamed else "")


def test_no_call_that_a_model_writes_poisons_the_history(provider, streamed):
    calls = [ToolCall(key, "no.such", '{"serv') for key in ("twice", "twice", "", "a.b:0", "x" * 200)]
    cut = provider.ask(provider.reply(" ", calls, stop="cut"), streamed=streamed)
    assert (list(cut.tool_calls), cut.truncated) == (calls, True)
    turn = [Message("assistant", cut.content, cut.tool_calls)]
    turn += [Message("tool", "", tool_call_id=call.id, is_error=True) for call in calls]
    history = [Message("system", "Be brief."), Message("user", ""), *turn, HELLO, Message("assistant"), HELLO, *turn]
    assert provider.ask(provider.reply("ok"), streamed=streamed, messages=history).content == "ok"


def test_a_failure_is_tried_once_and_says_why_and_whether_to_retry(provider, streamed):
    failure = provider.server.failure
    cases = [
        (failure(429, "slow down", headers={"Retry-After": "7"}), True, 7, "429: slow down"),
        (failure(529, "overloaded"), True, None, "529: overloaded"),
        (failure(500, "upstream broke"), True, None, "500: upstream broke"),
        (failure(400, "too long"), False, None, "400: too long"),
        (Reply(None), True, None, "did not answer"),
        (Reply(b"<html>Sign in</html>"), False, None, "check base_url"),
        (Reply({"status": "ok"}), False, None, "check base_url"),
        (provider.reply("half", stop="filtered"), False, None, "content filter"),
    ]
    for reply, retryable, wait, reason in cases:
        with pytest.raises(ModelError, match=reason) as raised:
            provider.ask(reply, streamed=streamed)
        assert (raised.value.retryable, raised.value.retry_after) == (retryable, wait), reason
    assert len(provider.server.requests) == len(cases)


def test_an_echoed_key_is_in_no_error(provider, streamed):
    key = "sk-wrong-0123456789"
    with pytest.raises(ModelError, match="401") as raised:
        provider.ask(streamed=streamed, llm=provider.model(api_key=key))
    assert key not in "".join(traceback.format_exception(raised.value))


def test_text_arrives_before_the_reply_ends(provider):
    events, seen = events_of(provider, "one two three four"), threading.Event()
    provider.server.script(Reply(Stream([*events[:5], seen, *events[5:]])))

    async def follow():
        stream = provider.llm.stream([HELLO])
        first = await asyncio.wait_for(anext(stream), 30)
        seen.set()
        return first, [item async for item in stream][-1].content

    first, whole = provider.runner.run(follow())
    assert (whole, whole.startswith(first), 0 < len(first) < len(whole)) == ("one two three four", True, True)


@pytest.mark.parametrize("ending", [[], [None], [{"type": "error", "error": {"type": "overloaded_error"}}]])
def test_half_a_stream_is_no_answer_and_may_be_retried(provider, ending):
    with pytest.raises(ModelError) as raised:
        provider.ask(Reply(Stream(events_of(provider, "one two three four")[:5] + ending)))
    assert raised.value.retryable


def test_a_stream_that_falls_silent_times_out(provider):
    released = threading.Event()
    with pytest.raises(ModelError, match="Timeout") as raised:
        provider.ask(Reply(Stream([*events_of(provider, "one")[:1], released])), llm=provider.model(timeout=0.2))
    released.set()
    assert raised.value.retryable


def test_a_whole_reply_counts_however_its_stream_ends(provider):
    events = [": keep-alive", *events_of(provider, "hi")]
    left_open = threading.Event()
    assert provider.ask(Reply(Stream([*events, left_open]))).content == "hi"
    left_open.set()
    closing = ("data: [DONE]", {"type": "message_stop"})
    assert provider.ask(Reply(Stream([event for event in events if event not in closing]))).content == "hi"


def test_a_server_may_ignore_the_request_to_stream(provider):
    whole = provider.reply("hi")
    del whole.body["id"]
    assert (provider.ask(whole).content, provider.pieces) == ("hi", [])


def test_a_server_that_refuses_to_stream_is_not_asked_again(provider):
    llm, refusal = provider.model(), provider.server.failure(400, "Unknown parameter: 'stream_options'")
    assert provider.ask(refusal, provider.reply("one"), llm=llm).content == "one"
    assert provider.ask(provider.reply("two"), llm=llm).content == "two"
    assert [request.get("stream") for request in provider.server.requests] == [True, None, None]


def test_a_gated_run_is_charged_at_the_given_price(provider, streamed):
    restarted = []

    @tool(requires_confirmation=True)
    def restart(service: str) -> None:
        restarted.append(service)

    llm = provider.model(stream=streamed, price=Price(input=2, output=10, cache_read=1))
    agent = Agent("ops", llm, "Be brief.", tools=[restart], run_policy=RunPolicy(max_cost=1))
    asking = provider.reply(calls=[ToolCall("a", "restart", {"service": "mail"})])
    provider.server.script(asking, provider.reply("Done.", cached=100))
    paused = agent.run("mail is stuck")
    assert restarted == []
    done = agent.resume(True, scope=paused.interrupt.scope)
    assert (done.final_output, restarted) == ("Done.", ["mail"])
    assert done.usage.cost == pytest.approx((22 * 2 + 100 * 1 + 8 * 10) / 1e6)
    assert [request.get("stream", False) for request in provider.server.requests] == [streamed] * 2


def test_a_missing_extra_names_the_install_command(provider, monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    with pytest.raises(ConfigurationError, match=rf"pip install '.\[{provider.adapter._provider.name}\]'"):
        provider.model()
