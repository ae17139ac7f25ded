"""One gateway as an MCP server."""

import asyncio
import itertools
import logging
import secrets
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.models import InitializationOptions
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from interlock.agents.gateway.declaration import Gateway
from interlock.channels.web.problems import problem_response
from interlock.gateway.mcp.exchange import TICK, TICKS_BETWEEN_SIGNS, Exchange
from interlock.gateway.mcp.results import as_mcp, error_result, without_promised_structure
from interlock.gateway.mcp.tool_list import ToolList
from interlock.schemas.calls import CallResult, CallStatus, OutsideCall
from interlock.schemas.errors import InterlockError, RedisUnavailableError

log = logging.getLogger("interlock.http")

Asked = ServerRequestContext[Any, Exchange]

_AGAIN = "Make the same call again to go on waiting; it will not run twice."
_INSTRUCTIONS = f'A call may wait for a person. If its result begins with "Pending", it is still open. {_AGAIN}'


class GatewayServer(Server[Any]):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(
            gateway.name,
            version=version("interlock"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=self._listen,
        )
        self.middleware.clear()  # the call's run has the spans
        self.tools = ToolList(gateway)
        self._gateway = gateway

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    async def _list(self, asked: Asked, _: object) -> types.ListToolsResult:
        tools = await self.tools.listed_for(_exchange(asked))
        return types.ListToolsResult(tools=tools, ttl_ms=0, cache_scope="private")

    async def _listen(
        self, asked: Asked, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        exchange, meta = _exchange(asked), {SUBSCRIPTION_ID_META_KEY: asked.request_id}
        honoured = {"toolsListChanged": True} if params.notifications.tools_list_changed else {}
        acknowledge = partial(
            exchange.notify, "notifications/subscriptions/acknowledged", {"notifications": honoured, "_meta": meta}
        )
        await (self.tools.announce_changes(exchange, acknowledge, {"_meta": meta}) if honoured else acknowledge())
        return types.SubscriptionsListenResult(_meta=meta)

    async def _call(self, asked: Asked, params: types.CallToolRequestParams) -> Any:
        exchange = _exchange(asked)
        ticket = exchange.ticket_of(asked.request_id) or secrets.token_hex(16)
        call = OutsideCall(tool=params.name, arguments=params.arguments or {}, ticket=ticket)
        try:
            result = await self._held(exchange, call)
        except RedisUnavailableError as error:
            return error_result(f"Pending ({problem_response(exchange.request, error).content.message}). {_AGAIN}")
        except (InterlockError, ValueError) as error:
            return error_result(f"Not run: {error}.")
        if result is None:
            return error_result(f"Pending. The server is restarting. {_AGAIN}")
        answer = as_mcp(result, guarded=bool(self._gateway.tool_result_guardrails), modern=_is_modern(asked))
        is_bare = result.status is CallStatus.DONE and not result.failed and "structuredContent" not in answer
        if is_bare and await self.tools.promises_structure(exchange, call.tool):
            answer = without_promised_structure(answer)
        exchange.once_written = partial(_delivered, exchange, call, result)
        return answer

    async def _held(self, exchange: Exchange, call: OutsideCall) -> CallResult | None:
        """None if the server stops first."""
        caller, count, latest = exchange.caller, itertools.count(1), "Waiting."

        async def tell(text: str) -> None:
            nonlocal latest
            latest = text
            await exchange.progress(next(count), message=text)

        follow = None if exchange.progress_token is None else tell
        making = asyncio.create_task(
            caller.client.calls.make(self.name, call, scope=caller.scope, hold=self._gateway.hold, on_progress=follow)
        )
        try:
            for tick in itertools.count(1):
                await asyncio.wait([making], timeout=TICK)
                if making.done() or exchange.stopping:
                    break
                if tick % TICKS_BETWEEN_SIGNS == 0:
                    await tell(latest)
            return making.result() if making.done() else None
        finally:
            making.cancel()


async def _delivered(exchange: Exchange, call: OutsideCall, result: CallResult) -> None:
    try:
        await exchange.caller.client.calls.delivered(call, result)
    except InterlockError as error:
        log.warning("the next identical call will get the result of %s again: %s", result.run_id, error)


def _exchange(asked: Asked) -> Exchange:
    assert asked.request is not None
    return asked.request


def _is_modern(asked: Asked) -> bool:
    return asked.protocol_version in MODERN_PROTOCOL_VERSIONS
