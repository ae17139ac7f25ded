"""Outgoing webhooks in the Standard Webhooks format."""

import base64
import hmac
import os
import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import aiohttp
from yarl import URL

from interlock.agents.channel import Channel, DeliveryError
from interlock.agents.checks import check_number, names
from interlock.models.quirks.failures import retry_after
from interlock.schemas.codec import as_json, dumps, fingerprint
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.scope import Scope, check_name
from interlock.schemas.text import abridged, unquoted

SECRET_VARIABLE = "INTERLOCK_WEBHOOK_SECRET"
DEFAULT_EVENTS = (NoticeKind.REQUEST_OPENED, NoticeKind.REQUEST_SETTLED, NoticeKind.RUN_ENDED)
EVENTS = (
    *DEFAULT_EVENTS,
    NoticeKind.REQUEST_OVERRIDDEN,
    NoticeKind.CALL_DENIED,
    NoticeKind.RUN_HELD,
    NoticeKind.RUN_RELEASED,
)
MAX_BODY_BYTES = 20_000
_CUT_TEXT_LENGTH = 500
_SHORTEST_KEY = 24


class Webhook(Channel):
    """Posts signed events to `url`. With several secrets, each signs, so that receivers can change over in turn."""

    def __init__(
        self,
        url: str,
        *,
        secret: str | Collection[str] | None = None,
        events: Collection[str] = DEFAULT_EVENTS,
        tenants: Collection[str] | None = None,
        name: str | None = None,
        timeout: float = 15,
    ) -> None:
        self._url = _parse_url(url)
        self._given_keys = None if secret is None else _parse_keys("Webhook.secret", secret)
        self._events = {event.lower() for event in names("Webhook.events", events)}
        if not self._events or not self._events.issubset(EVENTS):
            raise ValueError(f"Webhook.events must list some of {', '.join(EVENTS)}, not {sorted(self._events)}")
        self._tenants = None if tenants is None else names("Webhook.tenants", tenants)
        if self._tenants == ():
            raise ValueError("Webhook.tenants is empty, so nothing would be sent; use None for every tenant")
        check_number("Webhook.timeout", timeout or 0)
        self._timeout = aiohttp.ClientTimeout(total=timeout)
        # The name is logged, and the rest of a URL often holds a token.
        self._name = f"webhook-{self._url.host}-{fingerprint(str(self._url))[:8]}" if name is None else name
        check_name("Webhook.name", self._name)

    @property
    def name(self) -> str:
        return self._name

    def check(self) -> None:
        self._keys()

    def wants(self, kind: NoticeKind, *, agent: str, scope: Scope, metadata: dict[str, Any]) -> bool:
        return kind in self._events and (self._tenants is None or scope.tenant in self._tenants)

    async def deliver(self, notice: Notice, notes: dict[str, str]) -> None:
        body, timestamp = _body(notice), str(int(time.time()))
        signed = f"{notice.id}.{timestamp}.".encode() + body
        signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys())
        headers = {
            "content-type": "application/json",
            "webhook-id": notice.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
        }
        try:
            async with (
                aiohttp.ClientSession(timeout=self._timeout) as session,
                session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status, wait = response.status, retry_after(response.headers)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # Only the type, because aiohttp's messages quote the URL.
            raise DeliveryError(f"the receiver gave no answer ({type(error).__name__})") from None
        if not 200 <= status < 300:
            raise DeliveryError(f"the receiver answered {status}", retry_after=wait, permanent=status == 410)

    def _keys(self) -> list[bytes]:
        if self._given_keys is not None:
            return self._given_keys
        if SECRET_VARIABLE not in os.environ:
            raise ConfigurationError(f"{self.name} has no secret; pass secret= or set {SECRET_VARIABLE}")
        try:
            return _parse_keys(SECRET_VARIABLE, os.environ[SECRET_VARIABLE])
        except ValueError as error:
            raise ConfigurationError(str(error)) from None


def _parse_url(url: str) -> URL:
    try:
        parsed = URL(unquoted(url))
    except (AttributeError, TypeError, ValueError):
        parsed = URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("Webhook.url must be an address that starts with https:// or http://")
    return parsed


def _parse_keys(field: str, secret: str | Collection[str]) -> list[bytes]:
    try:
        secrets = " ".join(map(unquoted, [secret] if isinstance(secret, str) else secret)).split()
        encoded = (each.removeprefix("whsec_").rstrip("=") for each in secrets)
        keys = [base64.b64decode(each + "=" * (-len(each) % 4), validate=True) for each in encoded]
    except (TypeError, ValueError):
        keys = []
    if not keys or min(map(len, keys)) < _SHORTEST_KEY:
        raise ValueError(
            f"{field} must be whsec_ and at least {_SHORTEST_KEY} bytes in base64; "
            "make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return keys


def _body(notice: Notice) -> bytes:
    run = as_json(notice.run)
    del run["interrupt"]  # each request has an event of its own
    del run["about"]  # a user's input is sent to no receiver
    data = {"run": run}
    if notice.request is not None:
        data["request"] = as_json(notice.request.action)
        if notice.request.settlement is not None:
            data["settlement"] = as_json(notice.request.settlement)
    if notice.kind is NoticeKind.CALL_DENIED:
        causes = as_json(notice.causes)
        data["denial"] = {"tool_name": notice.tool, "call_id": notice.call_id, "text": notice.text, "causes": causes}
    if notice.hold is not None:
        data["hold"] = as_json(notice.hold)
    cut: list[str] = []
    timestamp = datetime.fromtimestamp(notice.at, UTC).isoformat(timespec="milliseconds")
    event = {"type": notice.kind.value, "timestamp": timestamp, "data": data, "cut": cut}
    fields = [(len(dumps(value).encode()), part, name) for part in data for name, value in data[part].items()]
    for _, part, name in sorted(fields, reverse=True):
        if len(dumps(event).encode()) <= MAX_BODY_BYTES:
            break
        # Half of a call's arguments could be taken for all of them, so only text is shortened.
        value = data[part][name]
        data[part][name] = abridged(value, _CUT_TEXT_LENGTH) if isinstance(value, str) else None
        cut.append(f"{part}.{name}")
    return dumps(event).encode()
