"""Running a tool's body inside its middleware."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import structs

from interlock.actors.gates import examination
from interlock.actors.runtime.job import Job
from interlock.actors.tool.tool_results import as_response
from interlock.actors.transitions import calls
from interlock.actors.transitions.results import Denied
from interlock.agents.callbacks import call_user
from interlock.agents.tools.context import Context
from interlock.agents.tools.signature import Bound
from interlock.agents.tools.tool import Tool, ToolResponse
from interlock.agents.values.typed import to_json
from interlock.schemas.codec import as_json
from interlock.schemas.errors import StateError
from interlock.schemas.messages import ToolCall
from interlock.schemas.run import Call


async def invoke(job: Job, call: Call, tool: Tool, bound: Bound, context: Context) -> ToolResponse:
    if not tool.middleware:
        return as_response(await tool.invoke(bound.values, context))
    entered = False

    async def body(passed: ToolCall) -> ToolResponse:
        nonlocal entered
        if entered and not tool.repeatable:
            raise StateError(f"middleware called {tool.name} a second time, and it is not marked idempotent")
        entered = True
        if passed.name != tool.name:
            raise StateError("middleware cannot change which tool is called")
        same = passed.arguments == bound.arguments
        return as_response(await tool.invoke(bound.values if same else await _regated(job, call, passed), context))

    def layer(depth: int, outer: ToolCall) -> Callable[..., Awaitable[ToolResponse]]:
        async def call_next(passed: ToolCall = outer, _context: Context = context) -> ToolResponse:
            if depth == len(tool.middleware):
                return await body(passed)
            return as_response(await call_user(tool.middleware[depth], layer(depth + 1, passed), passed, context))

        return call_next

    return await layer(0, ToolCall(call.id, tool.name, as_json(bound.arguments)))()


async def _regated(job: Job, call: Call, passed: ToolCall) -> dict[str, Any]:
    """Changed arguments pass the gates again, so that middleware is no way round them, and are journaled."""
    if call.approval is not None:
        raise StateError("middleware cannot change arguments that a person approved; the call did not run")
    ruling, bound, _ = await examination.examine(
        job, structs.replace(call, arguments=to_json(passed.arguments, as_arguments=True), sealed=None, defaults=())
    )
    if isinstance(ruling, Denied) or bound is None or ruling.needs_approval:
        why = ruling.text if isinstance(ruling, Denied) else "they need approval."
        raise StateError(f"middleware changed the arguments, and the call did not run: {why}")
    if ruling.exclusive != (call.lock.key if call.lock else None):
        raise StateError("middleware changed the arguments to another exclusive key, and the call did not run")
    job.committer.share()
    await job.commit(lambda change: calls.rewritten(change, call, ruling.arguments), fenced=False)
    return bound.values
