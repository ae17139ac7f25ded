"""Server-sent events, however the network cuts them, and the way to the server."""

import asyncio
import json
import random
from types import SimpleNamespace

import pytest
from aiohttp import web

from interlock import Message
from interlock.models import Anthropic, OpenAIChat, endpoint
from interlock.models.event_source import events_of
from interlock.models.formats import plain_text

STREAM = '\ufeffdata: {"a": "é🎉"}\n\n: a comment\n\nevent: ping\ndata: {}\n\nevent: x\ndata: 1\ndata:2\n\n\ndata: cut'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_a_read_ends(line_end):
    data = STREAM.replace("\n", line_end).encode()

    async def read(cuts):
        pieces = iter([*(data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)), b""])
        content = SimpleNamespace(readany=lambda: asyncio.sleep(0, next(pieces)))
        return [each async for some in events_of(SimpleNamespace(content=content, connection=None)) for each in some]

    chance, places = random.Random(1), range(3, len(data))
    for cuts in ([], list(places), *(sorted(chance.sample(places, 6)) for _ in range(50))):
        assert asyncio.run(read(cuts)) == ['{"a": "é🎉"}'.encode(), b"1\n2"]


@pytest.mark.parametrize(
    "more",
    [
        {"usage": {"total_tokens": 3}},
        {"error": {"message": "no"}},
        {"choices": [{"delta": {"content": "b"}, "finish_reason": "stop"}]},
        {"choices": [{"delta": {"content": "b", "tool_calls": [{"index": 0}]}}]},
        {"choices": [{"delta": {"content": "b", "extra_content": {"signature": "s"}}}]},
    ],
)
def test_an_event_with_more_than_text_is_never_joined(more):
    plain = {"object": "chat.completion.chunk", "choices": [{"delta": {"content": "a"}}]}
    joined, count = plain_text.OF_CHAT([json.dumps(each).encode() for each in (plain, plain, plain | more, plain)])
    assert (joined["choices"], count) == ([{"delta": {"content": "aa"}}], 2)


@pytest.mark.parametrize(
    ("adapter", "path", "header", "value"),
    [
        (OpenAIChat, "/chat/completions", "OpenAI-Project", "billing"),
        (Anthropic, "/v1/messages", "anthropic-version", "2026-10-21"),
    ],
)
def test_a_call_goes_through_the_environments_proxy_with_its_providers_headers(
    monkeypatch, adapter, path, header, value
):
    seen = []

    async def proxy(request):
        seen.append((request.raw_path, request.headers.get(header)))
        return web.json_response({"error": {"message": "stopped at the proxy"}}, status=403)

    async def call():
        runner = web.ServerRunner(web.Server(proxy))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{runner.addresses[0][1]}")
        try:
            await adapter("m", base_url="http://127.0.0.1:9").chat([Message("user", "hi")])
        finally:
            await runner.cleanup()

    monkeypatch.setenv("OPENAI_PROJECT_ID", "billing")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr(endpoint, "_proxy_for", endpoint._proxy_for.__wrapped__)
    with pytest.raises(Exception, match="stopped at the proxy"):
        asyncio.run(call())
    assert seen == [(f"http://127.0.0.1:9{path}", value)]
