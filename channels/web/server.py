"""The ASGI applications."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from litestar import Litestar
from litestar.datastructures import State
from litestar.types import ControllerRouterHandler

from interlock.agents.channel import Channel, Deployment
from interlock.channels.web import health, inbox, metrics
from interlock.channels.web.access import Access
from interlock.channels.web.api import api_router
from interlock.channels.web.bodies import MAX_BODY_BYTES
from interlock.channels.web.hosted import Closes, slack_route
from interlock.channels.web.problems import problem_response
from interlock.client.reaching import give_up_after

# Seconds that a request waits out a Redis outage before it gets a 503.
_PATIENCE = 2.0


def create_server(deployment: Deployment, channels: Iterable[Channel]) -> Litestar:
    """For the public port. No request shows whether a proxy passed it on, so `/metrics` always needs a token."""
    hosted = list(channels)
    routes: list[ControllerRouterHandler] = [health.alive, health.ready, metrics.scrape, api_router()]
    return _create(deployment, [*routes, slack_route(hosted), *inbox.routes()], hosted, open_metrics=False)


def create_metrics_server(deployment: Deployment) -> Litestar:
    """For a port of its own on loopback."""
    return _create(deployment, [metrics.scrape], [], open_metrics=True)


def _create(
    deployment: Deployment, routes: Sequence[ControllerRouterHandler], hosted: Sequence[Channel], *, open_metrics: bool
) -> Litestar:
    access = Access(deployment)

    @asynccontextmanager
    async def lifespan(_: Litestar) -> AsyncIterator[None]:
        give_up_after(access.client, _PATIENCE)
        async with AsyncExitStack() as closing:
            closing.push_async_callback(access.close)
            for channel in hosted:
                if isinstance(channel, Closes):
                    closing.push_async_callback(channel.aclose)
            yield

    return Litestar(
        route_handlers=routes,
        state=State({"access": access, "open_metrics": open_metrics}),
        lifespan=[lifespan],
        exception_handlers={Exception: problem_response},
        response_headers={"X-Content-Type-Options": "nosniff"},
        request_max_body_size=MAX_BODY_BYTES,
        debug=False,
        openapi_config=None,
        logging_config=None,
    )
