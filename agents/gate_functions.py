"""Asking a tool's `requires_confirmation`, `approval`, `preview` and `exclusive` functions."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from interlock.agents.callbacks import call_within
from interlock.agents.policies import ApprovalPolicy
from interlock.agents.spellings import Watched, as_meant
from interlock.agents.typed import to_json
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.scope import Scope

_ANSWERS: dict[str, Any] = {
    "requires_confirmation": bool,
    "approval": ApprovalPolicy | None,
    "preview": str,
    "exclusive": str | int | None,
}


@dataclass(frozen=True)
class GateContext:
    """What a gate function that takes a second parameter learns of the run."""

    run_id: str
    scope: Scope
    metadata: dict[str, Any]


async def ask_gate(
    name: str, fn: Callable[..., Any], values: dict[str, Any], context: Callable[[], GateContext]
) -> Any:
    """It gets a copy of the tool's own values, so that it cannot change what runs."""
    wants_context = takes_context(fn)
    read: set[str] = set()

    async def ask(arguments: dict[str, Any]) -> Any:
        answer = await call_within(CHECK_TIMEOUT, fn, Watched(arguments, read), *([context()] if wants_context else []))
        if name == "exclusive":
            answer = to_json(answer)  # an enum or a UUID is the same key as its text
        if not isinstance(answer, _ANSWERS[name]):
            raise TypeError(f"the tool's {name} function returned {type(answer).__name__}")
        return answer

    answer = await ask(copy.deepcopy(values))
    if answer is True:
        return True
    meant = await as_meant(ask, values, read, printed=name != "preview")
    # Where the two readings differ, the one that asks or waits wins.
    if meant is None or meant.answer is None or meant.answer is False or meant.answer == answer:
        return answer
    if name == "approval" and answer is not None and not meant.certain:
        raise TypeError(
            f"the tool's approval function turns {', '.join(meant.arguments)} into text, and its policy depends on "
            "how that is spelled; compare the value itself"
        )
    return meant.answer


def takes_context(fn: Callable[..., Any]) -> bool:
    """A second parameter with a default, as in `lambda arguments, limit=100:`, keeps it unless it is named for this."""
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except ValueError:  # a built-in
        return False
    second = parameters[1] if len(parameters) > 1 else None
    if second is None or second.kind not in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD):
        return False
    return second.default is second.empty or second.name in ("ctx", "context")
