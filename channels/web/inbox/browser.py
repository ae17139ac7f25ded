"""What passes between the inbox and a browser: cookies, forms that must be its own, and redirects that stay inside."""

import hmac
import re
from typing import Any
from urllib.parse import quote, urlencode

from litestar import Request, Response
from litestar.exceptions import PermissionDeniedException, ValidationException
from litestar.response import Redirect

from interlock.channels.view.fields import Form, single_fields
from interlock.channels.web.access import access_of
from interlock.channels.web.inbox.oidc.register import register_in
from interlock.channels.web.inbox.rendering import HEADERS
from interlock.schemas.public_url import public_url

WebRequest = Request[Any, Any, Any]

SESSION_COOKIE = "interlock_session"
SESSION_SECONDS = 12 * 3600

_OWN_PAGE = re.compile(r"/(?!sign-)(?:[\w-]+(?:/[\w-]+)*)?(?:\?[!-~]*)?", re.ASCII)


async def own_form(request: WebRequest, cookie: str) -> Form:
    """The posted form, if it came from a page that was served to the holder of this cookie."""
    try:
        posted = single_fields((await request.form()).multi_items())
    except ValueError as error:
        raise ValidationException(f"That form cannot be used: {error}") from None
    # Browsers send every line end as CRLF.
    form = {name: value.replace("\r\n", "\n") for name, value in posted.items() if isinstance(value, str)}
    seed = request.cookies.get(cookie)
    same_origin = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not (seed and same_origin and hmac.compare_digest(csrf_of(seed).encode(), form.get("csrf", "").encode())):
        raise PermissionDeniedException("That form is out of date or came from another site. Reload it and try again")
    return form


def secret_in(request: WebRequest) -> str:
    """The cookie is `<session's secret>.<seed of its forms>`."""
    return request.cookies.get(SESSION_COOKIE, "").partition(".")[0]


def seed_in(cookie: str) -> str:
    return cookie.rpartition(".")[2]


def csrf_of(cookie: str) -> str:
    return hmac.new(seed_in(cookie).encode(), b"csrf", "sha256").hexdigest()


def own_page(address: str) -> str:
    return address if _OWN_PAGE.fullmatch(address) else "/"


def asked_for(request: WebRequest) -> str:
    """The page, with its query."""
    query = quote(request.scope["query_string"], safe="%&=+")
    return own_page(f"{request.url.path}?{query}" if query else request.url.path)


def leading_to(path: str, destination: str, **query: object) -> str:
    return f"{path}?{urlencode({'next': own_page(destination)} | query)}"


def redirect(address: str) -> Response[Any]:
    return Redirect(address, status_code=303, headers=HEADERS)


def with_cookie(
    response: Response[Any], request: WebRequest, name: str, value: str, lasts: int = SESSION_SECONDS, path: str = "/"
) -> Response[Any]:
    # A browser names its own scheme in Origin, whatever proxy ended the TLS.
    https = "https" in (request.url.scheme, request.headers.get("X-Forwarded-Proto"))
    # A provider's redirect has no Origin, but it always leads to the public address.
    origin = public_url() if register_in(access_of(request).deployment) else request.headers.get("Origin", "")
    secure = https or origin.startswith("https://")
    # Lax, because a link from Slack must arrive signed in.
    response.set_cookie(name, value, max_age=lasts, path=path, httponly=True, secure=secure, samesite="lax")
    return response
