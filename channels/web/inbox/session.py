"""Signing in and out. The cookie holds a token, which is checked at every request."""

import hmac
import re
import secrets
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from litestar import Request, Response, get, post
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException, ValidationException
from litestar.response import Redirect

from interlock.channels.view.fields import Form, single_fields
from interlock.channels.web.access import LINK_LABEL, Identity, access_of
from interlock.channels.web.inbox.rendering import HEADERS, page
from interlock.client.blocking import Client
from interlock.schemas.scope import DEFAULT_TENANT
from interlock.schemas.tokens import Right

WebRequest = Request[Any, Any, Any]

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 12 * 3600

_SESSION_COOKIE = "interlock_session"
_SIGN_IN_COOKIE = "interlock_sign_in"
_SESSION_LABEL = "inbox session"
_OWN_PAGE = re.compile(r"/(?:runs|requests|grants|history)(?:/\w+)*", re.ASCII)


@dataclass(frozen=True)
class Visit:
    """A request from someone who is signed in and may read."""

    request: WebRequest
    identity: Identity

    @classmethod
    async def of(cls, request: WebRequest) -> "Visit":
        identity = await access_of(request).identify(request.cookies.get(_SESSION_COOKIE, ""), channel="inbox")
        if identity is None:
            raise NotAuthorizedException
        identity.require(Right.READ)
        request.state.visit = visit = cls(request, identity)  # so that an error's page says who is signed in
        return visit

    async def form(self) -> Form:
        return await _own_form(self.request, _SESSION_COOKIE)

    def page(self, template: str, status: int = 200, **context: Any) -> Response[str]:
        token, csrf = self.identity.token, _csrf(self.request.cookies[_SESSION_COOKIE])
        return page(template, status, visitor=token, csrf=csrf, path=self.request.url.path, **context)


def sign_in_link(client: Client, base_url: str, person: str, tenant: str = DEFAULT_TENANT) -> str:
    """A link that signs in as an operator of the tenant. It works once, within `LINK_SECONDS`."""
    rights = (Right.READ, Right.DECIDE, Right.AUDIT, Right.OPERATOR)
    issued = client.tokens.create(person, rights=rights, tenant=tenant, expires_in=LINK_SECONDS, label=LINK_LABEL)
    return f"{base_url.rstrip('/')}/sign-in#token={issued.secret}"


def ask_to_sign_in(request: WebRequest, _: Exception) -> Response[Any]:
    return _redirect(f"/sign-in?{urlencode({'next': _own_page(request.url.path)})}")


@get("/sign-in")
async def sign_in_page(request: WebRequest) -> Response[str]:
    return _sign_in_form(request, request.query_params.get("next", ""))


@post("/sign-in")
async def sign_in(request: WebRequest) -> Response[Any]:
    form = await _own_form(request, _SIGN_IN_COOKIE)
    tokens, destination = access_of(request).client.tokens, form.get("next", "")
    secret = form.get("token", "").rpartition("#token=")[2].strip()
    token = await tokens.verify(secret)
    # A link may linger in a terminal or a browser's history, so using it spends it.
    if token is None or (token.label == LINK_LABEL and not await tokens.revoke(token.id)):
        problem = "That token or link is not valid. It may be mistyped, expired, revoked or already used."
        return _sign_in_form(request, destination, 401, problem)
    if Right.READ not in token.rights:
        return _sign_in_form(request, destination, 403, "The inbox needs a token with the read right.")
    if token.label == LINK_LABEL:
        session = await tokens.create(
            token.person, rights=token.rights, tenant=token.tenant, expires_in=SESSION_SECONDS, label=_SESSION_LABEL
        )
        secret = session.secret
    return _with_cookie(_redirect(_own_page(destination)), request, _SESSION_COOKIE, secret)


@post("/sign-out")
async def sign_out(request: WebRequest) -> Response[Any]:
    tokens = access_of(request).client.tokens
    response = _redirect("/sign-in")
    if token := await tokens.verify(request.cookies.get(_SESSION_COOKIE, "")):
        await _own_form(request, _SESSION_COOKIE)
        if token.label == _SESSION_LABEL:
            await tokens.revoke(token.id)
        response.delete_cookie(_SESSION_COOKIE)
    return response


def _sign_in_form(request: WebRequest, destination: str, status: int = 200, problem: str = "") -> Response[str]:
    seed = request.cookies.get(_SIGN_IN_COOKIE, "")
    if not (seed.isascii() and seed.isalnum()):
        seed = secrets.token_hex(16)
    response = page("sign_in", status, csrf=_csrf(seed), next=_own_page(destination), problem=problem)
    return _with_cookie(response, request, _SIGN_IN_COOKIE, seed)


async def _own_form(request: WebRequest, cookie: str) -> Form:
    """The posted form, if it came from a page that was served to the holder of this cookie."""
    try:
        posted = single_fields((await request.form()).multi_items())
    except ValueError as error:
        raise ValidationException(f"That form cannot be used: {error}") from None
    # Browsers send every line end as CRLF.
    form = {name: value.replace("\r\n", "\n") for name, value in posted.items() if isinstance(value, str)}
    seed = request.cookies.get(cookie)
    same_origin = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not (seed and same_origin and hmac.compare_digest(_csrf(seed).encode(), form.get("csrf", "").encode())):
        raise PermissionDeniedException("That form is out of date or came from another site. Reload it and try again")
    return form


def _csrf(seed: str) -> str:
    return hmac.new(seed.encode(), b"csrf", "sha256").hexdigest()


def _own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else "/"


def _redirect(path: str) -> Response[Any]:
    return Redirect(path, status_code=303, headers=HEADERS)


def _with_cookie(response: Response[Any], request: WebRequest, name: str, value: str) -> Response[Any]:
    # A browser names its own scheme in Origin, whatever proxy ended the TLS.
    https = "https" in (request.url.scheme, request.headers.get("X-Forwarded-Proto"))
    secure = https or request.headers.get("Origin", "").startswith("https://")
    # Lax, because a link from Slack must arrive signed in.
    response.set_cookie(name, value, max_age=SESSION_SECONDS, httponly=True, secure=secure, samesite="lax")
    return response
