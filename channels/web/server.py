"""The ASGI applications: their routes, and what they do for channels that take HTTP requests or hold connections."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Protocol, runtime_checkable

from litestar import Litestar, Request, Response, get, post
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler
from litestar.types import ControllerRouterHandler

from interlock.agents.channel import Channel, Deployment
from interlock.channels.web import cors, metrics
from interlock.channels.web.access import Access, access_of
from interlock.channels.web.api import api_router
from interlock.channels.web.bodies import MAX_BODY_BYTES
from interlock.channels.web.inbox import routing
from interlock.channels.web.inbox.refusals import page_or_problem
from interlock.client.inspection import give_up_after
from interlock.schemas.errors import ErrorCode, RedisUnavailableError, StateError
from interlock.schemas.limits import MIB

# Seconds that a request waits out a Redis outage before it gets a 503.
_PATIENCE = 2.0

Taker = Callable[[bytes, Mapping[str, str]], Awaitable[tuple[int, Mapping[str, str], bytes]]]


@runtime_checkable
class TakesHttp(Protocol):
    async def handle_http(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, Mapping[str, str], bytes]:
        """Header names are lower-case. Answers 401 unless the request is signed for this channel."""


@runtime_checkable
class TakesActivities(Protocol):
    async def handle_activity(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, Mapping[str, str], bytes]:
        """The same, for what Teams sends."""


@runtime_checkable
class Listens(Protocol):
    async def listen(self) -> None:
        """Runs until it is cancelled."""


@runtime_checkable
class Closes(Protocol):
    async def aclose(self) -> None: ...


def _chat_route(path: str, takers: Sequence[Taker], refusal: str) -> HTTPRouteHandler:
    @post(path, request_max_body_size=2 * MIB)
    async def chat_events(request: Request[Any, Any, Any]) -> Response[bytes]:
        body, headers = await request.body(), dict(request.headers.items())
        for take in takers:
            status, given, content = await take(body, headers)
            if status != 401:
                sent = {name.lower(): value for name, value in given.items()}
                return Response(
                    content, status_code=status, media_type=sent.pop("content-type", "text/plain"), headers=sent
                )
        raise StateError(refusal, code=ErrorCode.UNAUTHENTICATED)

    return chat_events


def _chat_routes(channels: Sequence[Channel]) -> list[HTTPRouteHandler]:
    slack = [channel.handle_http for channel in channels if isinstance(channel, TakesHttp)]
    teams = [channel.handle_activity for channel in channels if isinstance(channel, TakesActivities)]
    return [
        _chat_route("/slack/events", slack, "the signature is wrong or stale"),
        _chat_route("/teams/messages", teams, "the token is wrong or stale, or this is not from the bot's Teams"),
    ]


# The health checks need no token.
@get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@get("/readyz")
async def ready(request: Request[Any, Any, Any]) -> dict[str, str]:
    if trouble := await access_of(request).trouble():
        raise RedisUnavailableError(str(trouble), str(trouble))
    return {"status": "ok"}


def create_server(
    deployment: Deployment,
    channels: Iterable[Channel],
    doors: Iterable[ControllerRouterHandler] = (),
    front_agents: Collection[str] = (),
) -> Litestar:
    """For the public port. No request shows whether a proxy passed it on, so `/metrics` always needs a token."""
    hosted = list(channels)
    routes: list[ControllerRouterHandler] = [alive, ready, metrics.scrape, api_router(), *doors]
    access = Access(deployment, front_agents)
    server = _create(access, [*routes, *_chat_routes(hosted), *routing.routes()], hosted, open_metrics=False)
    if origins := cors.listed_origins():
        server.asgi_handler = cors.with_cors(server.asgi_handler, origins)
    return server


def create_metrics_server(deployment: Deployment) -> Litestar:
    """For a port of its own on loopback."""
    return _create(Access(deployment), [metrics.scrape], [], open_metrics=True)


def _create(
    access: Access, routes: Sequence[ControllerRouterHandler], hosted: Sequence[Channel], *, open_metrics: bool
) -> Litestar:
    @asynccontextmanager
    async def lifespan(_: Litestar) -> AsyncIterator[None]:
        give_up_after(access.client, _PATIENCE)
        async with AsyncExitStack() as closing:
            closing.push_async_callback(access.client.close)
            if sign_in := access.deployment.people.sign_in:
                sign_in.use(access.client.connection)
            for channel in hosted:
                if isinstance(channel, Closes):
                    closing.push_async_callback(channel.aclose)
            yield

    return Litestar(
        route_handlers=routes,
        state=State({"access": access, "open_metrics": open_metrics}),
        lifespan=[lifespan],
        exception_handlers={Exception: page_or_problem},
        response_headers={"X-Content-Type-Options": "nosniff"},
        request_max_body_size=MAX_BODY_BYTES,
        debug=False,
        openapi_config=None,
        logging_config=None,
    )
