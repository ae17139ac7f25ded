"""Whether a run may make its next call."""

from typing import Any

from interlock.actors.transitions.ending import Ending
from interlock.actors.transitions.results import Denied
from interlock.schemas.errors import ErrorCode
from interlock.schemas.run import Limits, Run, RunStatus

# Costs are floats: three calls of 0.1 must fit a limit of 0.3.
_ROUNDING = 1e-9


def seconds_left(run: Run, limits: Limits, now: int) -> float | None:
    if limits.deadline_seconds is None:
        return None
    return limits.deadline_seconds - run.usage.seconds - (now - (run.running_since or now)) / 1000


def remaining(run: Run, limits: Limits, now: int) -> Limits:
    """What a child run may spend."""
    usage = run.usage

    def left(limit: Any, spent: float) -> Any:
        return None if limit is None else max(0, limit - spent)

    return Limits(
        left(limits.max_llm_calls, usage.llm_calls),
        left(limits.max_tool_calls, usage.tool_calls),
        left(limits.max_tokens, usage.total_tokens),
        left(limits.max_cost, usage.cost),
        seconds_left(run, limits, now),
    )


def stopped(name: str, limit: float | None) -> Ending:
    return Ending(RunStatus.STOPPED, ErrorCode.LIMIT_EXCEEDED, f"the run reached its limit {name}={limit}", name)


def out_of_time(run: Run, limits: Limits, now: int) -> Ending | None:
    left = seconds_left(run, limits, now)
    return stopped("deadline_seconds", limits.deadline_seconds) if left is not None and left <= 0 else None


def before_model(run: Run, limits: Limits, now: int, max_turns: int) -> Ending | None:
    if limits.max_llm_calls is not None and run.usage.llm_calls >= limits.max_llm_calls:
        return stopped("max_llm_calls", limits.max_llm_calls)
    if run.turns >= max_turns:
        return stopped("max_turns", max_turns)
    return _before_any_call(run, limits, now)


def before_tool(run: Run, limits: Limits, now: int, cost: float, ahead: int = 0) -> Ending | Denied | None:
    """A limit that is used up stops the run. One call that costs more than is left is only denied."""
    if limits.max_tool_calls is not None and run.usage.tool_calls + ahead >= limits.max_tool_calls:
        return stopped("max_tool_calls", limits.max_tool_calls)
    if ending := _before_any_call(run, limits, now):
        return ending
    if limits.max_cost is not None and cost > (left := limits.max_cost - run.usage.cost) + _ROUNDING:
        return Denied("budget", ErrorCode.BUDGET_EXCEEDED, f"it costs {cost:g}, and {left:g} of the budget is left.")
    return None


def _before_any_call(run: Run, limits: Limits, now: int) -> Ending | None:
    if limits.max_tokens is not None and run.usage.total_tokens >= limits.max_tokens:
        return stopped("max_tokens", limits.max_tokens)
    if limits.max_cost is not None and run.usage.cost + _ROUNDING >= limits.max_cost:
        return stopped("max_cost", limits.max_cost)
    return out_of_time(run, limits, now)
