"""A capability for Pydantic AI's agents."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.messages import ToolCallPart

from interlock.gate.call_ids import key_of
from interlock.gate.errors import CallBlockedError, CallFailedError
from interlock.gate.passage import Approved, Passage, Wish, signature_from
from interlock.gateway.remote import Remote
from interlock.schemas.codec import dumps


@dataclass
class GateCapability(AbstractCapability[Any]):
    """Gates every tool call of the agent."""

    remote: Remote

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        async def run(approved: Approved) -> Any:
            return approved.noted(await handler(await _validated(ctx, call.tool_name, approved)))

        wish = Wish(
            tool=call.tool_name,
            signature=signature_from(call.tool_name, tool_def.parameters_json_schema),
            arguments=call.args_as_dict(),
            key=lambda _: key_of(call.tool_call_id, call.tool_name) or (call.tool_call_id, _replied_at(ctx)),
            thread=ctx.conversation_id or "",
            pauses=(ApprovalRequired, CallDeferred),
        )
        try:
            return await Passage(self.remote, wish).arun(run)
        except (CallBlockedError, CallFailedError) as error:
            raise ToolFailed(str(error)) from None


def _replied_at(ctx: RunContext[Any]) -> str | None:
    """It is stored with the history, so a replay has the same."""
    return next((each.timestamp.isoformat() for each in reversed(ctx.messages) if each.kind == "response"), None)


async def _validated(ctx: RunContext[Any], name: str, approved: Approved) -> dict[str, Any]:
    assert ctx.tool_manager is not None and ctx.tool_manager.tools is not None
    tool = ctx.tool_manager.tools[name]
    try:
        values = tool.args_validator.validate_json(dumps(approved.arguments), context=ctx.validation_context)
    except ValidationError as error:
        problems = "; ".join(each["msg"] for each in error.errors())
        raise CallBlockedError(f"Not run: the approved arguments do not fit: {problems}") from None
    if approved.edit and tool.args_validator_func:
        checked = tool.args_validator_func(ctx, **values)
        if inspect.isawaitable(checked):
            await checked
    return dict(values)
