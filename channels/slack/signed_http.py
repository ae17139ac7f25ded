"""Slack's requests over HTTP."""

import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from slack_sdk.signature import SignatureVerifier

from interlock.channels.slack.incoming import Incoming, NotTaken, ack_deadline
from interlock.channels.slack.payloads import parse
from interlock.channels.view.fields import single_fields
from interlock.schemas.codec import encode
from interlock.schemas.exact import read_exactly

log = logging.getLogger("interlock.slack")

Response = tuple[int, dict[str, str], bytes]


async def respond(incoming: Incoming, secret: str, body: bytes, headers: Mapping[str, str]) -> Response:
    deadline = ack_deadline()
    if not _signed(secret, body, headers):
        return 401, {}, b""
    try:
        raw = _decoded(body)
        if raw.get("type") == "url_verification":
            return _ok({"challenge": raw.get("challenge")})
        payload = parse(raw)
        if payload is None:
            return _ok(None)
        if not await incoming.owns(payload, deadline):
            return 401, {}, b""
        return _ok(await incoming.handle(payload, deadline))
    except ValueError as error:
        log.warning("a signed request is not one that Slack sends: %s", error)
        return 400, {"x-slack-no-retry": "1"}, b""
    except NotTaken as error:
        log.warning("left for Slack to send again: %s", error)
        return 503, {}, b""


def _signed(secret: str, body: bytes, headers: Mapping[str, str]) -> bool:
    try:
        return SignatureVerifier(secret).is_valid_request(body, headers)
    except (TypeError, ValueError, OverflowError):  # a signature or body that is not text, or a huge timestamp
        return False


def _decoded(body: bytes) -> dict[str, Any]:
    """Events are JSON, commands are a form, and interactions are JSON in a form."""
    if body.startswith(b"{"):
        return msgspec.convert(read_exactly(body), dict[str, Any])
    form = single_fields(parse_qsl(body.decode()))
    return msgspec.convert(read_exactly(form["payload"]), dict[str, Any]) if "payload" in form else form


def _ok(body: dict[str, Any] | None) -> Response:
    return (200, {}, b"") if body is None else (200, {"content-type": "application/json"}, encode(body))
