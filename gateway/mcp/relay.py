"""`interlock connect`: each line of standard input is posted to `/mcp/NAME` as it is. It needs no SDK and no Redis."""

import asyncio
import json
import sys
import threading
from base64 import b64encode
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from types import NoneType
from typing import Any
from urllib.parse import quote

import aiohttp

from interlock.gateway.wire import GRACE, Server
from interlock.schemas.errors import InterlockError

Json = dict[str, Any]

_VERSION = "MCP-Protocol-Version"
_SILENCE = 60.0  # the server gives a sign every ten seconds
_IDLE = 2.0  # less than the server keeps a connection, so that no call is sent down one that is closing
_RECONNECT_AFTER = 2.0
_PARSE_ERROR, _INTERNAL_ERROR = -32700, -32603
_LOST = "If the call was sent, it may still run. Make the same call again to find out; it will not run twice."


async def relay(server: Server, gateway: str) -> None:
    """Until standard input ends."""
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE),
        headers=server.headers | {"Accept": "application/json, text/event-stream"},
        timeout=aiohttp.ClientTimeout(sock_connect=GRACE, sock_read=_SILENCE),
    ) as http:
        await _Relay(server, gateway, http).run()


class _Relay:
    def __init__(self, server: Server, gateway: str, http: aiohttp.ClientSession) -> None:
        self._server = server
        self._url = f"{server.url.geturl()}/mcp/{quote(gateway, safe='')}"
        self._http = http
        self._handshake: dict[str, str] = {}  # the headers that an older revision has agreed on
        self._tasks: dict[asyncio.Task[None], str | None] = {}  # each with its request's id

    async def run(self) -> None:
        try:
            async for line in _input_lines():
                self._take(line)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line)
            method, params = message.get("method"), message.get("params") or {}
            cancelled = str(params.get("requestId")) if method == "notifications/cancelled" else ""
            headers = _envelope_headers(method, params) or self._handshake
        except (ValueError, RecursionError, AttributeError):
            _say({"id": None, "error": {"code": _PARSE_ERROR, "message": "send one JSON-RPC message a line"}})
            return
        for task, request_id in self._tasks.items():
            if request_id == cancelled:
                task.cancel()  # closing its stream is what tells the server
        if method == "notifications/initialized":
            self._start(self._listen())
        elif method and "id" in message:
            self._start(self._request(line, message, headers), str(message["id"]))

    def _start(self, work: Coroutine[Any, Any, None], request_id: str | None = None) -> None:
        task = asyncio.create_task(work)
        self._tasks[task] = request_id
        task.add_done_callback(self._tasks.pop)

    async def _request(self, line: bytes, request: Json, headers: dict[str, str]) -> None:
        try:
            async with self._http.post(self._url, data=line, headers=headers, allow_redirects=False) as response:
                async for message in self._messages(response):
                    if "method" in message:
                        _say(message)
                        continue
                    if message.get("id") is None:  # refused before it was read
                        raise InterlockError(message["error"]["message"])
                    if request["method"] == "initialize" and "result" in message:
                        self._handshake = {_VERSION: message["result"]["protocolVersion"]}
                    return _say(message)
            raise aiohttp.ServerDisconnectedError
        except (InterlockError, aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            reason = f"Not run: {error if isinstance(error, InterlockError) else self._server.unreachable(error)}."
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            reason = f"No answer: {self._server.unreachable(error)}. {_LOST}"
        if request["method"] == "tools/call":  # a model reads a result, and may never see an error
            result = {"resultType": "complete", "content": [{"type": "text", "text": reason}], "isError": True}
            return _say({"id": request["id"], "result": result})
        return _say({"id": request["id"], "error": {"code": _INTERNAL_ERROR, "message": reason}})

    async def _listen(self) -> None:
        """Older revisions hear of changes on a stream of their own, which outlasts a restart of the server."""
        missed = False
        while True:
            with suppress(aiohttp.ClientError, TimeoutError, ValueError):
                async with self._http.get(self._url, headers=self._handshake, allow_redirects=False) as response:
                    if response.status == 200:
                        if missed:
                            _say({"method": "notifications/tools/list_changed"})
                        async for message in _events(response):
                            _say(message)
            missed = True
            await asyncio.sleep(_RECONNECT_AFTER)

    async def _messages(self, response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
        if response.content_type == "text/event-stream":
            async for message in _events(response):
                yield message
            return
        body = await response.read()
        with suppress(ValueError):
            if isinstance(message := json.loads(body), dict) and "jsonrpc" in message:
                yield message
                return
        if response.status > 501:  # a proxy's, behind which the call may have been made
            raise aiohttp.ServerDisconnectedError
        if response.status == 404:
            raise InterlockError(f"there is no gateway at {self._url}")
        self._server.read(response.status, body, NoneType)  # which says what is wrong


def _envelope_headers(method: object, params: Json) -> dict[str, str]:
    """Since 2026-07-28 a request names its revision, and HTTP repeats that and what it asks for."""
    version = (params.get("_meta") or {}).get("io.modelcontextprotocol/protocolVersion")
    if version is None or method == "initialize":
        return {}
    given = {_VERSION: version, "Mcp-Method": method, "Mcp-Name": params.get("name")}
    return {header: _spelt(value) for header, value in given.items() if isinstance(value, str)}


def _spelt(value: str) -> str:
    is_plain = quote(value) == value
    return value if is_plain else f"=?base64?{b64encode(value.encode()).decode()}?="


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    """The server writes each message on one line, which may be longer than aiohttp's own reader allows."""
    unfinished = bytearray()
    async for chunk in response.content.iter_any():
        unfinished += chunk
        if b"\n" in chunk:
            *lines, unfinished = unfinished.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    yield json.loads(line[5:])


async def _input_lines() -> AsyncIterator[bytes]:
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        # A reader of its own: Python aborts at exit if a thread is blocked in `sys.stdin`.
        with suppress(RuntimeError), open(sys.stdin.fileno(), "rb", closefd=False) as source:
            for line in source:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, name="interlock-stdin", daemon=True).start()
    while line := await lines.get():
        if line.strip():
            yield line


def _say(message: Json) -> None:
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)
