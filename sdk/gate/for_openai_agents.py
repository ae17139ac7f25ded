"""Gated function tools for the OpenAI Agents SDK."""

import copy
import inspect
from typing import Any

from agents import tool as sdk
from agents.exceptions import ToolTimeoutError
from agents.function_schema import function_schema
from agents.tool import FunctionTool
from agents.tool_context import ToolContext

from interlock.gate.call_ids import key_of
from interlock.gate.errors import CallBlockedError
from interlock.gate.passage import Approved, Passage, Wish, signature_from
from interlock.gateway.remote import Remote
from interlock.schemas.codec import dumps
from interlock.schemas.exact import read_exactly


class _TimedOut(TimeoutError):
    """As a `TimeoutError` it leaves the call in doubt."""


def gated(remote: Remote, tool: FunctionTool) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise TypeError(f"only a function tool runs in this process and can be gated, not {tool!r:.80}")
    signature = signature_from(tool.name, _schema_of(tool))
    # The inner copy raises, so that the gateway hears of a failure. Its timeout leaves out the wait for a person.
    inner, outer = sdk.set_function_tool_failure_error_function(copy.copy(tool), None), copy.copy(tool)
    inner.timeout_behavior, outer.timeout_seconds = "raise_exception", None

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        async def run(approved: Approved) -> Any:
            context.tool_arguments = arguments = dumps(approved.arguments)
            try:
                output = await sdk.invoke_function_tool(function_tool=inner, context=context, arguments=arguments)
            except ToolTimeoutError as error:
                raise _TimedOut(str(error)) from error
            return output if tool.output_json_schema else approved.noted(output)

        try:
            arguments = read_exactly(text or "{}")
        except ValueError as error:
            return _as_error(context, f"Not run: the arguments are not usable JSON: {error}")
        thread = getattr(context.run_config, "group_id", None) or ""
        wish = Wish(
            tool=tool.qualified_name,
            signature=signature,
            arguments=arguments,
            key=lambda _: key_of(context.tool_call_id, tool.name),
            thread=thread,
        )
        try:
            return await Passage(remote, wish).arun(run)
        except CallBlockedError as error:
            return _as_error(context, str(error))
        except _TimedOut as error:
            return await _after_timeout(tool, context, error)
        except Exception as error:
            told = await sdk.maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            if told is None:
                raise
            return told

    outer.on_invoke_tool = invoke
    return outer


def _as_error(context: ToolContext[Any], text: str) -> str:
    """Marked as the SDK marks its own errors, or a tool's `output_type` would refuse the text and end the run."""
    vars(context)["_function_tool_default_failure_handled"] = True
    return text


def _schema_of(tool: FunctionTool) -> dict[str, Any]:
    """The model's strict schema has lost the defaults, which an approver must see."""
    function = getattr(tool, "__wrapped__", None)
    if function is None or not tool.strict_json_schema:
        return tool.params_json_schema
    return dict(function_schema(function, use_docstring_info=False, strict_json_schema=False).params_json_schema)


async def _after_timeout(tool: FunctionTool, context: ToolContext[Any], error: _TimedOut) -> Any:
    assert isinstance(error.__cause__, ToolTimeoutError)
    if tool.timeout_behavior == "raise_exception":
        raise error.__cause__ from None
    told = (
        tool.timeout_error_function(context, error.__cause__)
        if tool.timeout_error_function
        else _as_error(context, str(error))
    )
    return await told if inspect.isawaitable(told) else told
