"""Helpers for testing agents without a provider or a Redis.

pytest loads this as a plugin, perhaps after an app has imported it. PYTEST_DONT_REWRITE spares users a warning then.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from interlock.testing.clock import Clock
from interlock.testing.scripted_context import Asked, ScriptedContext, UnansweredQuestion
from interlock.testing.scripted_llm import ScriptedLLM
from interlock.testing.serving import InMemoryClient, in_memory

__all__ = ["Asked", "Clock", "InMemoryClient", "ScriptedContext", "ScriptedLLM", "UnansweredQuestion", "in_memory"]

# Workers import this module for `ScriptedLLM`, and should neither need pytest nor load it.
if sys.modules.get("pytest"):
    import pytest

    @pytest.fixture
    def serve_in_memory() -> Iterator[Callable[..., InMemoryClient]]:
        """`client = serve_in_memory(agent, llm=...)` is `in_memory` until the test ends."""
        with ExitStack() as stack:
            yield lambda *agents, **options: stack.enter_context(in_memory(*agents, **options))
