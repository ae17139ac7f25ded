"""Server-sent events, however the network cuts them, and the way to the server."""

import asyncio
import gc
import json
import random
import socket
import ssl
import subprocess
import threading
import time
import tracemalloc
import weakref
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import uvloop
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from interlock import Message, ModelError
from interlock.models import Anthropic, OpenAIChat, endpoint, ticks
from interlock.models.event_source import EventSource
from interlock.models.formats import plain_text
from interlock.models.meter import Meter

WHOLE = b'{"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}'
STREAM = '\ufeffdata: {"a": "é🎉"}\n\n: a comment\n\nevent: ping\ndata: {}\n\nevent: x\ndata: 1\ndata:2\n\n\ndata: cut'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_a_read_ends(line_end):
    data = STREAM.replace("\n", line_end).encode()

    def read(cuts):
        source = EventSource()
        pieces = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
        return [event for piece in pieces for event in source.take(piece)]

    chance, places = random.Random(1), range(3, len(data))
    for cuts in ([], list(places), *(sorted(chance.sample(places, 6)) for _ in range(50))):
        assert read(cuts) == ['{"a": "é🎉"}'.encode(), b"1\n2"]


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
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{runner.addresses[0][1]}")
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


@contextmanager
def serving(answer, context=None):
    """Python's own server, which closes a connection without saying goodbye in TLS."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            answer(self)

        def log_message(self, *_): ...

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True) if context else server.socket
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_reply_over_tls_is_whole_when_its_connection_ends_between_ticks(tmp_path, monkeypatch):
    certificate, key = tmp_path / "server.crt", tmp_path / "server.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=model"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), threading.Semaphore(0)
    context.load_cert_chain(certificate, key)
    monkeypatch.setattr(endpoint, "_load", cache(endpoint._load.__wrapped__))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        for number in range(7):
            choice = {"delta": {"content": str(number)}, "finish_reason": "stop" if number == 6 else None}
            handler.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            assert number == 6 or heard.acquire(timeout=20)

    async def follow(url):
        async for item in OpenAIChat("m", base_url=url).stream([Message("user", "hi")]):
            asyncio.get_running_loop().call_soon(heard.release)  # once the reader rests
            last = item
        return last.content

    with serving(answer, context) as url:
        assert uvloop.run(follow(url)) == "0123456"


def test_a_redirect_is_followed_only_within_its_server_and_no_error_holds_a_query():
    paths = []

    def answer(handler):
        paths.append(handler.path.partition("?")[0])
        target = {"/a/chat/completions": "/b", "/b": "http://localhost:9/c"}.get(paths[-1])
        handler.wfile.write(
            f"HTTP/1.0 307 Moved\r\nLocation: {target}\r\n\r\n".encode() if target else b"nonsense\r\n\r\n"
        )

    def error_of(url):
        with pytest.raises(ModelError) as raised:
            asyncio.run(OpenAIChat("m", base_url=url, extra_query={"code": "hunter2+/="}).chat([Message("user", "hi")]))
        return str(raised.value)

    with serving(answer) as url:
        assert "redirects to http://localhost:9;" in error_of(f"{url}/a")
        assert paths == ["/a/chat/completions", "/b"]
        assert "hunter2" not in error_of(f"{url}/garbled")


def test_a_stream_that_waits_holds_neither_its_request_nor_what_it_has_read():
    question, measured = [Message("user", "x" * 1_000_000)], threading.Event()
    event = b'data: {"choices": [{"delta": {"content": "a"}}], "padding": "%s"}\n\n' % (b"x" * 500_000)

    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        handler.wfile.write(event)
        assert measured.wait(20)

    async def held(url):
        stream = OpenAIChat("m", base_url=url).stream(question)
        await endpoint.Endpoint.ready()
        tracemalloc.start()
        try:
            assert await anext(stream) == "a"
            waiting = asyncio.ensure_future(anext(stream))
            await asyncio.sleep(0)
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
            measured.set()
            with pytest.raises(ModelError):
                await waiting

    with serving(answer) as url:
        assert asyncio.run(held(url)) < 400_000


def test_a_server_that_never_reads_the_request_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        llm = OpenAIChat("m", base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", timeout=0.2)
        with pytest.raises(ModelError, match="does not read") as raised:
            uvloop.run(asyncio.wait_for(llm.chat([Message("user", "x" * 20_000_000)]), 20))
    assert raised.value.retryable


def test_kept_connections_do_not_hold_the_calls_that_opened_them():
    class Private: ...

    private = ContextVar("private")

    async def answer(_):
        return web.json_response(body=WHOLE)

    async def call(url):
        private.set(Private())
        assert (await OpenAIChat("m", base_url=url).chat([Message("user", "hi")])).content == "hi"
        return weakref.ref(private.get())

    async def count_held():
        runner = web.ServerRunner(web.Server(answer))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        await endpoint._SESSIONS.get()
        try:
            left = await asyncio.gather(*(call(f"http://127.0.0.1:{runner.addresses[0][1]}") for _ in range(20)))
            await asyncio.sleep(0)
            gc.collect()
            assert len(runner.server.connections) == 20
            return sum(each() is not None for each in left)
        finally:
            await runner.cleanup()

    assert uvloop.run(count_held()) < 5  # the pool's own timer holds one


def test_a_request_may_take_longer_than_the_timeout_while_the_server_reads_on():
    async def answer(request):
        size = 0
        while piece := await request.content.read(1 << 20):
            size += len(piece)
            await asyncio.sleep(len(piece) / 16_000_000)
        assert size == request.content_length
        return web.json_response(body=WHOLE)

    async def call():
        async with RawTestServer(answer) as server:
            llm = OpenAIChat("m", base_url=str(server.make_url("")), timeout=1.5)
            return await llm.chat([Message("user", "x" * 32_000_000)])

    assert uvloop.run(call()).content == "hi"


def test_a_blocked_loop_is_no_silence_of_the_servers():
    blocked, sent = threading.Event(), threading.Event()

    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n ")
        assert blocked.wait(20)
        handler.wfile.write(WHOLE)
        sent.set()

    def block():
        blocked.set()
        assert sent.wait(20)
        time.sleep(1.2)

    async def call(url):
        asking = asyncio.create_task(OpenAIChat("m", base_url=url, timeout=1).chat([Message("user", "hi")]))
        loop = asyncio.get_running_loop()
        while not (asking.done() or any(owner is loop for owner, _ in ticks._ticks)):  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        block()
        return await asking

    with serving(answer) as url:
        assert uvloop.run(call(url)).content == "hi"


def test_a_streamed_call_leaves_nothing_for_the_collector():
    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        handler.wfile.write(b'data: {"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]}\n\n')

    async def call(url):
        with (meter := Meter((), ())):
            assert (await OpenAIChat("m", base_url=url).chat([Message("user", "hi")])).content == "hi"
        return weakref.ref(meter), weakref.ref(meter.requests[0])

    gc.disable()
    try:
        with serving(answer) as url:
            assert [each() for each in uvloop.run(call(url))] == [None, None]
    finally:
        gc.enable()
