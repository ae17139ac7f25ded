"""Middleware for LangChain's `create_agent`."""

from langchain.agents.middleware import AgentMiddleware

from interlock.gate.for_langgraph import ToolCalls


class GateMiddleware(ToolCalls, AgentMiddleware):
    """Gates every tool call of the agent."""
