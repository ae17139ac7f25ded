"""The ASGI application."""

from collections.abc import Iterable

from litestar import Litestar
from litestar.datastructures import State

from interlock.actors.channel import Channel, Deployment
from interlock.channels.web import inbox
from interlock.channels.web.access import Access


def create_server(deployment: Deployment, channels: Iterable[Channel]) -> Litestar:
    access = Access(deployment)
    return Litestar(
        route_handlers=[*inbox.routes()],
        state=State({"access": access}),
        on_shutdown=[access.close],
        openapi_config=None,
        logging_config=None,
    )
