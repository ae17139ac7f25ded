"""The wrappers around a tool call that LangGraph's `ToolNode` and LangChain's agents take."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import Tool
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_function
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from interlock.gate import graph_tasks
from interlock.gate.call_ids import key_of
from interlock.gate.errors import CallBlockedError, CallFailedError
from interlock.gate.passage import Approved, Passage, Wish, signature_from, text_of
from interlock.gateway.remote import Remote


class ToolCalls:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        def run(approved: Approved) -> Any:
            return _noted(handler(_with(request, approved)), approved)

        try:
            return _as_reply(request, Passage(self._remote, _wish(request)).run(run))
        except (CallBlockedError, CallFailedError) as error:
            return _as_reply(request, str(error), "error")

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        async def run(approved: Approved) -> Any:
            return _noted(await handler(_with(request, approved)), approved)

        try:
            return _as_reply(request, await Passage(self._remote, _wish(request)).arun(run))
        except (CallBlockedError, CallFailedError) as error:
            return _as_reply(request, str(error), "error")


def tool_node(remote: Remote, tools: list[Any], options: dict[str, Any]) -> ToolNode:
    calls = ToolCalls(remote)
    return ToolNode(tools, wrap_tool_call=calls.wrap_tool_call, awrap_tool_call=calls.awrap_tool_call, **options)


def _wish(request: ToolCallRequest) -> Wish:
    call, tool, thread = request.tool_call, request.tool, graph_tasks.thread()
    if tool is None:
        raise CallBlockedError(f"Not run: there is no tool named {call['name']!r:.80}.")
    schema = tool.tool_call_schema
    if isinstance(tool, Tool) and not tool.args_schema:  # its one text has another name for the model
        schema = convert_to_openai_function(tool)["parameters"]
    elif not isinstance(schema, dict):
        schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else convert_to_json_schema(schema)
    key = key_of(call["id"], call["name"])
    return Wish(
        tool=call["name"],
        signature=signature_from(call["name"], schema),
        arguments=call["args"],
        key=lambda shown: (thread, key) if key else graph_tasks.key_for(call["name"], shown),
        thread=thread,
        pauses=graph_tasks.pauses(),
        describe=_described,
    )


def _described(reply: Any) -> tuple[str, bool]:
    if isinstance(reply, ToolMessage):
        return text_of(reply.content), reply.status == "error"
    return text_of(reply), False


def _with(request: ToolCallRequest, approved: Approved) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": approved.arguments})


def _noted(reply: Any, approved: Approved) -> Any:
    if isinstance(reply, ToolMessage):
        reply.content = approved.noted(reply.content)
    return reply


def _as_reply(request: ToolCallRequest, reply: Any, status: str = "success") -> Any:
    call = request.tool_call
    if isinstance(reply, str):
        return ToolMessage(reply, tool_call_id=call["id"], name=call["name"], status=status)
    return reply
