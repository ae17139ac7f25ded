"""One HTTP request and its answer, as the SDK's dispatch context.

The SDK's own HTTP layer does not tell whether an answer was written, and for older revisions it starts a whole
connection for each request and cannot name a session without keeping it.
"""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any

import anyio
from litestar import Request
from litestar.types import Send
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp.types import ProgressToken, RequestId

from interlock.channels.web.access import Identity, access_of
from interlock.schemas.codec import encode, fingerprint

SESSION_HEADER = "mcp-session-id"
TICK = 1.0  # seconds between two looks at whether the server is stopping
TICKS_BETWEEN_SIGNS = 10  # proxies and clients give up on a silent stream

_JSON = {"content-type": "application/json"}
_EVENTS = {"content-type": "text/event-stream", "cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}
_FITS_THE_SOCKET = 64 * 1024


class Exchange:
    """The answer is plain JSON, unless something is sent ahead of it."""

    can_send_request = False
    transport = TransportContext(kind="streamable-http", can_send_request=False)
    caller: Identity

    def __init__(self, request: Request[Any, Any, Any], send: Send) -> None:
        self.request = request
        self.given_headers = request.headers
        self.request_id: RequestId | None = None
        self.progress_token: ProgressToken | None = None
        self.headers = {"x-content-type-options": "nosniff"}
        self.once_written: Callable[[], Awaitable[None]] | None = None
        self.streaming = False
        self._send: Callable[[Any], Awaitable[None]] = send
        self._ending = b""

    @property
    def message_metadata(self) -> ServerMessageMetadata:
        return ServerMessageMetadata(request_context=self)

    @cached_property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()

    @property
    def stopping(self) -> bool:
        return access_of(self.request).stopping

    def ticket_of(self, request_id: object) -> str | None:
        """The same in every process. Without a session, two clients' requests may have one id."""
        session = self.given_headers.get(SESSION_HEADER)
        return fingerprint(self.caller.token.id, session, str(request_id)) if session else None

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        await self._stream(_event({"method": method, "params": params or {}}))

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if self.progress_token is None:
            await self.ping()
        else:
            said = {"progressToken": self.progress_token, "progress": progress, "message": message}
            await self.notify("notifications/progress", said)

    async def ping(self) -> None:
        await self._stream(b": ping\n\n")

    async def answer(self, reply: dict[str, Any] | None, status: int = 200) -> None:
        """Leaves the last bytes to `end`, so that a caller who leaves during a long answer is seen to lack it."""
        reply = reply and {"id": self.request_id} | reply
        if self.streaming:
            body = _event(reply) if reply else b""
        else:
            body = encode({"jsonrpc": "2.0"} | reply) if reply else b""
            await self._start(status, (_JSON if reply else {}) | {"content-length": str(len(body))})
        if len(body) > _FITS_THE_SOCKET:
            await self._write(body[:-3])
            await self._write(b"")  # waits until that has drained
            body = body[-3:]
        self._ending = body

    async def end(self) -> None:
        await self._send({"type": "http.response.body", "body": self._ending})
        if self.once_written:
            await self.once_written()

    async def _stream(self, chunk: bytes) -> None:
        if not self.streaming:
            self.streaming = True
            await self._start(200, _EVENTS)
        await self._write(chunk)

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        pairs = [(name.lower().encode(), value.encode()) for name, value in (self.headers | headers).items()]
        await self._send({"type": "http.response.start", "status": status, "headers": pairs})

    async def _write(self, chunk: bytes) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})


def _event(message: dict[str, Any]) -> bytes:
    return b"event: message\ndata: %b\n\n" % encode({"jsonrpc": "2.0"} | message)
