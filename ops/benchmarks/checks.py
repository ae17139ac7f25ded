"""Compares what the drivers asked for with what the executing processes counted."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .errors import BenchError, expect
from .tally import Tally


class Done(NamedTuple):
    """A run whose result a driver has checked, and the executions that it should have caused.

    The trial ends without waiting for an `unfinished` run, so its counts are upper bounds.
    """

    job: int
    model_calls: int
    tool_calls: int
    ended_at: float
    decided_at: float | None = None
    answered: bool = True
    started_at: float = 0
    unfinished: bool = False
    guarded: bool = True


def check_executions(runs: Sequence[Done], tallies: Sequence[Tally]) -> None:
    """Every guardrail, model call and tool ran exactly as often as it should, and no tool before its approval."""
    wanted = {
        "inputs_checked": Counter(run.job for run in runs if run.guarded),
        "model_calls": Counter({run.job: run.model_calls for run in runs}),
        "tool_calls": Counter({run.job: run.tool_calls for run in runs}),
        "outputs_checked": Counter(run.job for run in runs if run.answered and run.guarded),
    }
    unfinished = {run.job for run in runs if run.unfinished}
    for name, counts in wanted.items():
        found: Counter[int] = sum((getattr(tally, name) for tally in tallies), Counter())
        for job in found.keys() | counts.keys():
            if job not in unfinished or found[job] > counts[job]:
                expect(f"{name.replace('_', ' ')} of job {job}", found[job], counts[job])
    if any(delay < 0 for delay in decision_delays(runs, tallies)):
        raise BenchError("a gated tool started before it was approved")


def decision_delays(runs: Sequence[Done], tallies: Sequence[Tally]) -> list[float]:
    """For each approved run, the seconds from just before the decision to the first line of the tool."""
    started_at = {job: moment for tally in tallies for job, moment in tally.tool_started_at.items()}
    return [started_at[run.job] - run.decided_at for run in runs if run.decided_at is not None]
