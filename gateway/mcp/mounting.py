"""The route that a server gets for its gateways. The SDK is loaded only if there is one."""

from litestar import Response, asgi, route
from litestar.types import ControllerRouterHandler

from interlock.agents.channel import Deployment
from interlock.agents.checks import import_extra
from interlock.agents.gateway.declaration import Gateway
from interlock.channels.web.problems import Problem
from interlock.schemas.errors import InterlockError


def mcp_routes(deployment: Deployment) -> list[ControllerRouterHandler]:
    gateways = [each for each in deployment.agents.values() if isinstance(each, Gateway)]
    if not gateways:
        return []
    try:
        import_extra("mcp", extra="mcp", needed_by="/mcp on this server")
    except InterlockError as error:
        problem = Problem(error.code, str(error))

        @route("/mcp/{gateway:str}", http_method=["GET", "POST"], status_code=501)
        async def missing() -> Response[Problem]:
            return Response(problem)

        return [missing]
    from interlock.gateway.mcp.door import Door

    return [asgi("/mcp/", is_mount=True, copy_scope=False)(Door(gateways).serve)]
