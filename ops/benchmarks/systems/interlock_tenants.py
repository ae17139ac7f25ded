"""One agent whose prompt, tools and MCP credentials are each tenant's own. Its answer quotes all that it was given."""

import os
from collections.abc import Sequence

from interlock import Agent, App, LLMResponse, MCPTools, Message, Scope, Tool, ToolCall, ToolSpec

ACCOUNTS = MCPTools(
    url=os.environ["BENCH_UPSTREAM"], trusted=True, headers=lambda scope: {"X-Key": f"key-{scope.tenant}"}
)


class Quoting:
    async def chat(self, messages: list[Message], *, tools: Sequence[ToolSpec] | None = None) -> LLMResponse:
        if messages[-1].role == "user":
            return LLMResponse(tool_calls=[ToolCall(spec.name, spec.name, {}) for spec in tools or ()])
        results = [f"{each.tool_call_id}={each.content}" for each in messages if each.role == "tool"]
        return LLMResponse(content=" ".join([messages[0].content, *results]))


async def prompt_of(scope: Scope) -> str:
    return f"prompt-{scope.tenant}"


async def tools_of(scope: Scope) -> list[Tool | MCPTools]:
    async def own() -> str:
        return scope.tenant

    return [Tool(own, name=f"own-{scope.tenant}"), ACCOUNTS]


app = App([Agent("tenants", Quoting(), prompt_of, tools=tools_of)])
