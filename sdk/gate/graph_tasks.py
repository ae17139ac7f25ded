"""Recognising a replay of the LangGraph task that is running, if one is. LangGraph is never imported for this."""

import sys
import threading
from collections import Counter
from contextlib import suppress
from typing import Any

from cachetools import LRUCache

from interlock.schemas.codec import fingerprint

# Each execution of a task has an object of its own. The entry holds it, so that its id is not used again.
_made: LRUCache[int, tuple[object, Counter[str]]] = LRUCache(16_384)
_lock = threading.Lock()


def _execution() -> Any:
    with suppress(KeyError, RuntimeError):
        return getattr(sys.modules["langgraph.runtime"].get_runtime(), "execution_info", None)
    return None


def key_for(tool: str, arguments: dict[str, Any]) -> object:
    """A task that makes the same call twice means it twice, so they are counted."""
    if (execution := _execution()) is None:
        return None
    call = fingerprint(tool, arguments)
    with _lock:
        _, made = _made.setdefault(id(execution), (execution, Counter()))
        made[call] += 1
        return thread(), execution.checkpoint_ns, execution.task_id, made[call]


def thread() -> str:
    return str(getattr(_execution(), "thread_id", None) or "")


def pauses() -> tuple[type[BaseException], ...]:
    errors = sys.modules.get("langgraph.errors")
    return (errors.GraphBubbleUp,) if errors else ()
