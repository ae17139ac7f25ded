"""Slack's requests over a WebSocket that this side opens, for hosts with no public address."""

import asyncio
import logging

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from interlock.channels.slack.blocks import Block
from interlock.channels.slack.incoming import Incoming, NotTaken, ack_deadline
from interlock.channels.slack.payloads import parse
from interlock.channels.slack.workspace import REFUSED_TOKEN, SlackError, call, web_client
from interlock.schemas.errors import ConfigurationError

log = logging.getLogger("interlock.slack")

# Slack sends any workspace's payload down any of an app's connections, so workspaces with one app token share one.
_listening: dict[str, list[Incoming]] = {}


async def listen(app_token: str, incoming: Incoming) -> None:
    """Runs until it is cancelled. The SDK reconnects by itself."""
    workspaces = _listening.setdefault(app_token, [])
    workspaces.append(incoming)
    if len(workspaces) > 1:
        await asyncio.Event().wait()

    async def receive(client: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        try:
            body = await _handle(workspaces, request)
        except NotTaken as error:
            log.warning("left for Slack to send again: %s", error)
        else:
            await client.send_socket_mode_response(SocketModeResponse(request.envelope_id, body))

    client = SocketModeClient(app_token, web_client=web_client())
    client.socket_mode_request_listeners.append(receive)
    try:
        client.wss_uri = await _first_url(app_token)
        await client.connect()  # type: ignore[no-untyped-call]
        log.info("connected to Slack in Socket Mode")
        await asyncio.Event().wait()
    finally:
        del _listening[app_token]
        await client.close()  # type: ignore[no-untyped-call]


async def _first_url(app_token: str) -> str | None:
    """The SDK would try a wrong token for ever."""
    try:
        return str((await call(web_client(app_token), "apps.connections.open"))["url"])
    except SlackError as error:
        if error.reason in REFUSED_TOKEN or error.reason == "missing_scope":
            raise ConfigurationError(f"{error}; SLACK_APP_TOKEN takes an xapp- token with connections:write") from None
        log.warning("%s; trying again", error)
        return None


async def _handle(workspaces: list[Incoming], request: SocketModeRequest) -> Block | None:
    deadline, payload = ack_deadline(), parse(request.payload)
    if payload is None:
        return None
    for incoming in workspaces:
        if await incoming.owns(payload, deadline):
            return await incoming.handle(payload, deadline)
    raise NotTaken(f"no Slack channel of this app serves workspace {payload.installed_in}")
