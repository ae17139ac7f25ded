"""OpenAIChat over HTTP, one call at a time."""

import asyncio
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import httpx2
import pytest

from interlock.models import OpenAIChat
from interlock.schemas.codec import as_json
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.messages import Message, ToolCall, ToolSpec, Usage
from tests.support.openai_server import API_KEY, MODEL, USAGE, OpenAIServer, Reply, call, completion, failure

HELLO = Message("user", "hello")
RESTART = ToolSpec("restart", "Restart a service.", {"type": "object", "properties": {"service": {"type": "string"}}})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with OpenAIServer() as server:
        yield server


def ask(server, reply, messages=(HELLO,), tools=(), **settings):
    server.script(reply)
    llm = OpenAIChat(MODEL, **{"base_url": server.url, "api_key": API_KEY} | settings)
    return asyncio.run(llm.chat(messages, tools=tools))


def error_from(server, reply, **settings):
    with pytest.raises(ModelError) as raised:
        ask(server, reply, **settings)
    return raised.value


def replay(server, response):
    """Answer each call of `response`, and return the messages that the server accepted."""
    turn = Message("assistant", response.content, tuple(response.tool_calls), opaque=as_json(response.opaque))
    results = [Message("tool", "done", tool_call_id=made.id) for made in response.tool_calls]
    ask(server, completion("ok"), [HELLO, turn, *results])
    return server.requests[-1]["messages"]


def test_the_request_carries_the_conversation_tools_and_options(server):
    reply = completion(calls=[call("restart", {"service": "café"})])
    response = ask(server, reply, [Message("system", "Be brief."), HELLO], [RESTART], seed=1, extra_body={"top_p": 1})
    assert server.requests == [
        {
            "model": MODEL,
            "seed": 1,
            "top_p": 1,
            "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hello"}],
            "tools": [{"type": "function", "function": as_json(RESTART)}],
        }
    ]
    assert response.tool_calls == (ToolCall("call_1", "restart", {"service": "café"}),)
    assert (response.content, response.truncated, response.opaque) == ("", False, None)


def test_tool_options_are_left_out_when_there_are_no_tools(server):
    assert ask(server, completion("hi"), tool_choice="auto", parallel_tool_calls=False).content == "hi"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (None, None),
        ({}, None),
        (USAGE, Usage(total_tokens=15, input_tokens=11, output_tokens=4, cost=None)),
        (
            {"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 8}, "cost": 0.5},
            Usage(total_tokens=10, input_tokens=9, output_tokens=1, cached_tokens=8, cost=0.5),
        ),
    ],
)
def test_usage_is_what_the_server_reported(server, sent, expected):
    assert ask(server, completion("hi", usage=sent)).usage == expected


@pytest.mark.parametrize("text", ['{"service": "bil', "[1]", "restart it", '{"a": NaN}', '{"a": "\\ud800"}'])
def test_unparseable_arguments_stay_raw_and_do_not_poison_the_history(server, text):
    response = ask(server, completion(calls=[call("restart", text)]))
    assert response.tool_calls[0].arguments == text
    assert replay(server, response)[-1]["content"] == "done"


@pytest.mark.parametrize(("sent", "expected"), [("", {}), (" ", {}), ("null", {}), (None, {}), ({"a": 1}, {"a": 1})])
def test_calls_from_loose_servers_are_understood(server, sent, expected):
    loose = {"function": {"name": "restart", "arguments": sent}}
    assert ask(server, completion("", calls=[loose], finish="stop")).tool_calls == (ToolCall("", "restart", expected),)


@pytest.mark.parametrize("name", ["multi_tool_use.parallel", "", "x" * 65])
def test_an_invented_tool_name_does_not_poison_the_history(server, name):
    response = ask(server, completion(calls=[call(name, {})]))
    assert response.tool_calls[0].name == name
    assert replay(server, response)[-1]["content"] == "done"


def test_each_result_stays_with_its_call_whatever_the_ids(server):
    ids = ["kept", "twice", "twice", "", "", "x" * 41]
    turn = [Message("assistant", tool_calls=tuple(ToolCall(key, "restart", {"n": n}) for n, key in enumerate(ids)))]
    turn += [Message("tool", f'{{"n":{n}}}', tool_call_id=key) for n, key in enumerate(ids)]
    ask(server, completion("ok"), [HELLO, *turn])
    ask(server, completion("ok"), [HELLO, *turn, *turn])
    first, second = (request["messages"] for request in server.requests)
    calls = {made["id"]: made["function"]["arguments"] for sent in second for made in sent.get("tool_calls", ())}
    assert calls == {sent["tool_call_id"]: sent["content"] for sent in second if sent["role"] == "tool"}
    assert len(calls) == 12
    assert calls["kept"] == '{"n":0}'
    assert second[: len(first)] == first


def test_reasoning_and_signatures_go_back_unchanged_without_the_answer(server):
    signature = {"google": {"thought_signature": "c2ln"}}
    calls = [call("restart", {}, "a"), call("restart", {}, "b", extra_content=signature)]
    reply = completion("the answer", calls=calls, reasoning_content=" hm\n", audio={"transcript": "the answer"})
    response = ask(server, reply)
    assert "the answer" not in str(response.opaque)
    assert replay(server, response)[1] == {
        "role": "assistant",
        "content": "the answer",
        "reasoning_content": " hm\n",
        "tool_calls": calls,
    }


def test_a_reply_cut_at_the_token_limit_is_marked(server):
    assert ask(server, completion(calls=[call("restart", '{"serv')], finish="length")).truncated


def test_text_in_parts_is_the_answer(server):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    assert ask(server, completion(parts)).content == "ab"


@pytest.mark.parametrize(
    ("reply", "retryable", "reason"),
    [
        *[(failure(status, "busy"), True, f"{status}: busy") for status in (408, 409, 429, 500, 503)],
        *[(failure(status, "no\nway"), False, f"{status}: no way") for status in (400, 403, 404, 422)],
        (failure(429, "add credit", code="insufficient_quota"), False, "add credit"),
        (Reply(b"", 502), True, "502: Bad Gateway"),
        (Reply(None), True, "did not answer"),
        (Reply(b"{", headers={"Content-Length": 9, "Connection": "close"}), True, "did not answer"),
        (Reply(b"{}", headers={"Content-Length": "not HTTP"}), True, "did not answer"),
        (Reply({"error": {"code": 502, "message": "upstream is down"}}), True, "upstream is down"),
        (Reply({"error": "no such model"}), False, "no such model"),
        (Reply(b"<html>Sign in</html>"), False, "check base_url"),
        (Reply({"choices": []}), True, "no choices"),
        (completion("half", finish="content_filter"), False, "content filter"),
    ],
)
def test_a_failure_is_tried_once_and_says_why_and_whether_to_retry(server, reply, retryable, reason):
    error = error_from(server, reply)
    assert (error.retryable, len(server.requests)) == (retryable, 1)
    assert reason in str(error)


def test_a_silent_server_times_out_and_may_be_retried(server):
    released = threading.Event()
    error = error_from(server, Reply(None, hold=released), timeout=0.1)
    released.set()
    assert error.retryable
    assert "Timeout" in str(error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *[({"Retry-After": nonsense}, None) for nonsense in ("soon", "-1", "nan", "inf")],
        ({}, None),
    ],
)
def test_retry_after_is_read(server, headers, seconds):
    assert error_from(server, failure(429, headers=headers)).retry_after == seconds


def test_retry_after_may_be_a_date(server):
    headers = {"Retry-After": formatdate(time.time() + 3600, usegmt=True)}
    assert error_from(server, failure(503, headers=headers)).retry_after == pytest.approx(3600, abs=120)


def test_a_key_that_the_server_echoes_is_in_no_error(server):
    key = "sk-wrong-0123456789"
    error = error_from(server, completion("hi"), api_key=key)
    assert "401: Incorrect API key" in str(error)
    assert not error.retryable
    assert key not in "".join(traceback.format_exception(error))


def test_settings_come_from_the_environment_as_people_paste_them(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f" {API_KEY}\r\n")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/ ")
    assert ask(server, completion("hi"), base_url=None, api_key=None).content == "hi"


def test_only_the_default_server_needs_a_key_before_the_call(server, monkeypatch):
    assert "401" in str(error_from(server, completion("hi"), api_key=None))
    monkeypatch.setattr(OpenAIChat, "_provider", OpenAIChat._provider._replace(url=server.url))
    assert "set OPENAI_API_KEY" in str(error_from(server, completion("hi"), base_url=None, api_key=None))


@pytest.mark.parametrize(
    ("settings", "fix"),
    [({"base_url": "localhost:8000"}, "http://"), ({"api_key": "sk-a\nb"}, "line break"), ({"n": 2}, "sets n")],
)
def test_a_wrong_setting_is_refused_at_once(settings, fix):
    with pytest.raises(ConfigurationError, match=fix):
        OpenAIChat(MODEL, **settings)


def test_one_instance_serves_many_event_loops(server):
    llm = OpenAIChat(MODEL, base_url=server.url, api_key=API_KEY)
    server.script(*[completion("hi")] * 12)

    async def twice():
        return [(await llm.chat([HELLO], tools=())).content for _ in range(2)]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: asyncio.run(twice()), range(6))) == [["hi", "hi"]] * 6


def test_calls_in_flight_are_not_capped_by_the_connection_pool(server):
    llm = OpenAIChat(MODEL, base_url=server.url, api_key=API_KEY)
    held = completion("hi")
    held.hold = threading.Event()
    server.script(*[held] * 110)

    async def all_at_once():
        calls = asyncio.gather(*(llm.chat([HELLO], tools=()) for _ in range(110)))
        async with asyncio.timeout(30):
            while len(server.requests) < 110:  # noqa: ASYNC110 (the server's threads fill the list)
                await asyncio.sleep(0.01)
        held.hold.set()
        return await calls

    assert {response.content for response in asyncio.run(all_at_once())} == {"hi"}


def turn(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def result(id):
    return {"role": "tool", "tool_call_id": id, "content": "done"}


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([turn(call("a", {}))], "without a response"),
        ([turn(call("a", {})), {"role": "user", "content": "hi"}, result("call_1")], "without a response"),
        ([result("call_1")], "preceding tool call"),
        ([turn(call("a", {}), call("a", {})), result("call_1"), result("call_1")], "duplicate"),
        ([turn(call("a", {}, "x" * 41)), result("x" * 41)], "40 characters"),
        ([turn(call("a.b", {})), result("call_1")], "function name"),
        ([turn(call("a", "{")), result("call_1")], "JSONDecodeError"),
    ],
)
def test_the_stand_in_refuses_what_the_api_refuses(server, messages, reason):
    body = {"model": MODEL, "messages": messages}
    response = httpx2.post(f"{server.url}/chat/completions", json=body, headers={"Authorization": f"Bearer {API_KEY}"})
    assert response.status_code == 400
    assert reason in response.text
