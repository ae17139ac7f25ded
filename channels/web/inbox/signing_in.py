"""Signing in with a token or a link, choosing a tenant, and signing out."""

import math
import secrets
from contextlib import suppress
from typing import Any

from litestar import Response, get, post
from litestar.exceptions import PermissionDeniedException
from msgspec import structs

from interlock.agents.checks import MAX_WAIT_SECONDS
from interlock.channels.web.access import access_of
from interlock.channels.web.inbox import browser, kept
from interlock.channels.web.inbox.browser import SESSION_COOKIE, SESSION_SECONDS, WebRequest, own_page, redirect
from interlock.channels.web.inbox.links import LINK_SECONDS
from interlock.channels.web.inbox.oidc.register import register_in
from interlock.channels.web.inbox.rendering import page
from interlock.channels.web.inbox.session import Detour, Visit, tenant_behind
from interlock.client import sign_ins
from interlock.client.async_client import AsyncClient
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.tokens import LINK_LABEL, SESSION_LABEL, Right, Token

_SIGN_IN_COOKIE = "interlock_sign_in"
_SECOND_CLICK_SECONDS = 60


def ask_to_sign_in(request: WebRequest, error: Exception) -> Response[Any]:
    detour = error.address if isinstance(error, Detour) else None
    return redirect(detour or browser.leading_to("/sign-in", browser.asked_for(request)))


@get("/sign-in")
async def sign_in_page(request: WebRequest) -> Response[str]:
    return sign_in_form(request, request.query_params.get("next", ""), within=demanded(request))


@post("/sign-in")
async def sign_in(request: WebRequest) -> Response[Any]:
    form = await browser.own_form(request, _SIGN_IN_COOKIE)
    access, destination = access_of(request), form.get("next", "")
    client, register = access.client, register_in(access.deployment)

    def refused(status: int, problem: str) -> Response[str]:
        return sign_in_form(request, destination, status, problem, demanded(request))

    if register is not None and not register.settings.allow_tokens:
        return refused(403, "Tokens and links do not sign in to this inbox.")
    pasted = form.get("token", "").rpartition("#token=")[2].strip()
    token = await client.tokens.verify(pasted)
    if token is not None and Right.READ not in token.rights:
        return refused(403, "The inbox needs a token with the read right.")
    # Only the provider can say that someone has just signed in, if there is one.
    signed_in_at = None if register else sign_ins.now(client.connection)
    if token is not None and token.label not in (LINK_LABEL, SESSION_LABEL):
        session = structs.replace(token, made_from=token.id, signed_in_at=signed_in_at)
        return await enter(request, new_session(client, session), destination)
    # One link in one browser always gives the same session, so a second click gets what the first would have.
    secret = sign_ins.session_secret(pasted or None, request.cookies[_SIGN_IN_COOKIE])
    if token is not None and token.label == LINK_LABEL:
        await _spend(client, structs.replace(token, signed_in_at=signed_in_at), secret)
    opened = await client.tokens.verify(secret)
    if opened is None or sign_ins.now(client.connection) - opened.created_at > _SECOND_CLICK_SECONDS:
        return refused(401, "That token or link is not valid. It may be mistyped, expired, revoked or already used.")
    return await _hand_over(request, opened, secret, destination)


@post("/sign-out")
async def sign_out(request: WebRequest) -> Response[Any]:
    response = redirect("/sign-in")
    if SESSION_COOKIE not in request.cookies:
        return response
    try:
        await browser.own_form(request, SESSION_COOKIE)
    except PermissionDeniedException:
        raise PermissionDeniedException("You are not signed out: that page was out of date. Try again") from None
    try:
        await _end_session(request)
    except RedisUnavailableError:
        problem = (
            "This browser is signed out. Redis is not answering, so the session could not be ended there: "
            "a copy of its cookie would work until it expires."
        )
        response = sign_in_form(request, "/", 503, problem)
    response.delete_cookie(SESSION_COOKIE)
    return response


@get("/tenants")
async def list_tenants(request: WebRequest) -> Response[str]:
    visit, destination = await Visit.of(request), own_page(request.query_params.get("next", ""))
    owner = await tenant_behind(access_of(request), destination)
    tenants = visit.tenants or (visit.identity.token.tenant,)
    return visit.page("tenants", tenants=tenants, owner=owner if owner in tenants else None, next=destination)


@post("/tenants")
async def choose_tenant(request: WebRequest) -> Response[Any]:
    visit = await Visit.of(request)
    form, session = await visit.form(), visit.identity.token
    tenant, destination = form.get("tenant", ""), form.get("next", "")
    if tenant == session.tenant:
        return redirect(own_page(destination))
    if tenant not in visit.tenants:
        raise PermissionDeniedException("You are not a member of that tenant")
    if await tenant_behind(access_of(request), own_page(destination)) not in (None, tenant):
        destination = "/"
    # Each tenant's session hangs on the first, so that signing out ends them all.
    chosen = structs.replace(session, tenant=tenant, made_from=session.made_from or session.id)
    return await enter(request, chosen, destination)


@get("/drafts/{draft_id:str}")
async def return_to_draft(request: WebRequest) -> Response[Any]:
    draft = await kept.require((await Visit.of(request)).identity, request.path_params["draft_id"])
    return redirect(f"{draft.back}{'&' if '?' in draft.back else '?'}draft={draft.id}")


ROUTES = (sign_in_page, sign_in, sign_out, list_tenants, choose_tenant, return_to_draft)


def new_session(client: AsyncClient, holder: Token) -> Token:
    now = sign_ins.now(client.connection)
    return structs.replace(holder, label=SESSION_LABEL, created_at=now, expires_at=now + SESSION_SECONDS)


async def enter(request: WebRequest, session: Token, destination: str) -> Response[Any]:
    secret = sign_ins.session_secret()
    await sign_ins.open_session(access_of(request).client.connection, session, secret)
    return await _hand_over(request, session, secret, destination)


def demanded(request: WebRequest) -> int | None:
    """How fresh the sign-in is to be. The worker does not go by this."""
    with suppress(ValueError, OverflowError):
        return min(MAX_WAIT_SECONDS, max(1, math.ceil(float(request.query_params.get("within", "")))))
    return None


def sign_in_form(
    request: WebRequest, destination: str, status: int = 200, problem: str = "", within: int | None = None
) -> Response[str]:
    seed = request.cookies.get(_SIGN_IN_COOKIE, "")
    if not (seed.isascii() and seed.isalnum()):
        seed = secrets.token_hex(16)
    register = register_in(access_of(request).deployment)
    start = browser.leading_to("/sign-in/start", destination, **({"within": within} if within else {}))
    response = page(
        "sign_in",
        status,
        csrf=browser.csrf_of(seed),
        next=own_page(destination),
        problem=problem,
        within=within,
        provider=start if register else None,
        takes_tokens=register is None or (register.settings.allow_tokens and not within),
    )
    return browser.with_cookie(response, request, _SIGN_IN_COOKIE, seed)


async def _spend(client: AsyncClient, link: Token, secret: str) -> None:
    """A link may linger in a terminal or a browser's history. The first browser to bring it gets its session."""
    if await sign_ins.keep(client.connection, link.id, browser.csrf_of(secret), LINK_SECONDS):
        await sign_ins.open_session(client.connection, new_session(client, link), secret)
        await client.tokens.revoke(link.id)


async def _hand_over(request: WebRequest, session: Token, secret: str, destination: str) -> Response[Any]:
    """The forms in other tabs go on working if the person and the tenant are the same."""
    before = await access_of(request).client.tokens.verify(browser.secret_in(request))
    seed = secrets.token_hex(16)
    if before is not None and (before.person, before.tenant) == (session.person, session.tenant):
        seed = browser.seed_in(request.cookies[SESSION_COOKIE]) if before.label == SESSION_LABEL else seed
    changes_tenant = session.account is not None and session.made_from is not None
    if before is not None and secret != browser.secret_in(request) and not changes_tenant:
        await _end_session(request)
    return browser.with_cookie(redirect(own_page(destination)), request, SESSION_COOKIE, f"{secret}.{seed}")


async def _end_session(request: WebRequest) -> None:
    tokens = access_of(request).client.tokens
    session = await tokens.verify(browser.secret_in(request))
    first = await tokens.get(session.made_from) if session and session.made_from else None
    for each in (first, session):
        if each is not None and each.label == SESSION_LABEL:
            await tokens.revoke(each.id)
