"""`POST /v1/agui/AGENT`. The protocol's package is imported at the first call."""

import asyncio
from functools import cache
from typing import Any

from litestar import Response, post
from litestar.params import FromPath
from litestar.response import Stream

from interlock.agents.checks import import_extra
from interlock.channels.web.access import access_of
from interlock.channels.web.bodies import MAX_SUBMISSION_BYTES, ApiRequest
from interlock.channels.web.problems import Problem
from interlock.channels.web.routes import route
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.tokens import Right


@post(
    "/agui/{agent:str}",
    status_code=200,
    media_type="text/event-stream",
    request_max_body_size=MAX_SUBMISSION_BYTES,
    **route((Right.SUBMIT, Right.CHAT), "agui", 413, 422, 501),
)
async def agui(request: ApiRequest, agent: FromPath[str]) -> Response[Any]:
    """Takes AG-UI's `RunAgentInput`, and streams that protocol's events. With `submit`, the token needs `read` too."""
    access, caller = access_of(request), request.auth
    caller.require(Right.READ, Right.CHAT)
    access.check_agent(caller, agent)
    try:
        await asyncio.to_thread(_import_protocol)
    except ConfigurationError as error:
        return Response(Problem(error.code, str(error)), status_code=501, media_type="application/json")
    from interlock.channels.web.agui.exchange import Exchange
    from interlock.channels.web.agui.input import read_input

    exchange = Exchange(access, caller, agent, read_input(await request.json()))
    return Stream(exchange.stream(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@cache
def _import_protocol() -> None:
    import_extra("ag_ui.core", extra="agui", needed_by="/v1/agui on this server")
