"""Streamable HTTP: who may come in, and which message is which. Nothing is kept between two requests."""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from litestar import Request
from litestar.exceptions import ClientException, HTTPException
from litestar.types import Receive, Scope, Send
from mcp import MCPError, types
from mcp.server.connection import Connection
from mcp.server.runner import modern_error_data, serve_one
from mcp.shared import inbound
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from interlock.agents.gateway.declaration import Gateway
from interlock.channels.web.access import bearer_of
from interlock.channels.web.bodies import MAX_BODY_BYTES
from interlock.channels.web.problems import problem_response
from interlock.channels.web.staying import while_connected
from interlock.gateway.mcp.exchange import SESSION_HEADER, Exchange
from interlock.gateway.mcp.server import GatewayServer
from interlock.schemas.errors import ErrorCode, InterlockError, StateError
from interlock.schemas.exact import read_exactly
from interlock.schemas.limits import check_size
from interlock.schemas.tokens import Right

# An origin that equals `Host` proves nothing, since DNS rebinding arranges just that.
_LOCAL_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)


class Door:
    def __init__(self, gateways: Iterable[Gateway]) -> None:
        self._servers = {gateway.name: GatewayServer(gateway) for gateway in gateways}

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(Request(scope, receive, send), send)
        try:
            server = await self._admit(exchange)
            body = await _body_of(receive)
            with suppress(ClientException):  # the caller has gone
                await while_connected(exchange.request, _answer(server, exchange, body))
                await exchange.end()
        except (InterlockError, HTTPException) as error:
            problem = problem_response(exchange.request, error)
            exchange.headers |= problem.headers
            refusal = {"code": types.INVALID_REQUEST, "message": problem.content.message}
            await exchange.answer({"error": refusal}, problem.status_code or 500)
            await exchange.end()

    async def _admit(self, exchange: Exchange) -> GatewayServer:
        request = exchange.request
        if not all(map(_LOCAL_ORIGIN.fullmatch, exchange.given_headers.getall("origin", []))):
            raise StateError("a web page may not call a gateway, unless it is on loopback", code=ErrorCode.FORBIDDEN)
        caller = exchange.caller = await bearer_of(request)
        caller.require(Right.CALL)
        name, reaches = request.scope["path"].strip("/"), caller.client.connection.reaches
        if name not in self._servers or not reaches(name):
            known = ", ".join(filter(reaches, self._servers)) or "none"
            problem = f"there is no gateway named {name!r:.80} for this token; it reaches: {known}"
            raise StateError(problem, code=ErrorCode.UNKNOWN_GATEWAY)
        if request.method not in (allowed := ("GET", "POST") if _old_revision(exchange) else ("POST",)):
            raise HTTPException("send MCP messages by POST", status_code=405, headers={"Allow": ", ".join(allowed)})
        if request.method == "POST" and request.content_type[0].lower() != "application/json":
            raise HTTPException("send Content-Type: application/json", status_code=415)
        return self._servers[name]


async def _body_of(receive: Receive) -> bytes:
    body = bytearray()
    while (part := await receive())["type"] == "http.request":
        body += part["body"]
        check_size("the request", len(body), MAX_BODY_BYTES)
        if not part.get("more_body"):
            return bytes(body)
    raise ClientException("the caller has gone")


def _old_revision(exchange: Exchange) -> str | None:
    """The request's revision, if that is one with a handshake."""
    version = exchange.given_headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, types.DEFAULT_NEGOTIATED_VERSION)
    return version if version in HANDSHAKE_PROTOCOL_VERSIONS else None


async def _answer(server: GatewayServer, exchange: Exchange, body: bytes) -> None:
    reply, status = None, 200
    try:
        if exchange.request.method == "GET":
            await server.tools.announce_changes(exchange, exchange.ping, {})
        elif isinstance(message := _read(exchange, body), types.JSONRPCRequest):
            reply = {"result": await _dispatch(server, exchange, message)}
        else:
            status = 202
            cancelled = (message.params or {}).get("requestId") if message.method == "notifications/cancelled" else None
            if cancelled is not None and (ticket := exchange.ticket_of(cancelled)):
                await exchange.caller.client.calls.hang_up(ticket, scope=exchange.caller.scope)
    except InterlockError as error:
        problem = problem_response(exchange.request, error)
        reply = {"error": {"code": types.INTERNAL_ERROR, "message": problem.content.message}}
        status = 200 if exchange.request_id is not None else problem.status_code or 500
    except Exception as error:
        refusal = modern_error_data(error)
        reply = {"error": refusal.model_dump(mode="json", exclude_none=True)}
        if exchange.request_id is None or not _old_revision(exchange):
            status = inbound.ERROR_CODE_HTTP_STATUS.get(refusal.code, 200)
    await exchange.answer(reply, status)


def _read(exchange: Exchange, body: bytes) -> types.JSONRPCRequest | types.JSONRPCNotification:
    """The SDK would keep a repeated key's last value."""
    try:
        message = read_exactly(body)
    except ValueError as error:
        with suppress(ValueError, RecursionError):
            exchange.request_id = types.JSONRPCRequest.model_validate(json.loads(body)).id
        raise MCPError(types.PARSE_ERROR, f"the message is not usable JSON: {error}") from None
    with suppress(ValueError):
        if isinstance(message, dict):
            return (types.JSONRPCRequest if "id" in message else types.JSONRPCNotification).model_validate(message)
    raise MCPError(types.INVALID_REQUEST, "send one JSON-RPC request or notification")


async def _dispatch(server: GatewayServer, exchange: Exchange, message: types.JSONRPCRequest) -> dict[str, Any]:
    exchange.request_id, exchange.progress_token = message.id, progress_token_from_params(message.params)
    if version := _old_revision(exchange):
        connection = Connection.from_envelope(version, None, None)
        if message.method == "initialize":  # the session is only a name, by which a cancellation finds its call
            exchange.headers[SESSION_HEADER] = secrets.token_hex(16)
    else:
        headers = exchange.given_headers
        if twice := inbound.find_duplicated_routing_header(headers.items()):
            raise MCPError(types.HEADER_MISMATCH, f"the header {twice} is given twice")
        route = inbound.classify_inbound_request({"method": message.method, "params": message.params}, headers=headers)
        if isinstance(route, inbound.InboundLadderRejection):
            raise MCPError(route.code, route.message, route.data)
        connection = Connection.from_envelope(route.protocol_version, route.client_info, route.client_capabilities)
    return await serve_one(server, exchange, message.method, message.params, connection=connection, lifespan_state=None)
