"""What the server does for channels that take HTTP requests or hold connections."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from litestar import Request, Response, post
from litestar.handlers import HTTPRouteHandler

from interlock.agents.channel import Channel
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.limits import MIB


@runtime_checkable
class TakesHttp(Protocol):
    async def handle_http(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, Mapping[str, str], bytes]:
        """Header names are lower-case. Answers 401 unless the request is signed for this channel."""


@runtime_checkable
class Listens(Protocol):
    async def listen(self) -> None:
        """Runs until it is cancelled."""


@runtime_checkable
class Closes(Protocol):
    async def aclose(self) -> None: ...


def slack_route(channels: Sequence[Channel]) -> HTTPRouteHandler:
    takers = [channel for channel in channels if isinstance(channel, TakesHttp)]

    @post("/slack/events", request_max_body_size=2 * MIB)
    async def slack_events(request: Request[Any, Any, Any]) -> Response[bytes]:
        body, headers = await request.body(), dict(request.headers.items())
        for channel in takers:
            status, given, content = await channel.handle_http(body, headers)
            if status != 401:
                sent = {name.lower(): value for name, value in given.items()}
                return Response(
                    content, status_code=status, media_type=sent.pop("content-type", "text/plain"), headers=sent
                )
        raise StateError("the signature is wrong or stale", code=ErrorCode.UNAUTHENTICATED)

    return slack_events
