"""The page on which grants are read and revoked."""

from litestar import Response, get, post

from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.schemas.tokens import Right


@get("/grants")
async def list_grants(request: WebRequest) -> Response[str]:
    return await _grants_page(await Visit.of(request))


@post("/grants")
async def revoke_grant(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    form = await visit.form()
    visit.identity.require(Right.DECIDE)
    revoked = await visit.identity.client.grants.revoke(form.get("grant", ""), by=visit.identity.voter)
    return await _grants_page(visit, 200 if revoked else 404, revoked=revoked)


async def _grants_page(visit: Visit, status: int = 200, *, revoked: bool | None = None) -> Response[str]:
    return visit.page("grants", status, grants=await visit.identity.client.grants.list(), revoked=revoked)
