"""Letting the listed origins' pages call /v1. Nothing else is opened to them, and cookies never are."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from litestar.datastructures import Headers, MutableScopeHeaders
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send
from yarl import URL

from interlock.schemas.errors import ConfigurationError
from interlock.schemas.text import unquoted

_SETTING = "INTERLOCK_CORS_ORIGINS"
_ANY = "*"
_HOST = re.compile(r"[\w.:-]+", re.ASCII)


def listed_origins() -> frozenset[str]:
    """Each as a browser would send it."""
    typed = unquoted(os.environ.get(_SETTING, "")).replace(",", " ").split()
    return frozenset(_origin(unquoted(each)) for each in typed)


def _origin(typed: str) -> str:
    if typed == _ANY:
        return typed
    with suppress(ValueError):
        url = URL(typed)
        if url.scheme and _HOST.fullmatch(url.raw_host or "") and url.path_qs == "/" and not url.raw_user:
            return str(url.origin())
    raise ConfigurationError(
        f"{_SETTING} has {typed!r:.80}, which is not an origin. Write a scheme and a whole host with no path, "
        "such as https://app.example.com or http://localhost:3000"
    )


def with_cors(app: ASGIApp, origins: Collection[str]) -> ASGIApp:
    """Litestar's own CORS covers a whole application, and so would cover the inbox."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith("/v1/"):
            return await app(scope, receive, send)
        asked = Headers.from_scope(scope)
        origin = asked.get("origin")
        allowed = origin is not None and (origin in origins or _ANY in origins)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableScopeHeaders.from_message(message)
                headers.add("Vary", "Origin")
                if allowed and origin:
                    headers["Access-Control-Allow-Origin"] = origin
                    headers["Access-Control-Expose-Headers"] = "Location, Retry-After"
            await send(message)

        answer = app
        if allowed and scope.get("method") == "OPTIONS" and "access-control-request-method" in asked:
            permits = {
                "Access-Control-Allow-Methods": "GET, POST, DELETE",
                "Access-Control-Allow-Headers": asked.get("access-control-request-headers", "Authorization"),
                "Access-Control-Max-Age": "600",
            }
            answer = ASGIResponse(status_code=204, headers=permits)
        return await answer(scope, receive, send_with_headers)

    return serve
