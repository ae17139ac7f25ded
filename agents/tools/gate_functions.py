"""Asking a tool's `requires_confirmation`, `approval`, `preview` and `exclusive` functions."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from interlock.agents.callbacks import call_within, takes_second
from interlock.agents.policies import ApprovalPolicy, Deny
from interlock.agents.tools.spellings import Meant, Readings, Watched, copied
from interlock.agents.values.typed import to_json
from interlock.agents.values.walking import typed_parts
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.scope import Scope
from interlock.schemas.terms import Terms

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
    deps: Any = None


async def ask_gate(
    name: str, fn: Callable[..., Any], values: dict[str, Any], context: Callable[[], GateContext]
) -> Any:
    """It gets a copy of the tool's own values, so that it cannot change what runs."""
    wants_context = takes_context(fn)
    read: set[str] = set()

    async def ask(arguments: dict[str, Any]) -> Any:
        answer = await call_within(CHECK_TIMEOUT, fn, arguments, *([context()] if wants_context else []))
        if isinstance(answer, Deny):
            return answer
        if name == "exclusive":
            answer = to_json(answer)  # an enum or a UUID is the same key as its text
        if not isinstance(answer, _ANSWERS[name]):
            raise TypeError(f"the tool's {name} function returned {type(answer).__name__}")
        return answer

    if not typed_parts(values, ""):
        return await ask(copy.deepcopy(values))
    answer = await ask(Watched(copied(values), read))
    if isinstance(answer, Deny):
        return answer
    readings = Readings(ask, values, read, answer)
    if answer is True:
        with suppress(Exception):  # it asks, whatever the other readings make of it, unless one denies
            return _denial_among(await readings.meant(wording_counts=True)) or True
        return True
    # A preview is for people to read, so its wording is its own. But a set has another order in every process.
    wording_counts = name != "preview" or any(kind in (set, frozenset) for *_, kind in readings.positions)
    meant = await readings.meant(wording_counts=wording_counts)
    # Where the readings differ, the one that denies wins, and then the one that asks or waits.
    if denial := _denial_among(meant):
        return denial
    other = next((each for each in meant if each.answer is not None and each.answer is not False), None)
    if other is None:
        return answer
    if name == "approval" and answer is not None and not other.certain and _rules(other.answer) != _rules(answer):
        raise TypeError(
            f"the policy that the tool's approval function gives depends on how {', '.join(sorted(read))} is spelled "
            "as text; compare the value itself"
        )
    return other.answer


def _denial_among(meant: list[Meant]) -> Deny | None:
    return next((each.answer for each in meant if isinstance(each.answer, Deny)), None)


def _rules(policy: ApprovalPolicy) -> Terms:
    return structs.replace(policy.terms, message=None, denied_message=None)


def takes_context(fn: Callable[..., Any]) -> bool:
    return takes_second(fn, named=("ctx", "context"))
