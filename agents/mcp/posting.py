"""A tool call to an HTTP server that keeps no session. It is one POST, at a fifth of the SDK's CPU.

The SDK does all the rest: older revisions, proxies, redirects, discovery and lists.
"""

import json
import ssl
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from functools import cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from mcp import MCPError, types
from mcp.shared import inbound
from mcp.shared.dispatcher import ProgressFnT
from opentelemetry import propagate
from yarl import URL

from interlock.agents.mcp.results import Json, mended
from interlock.schemas.codec import encode
from interlock.schemas.limits import MAX_MCP_EVENT_BYTES

Result = types.CallToolResult | types.InputRequiredResult
NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)

_IDLE = 4.0  # seconds; uvicorn and Node close an idle connection after five
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
# What these say was not run.
_TURNED_AWAY = {
    401: "it refused the credentials (401)",
    403: "it refused the credentials (403)",
    413: "the request is too large for it (413)",
    429: "it has had too many requests (429)",
}


async def explain_refusal(response: httpx2.Response) -> None:
    """The SDK would report it as an internal error, which does not say that nothing was run, or why."""
    if response.status_code in _TURNED_AWAY and response.request.method == "POST":
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        await response.stream.aclose()
        error = {"code": types.INVALID_REQUEST, "message": _TURNED_AWAY[response.status_code]}
        response.stream = httpx2.ByteStream(encode({"jsonrpc": "2.0", "id": None, "error": error}))
        response.headers = httpx2.Headers({"Content-Type": "application/json"})


@cache
def certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Poster:
    def __init__(self, url: str, headers: Mapping[str, str], connect_timeout: float) -> None:
        self._url = URL(url, encoded=True)
        self._envelope: Json = {}
        self._is_direct = getproxies().keys().isdisjoint({self._url.scheme, "all"}) or proxy_bypass(
            self._url.host or ""
        )
        self.http = aiohttp.ClientSession(
            headers=_HEADERS | dict(headers),
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE),
            timeout=aiohttp.ClientTimeout(connect=connect_timeout),
        )

    async def observe(self, response: httpx2.Response) -> None:
        """Only the SDK follows a redirect, and sends back the cookies that it was given."""
        self._is_direct = self._is_direct and not (response.is_redirect or "set-cookie" in response.headers)

    def introduce_as(self, meta: Mapping[str, Any]) -> None:
        """Takes the revision, name and capabilities from one of the SDK's requests."""
        self._envelope = {key: value for key, value in meta.items() if key.startswith("io.modelcontextprotocol/")}

    @property
    def is_usable(self) -> bool:
        return self._is_direct and types.PROTOCOL_VERSION_META_KEY in self._envelope

    async def call(self, params: Json, schema: Json, on_progress: ProgressFnT | None) -> Result:
        """Raises `MCPError` for the server's error, and anything else if there was no answer."""
        meta: Json = self._envelope | ({"progressToken": 1} if on_progress else {})
        propagate.inject(meta)
        headers = inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), params["arguments"]) | {
            inbound.MCP_PROTOCOL_VERSION_HEADER: meta[types.PROTOCOL_VERSION_META_KEY],
            inbound.MCP_METHOD_HEADER: "tools/call",
            inbound.MCP_NAME_HEADER: inbound.encode_header_value(params["name"]),
        }
        body = encode({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params | {"_meta": meta}})
        post = self.http.post(self._url, data=body, headers=headers, allow_redirects=False, ssl=certificates())
        async with post as response, aclosing(_messages(response)) as messages:
            if response.status in _TURNED_AWAY:
                raise MCPError(types.INVALID_REQUEST, _TURNED_AWAY[response.status])
            async for message in messages:
                if "error" in message:
                    raise MCPError.from_error_data(types.ErrorData.model_validate(message["error"]))
                if "result" in message:
                    result = mended(message["result"])
                    kind = types.CallToolResult if result["resultType"] == "complete" else types.InputRequiredResult
                    return kind.model_validate(result, by_name=False)
                if on_progress and message.get("method") == "notifications/progress":
                    with suppress(ValueError):
                        said = types.ProgressNotificationParams.model_validate(message.get("params"))
                        await on_progress(said.progress, said.total, said.message)
        if response.status == 404:
            raise MCPError(types.METHOD_NOT_FOUND, "Not Found")
        raise ValueError(f"it answered {response.status}, with no result")


async def _messages(response: aiohttp.ClientResponse) -> AsyncGenerator[Json, None]:
    if response.content_type == "application/json":
        yield json.loads(await response.read())
    elif response.content_type == "text/event-stream":
        stream = httpx2.Response(
            200, headers={"Content-Type": response.content_type}, content=response.content.iter_any()
        )
        stream.request = httpx2.Request("POST", str(response.url))
        async for event in httpx2.EventSource(stream, MAX_MCP_EVENT_BYTES):
            if event.event == "message" and event.data:
                yield json.loads(event.data)
