"""`Gate`. Each framework is imported only by the method that is for it."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, TypeVar, overload

from interlock.agents.checks import import_extra
from interlock.gate.guarding import Key, guarded
from interlock.gateway.remote import Remote

F = TypeVar("F", bound=Callable[..., Any])


class Gate:
    """Puts this program's own tools behind a gateway. The defaults are `INTERLOCK_URL` and `INTERLOCK_TOKEN`."""

    def __init__(self, gateway: str, *, url: str | None = None, token: str | None = None) -> None:
        self._remote = Remote(gateway, url=url, token=token)

    @overload
    def guard(self, fn: F, *, name: str | None = None, key: Key = None, omit: Collection[str] = ()) -> F: ...

    @overload
    def guard(self, *, name: str | None = None, key: Key = None, omit: Collection[str] = ()) -> Callable[[F], F]: ...

    def guard(self, fn: Any = None, *, name: str | None = None, key: Key = None, omit: Collection[str] = ()) -> Any:
        """The function, sync or async, which now runs only once the gateway allows it, or raises `CallBlockedError`.

        Identical calls with one `key` run once; it is text, or a function of the same arguments. Inside a LangGraph
        node the running task is the key. The parameters in `omit` are passed on without being shown.
        """
        guard = partial(guarded, self._remote, name=name, key=key, omit=omit)
        return guard if fn is None else guard(fn)

    def langchain(self) -> Any:
        """Middleware for `create_agent(middleware=[...])`. List it last, so that nothing changes a call after it."""
        import_extra("langchain", extra="langchain", needed_by="Gate.langchain")
        from interlock.gate.for_langchain import GateMiddleware

        return GateMiddleware(self._remote)

    def tool_node(self, tools: Iterable[Any], **options: Any) -> Any:
        """LangGraph's `ToolNode(tools, **options)`, with every call gated."""
        import_extra("langgraph", extra="langchain", needed_by="Gate.tool_node")
        from interlock.gate.for_langgraph import tool_node

        return tool_node(self._remote, list(tools), options)

    def openai_agents(self, tools: Iterable[Any]) -> list[Any]:
        """Gated copies of the OpenAI Agents SDK's function tools, for `Agent(tools=...)`."""
        import_extra("agents.tool_context", extra="openai-agents", needed_by="Gate.openai_agents")
        from interlock.gate.for_openai_agents import gated

        return [gated(self._remote, tool) for tool in tools]

    def pydantic_ai(self) -> Any:
        """A capability for Pydantic AI's `Agent(capabilities=[...])`, which gates each of its tools."""
        import_extra("pydantic_ai", extra="pydantic-ai", needed_by="Gate.pydantic_ai")
        from interlock.gate.for_pydantic_ai import GateCapability

        return GateCapability(self._remote)
