"""Hooks: code that observes a run."""

from collections.abc import Callable, Sequence
from typing import Any

from interlock.agents.tools.tool import ToolResponse
from interlock.schemas.errors import InterlockError
from interlock.schemas.messages import LLMResponse, Message
from interlock.schemas.requests import PendingAction
from interlock.schemas.scope import Scope


class Hook:
    """Override any method, sync or async. Each gets copies, with secrets masked. One that raises fails the run.

    A hook can be called again for a step whose worker died. The journal is the exact record.
    """

    def on_run_start(self, input_text: str, *, scope: Scope) -> Any:
        """After the input guardrails have passed, with the text as they left it."""

    def before_model(self, messages: list[Message]) -> Any:
        """Before each model call."""

    def after_model(self, response: LLMResponse) -> Any:
        """Before the output guardrails have seen the reply."""

    def before_tool(self, name: str, parameters: dict[str, Any]) -> Any:
        """Before a call first starts."""

    def after_tool(self, name: str, parameters: dict[str, Any], result: ToolResponse) -> Any:
        """With the call's result."""

    def on_guardrail_trip(self, stage: str, message: str) -> Any:
        """`stage` is `input`, `output` or `tool_result`."""

    def on_interrupt(self, pendings: list[PendingAction], *, scope: Scope) -> Any:
        """After the requests are stored."""

    def on_error(self, error: InterlockError) -> Any:
        """When the run ends without an answer. An exception here is only logged."""

    def on_run_end(self, output: str, *, scope: Scope) -> Any:
        """When the run is about to complete."""


def overridden_methods(hooks: Sequence[Hook]) -> dict[str, list[Callable[..., Any]]]:
    """By event. Leaving out the no-ops saves a thread hand-off for each."""
    methods: dict[str, list[Callable[..., Any]]] = {}
    for event, default in vars(Hook).items():
        for hook in hooks if not event.startswith("_") else ():
            if getattr(method := getattr(hook, event), "__func__", None) is not default:
                methods.setdefault(event, []).append(method)
    return methods
