"""The benchmark gives no figure for a system that skipped, repeated or hurried a step."""

from collections import Counter

import pytest

from ops.benchmarks.checks import Done, check_executions, decision_delays
from ops.benchmarks.errors import BenchError
from ops.benchmarks.tally import Tally

RUNS = [Done(job=7, model_calls=2, tool_calls=1, ended_at=12.0, decided_at=10.0)]
COUNTERS = ["inputs_checked", "model_calls", "tool_calls", "outputs_checked"]


def two_workers(tool_started_at=10.5):
    before = Tally(inputs_checked=Counter([7]), model_calls=Counter([7]))
    after = Tally(model_calls=Counter([7]), tool_calls=Counter([7]), outputs_checked=Counter([7]))
    after.tool_started_at[7] = tool_started_at
    return [before, after]


def test_a_run_split_across_workers_passes():
    check_executions(RUNS, two_workers())
    assert decision_delays(RUNS, two_workers()) == [0.5]


@pytest.mark.parametrize("counter", COUNTERS)
@pytest.mark.parametrize("job", [7, 8], ids=["repeated", "unasked"])
def test_an_extra_execution_fails(counter, job):
    with pytest.raises(BenchError, match=f"{counter.replace('_', ' ')} of job {job}"):
        check_executions(RUNS, [*two_workers(), Tally(**{counter: Counter([job])})])


@pytest.mark.parametrize("counter", COUNTERS)
def test_a_skipped_step_fails(counter):
    tallies = two_workers()
    for tally in tallies:
        getattr(tally, counter).clear()
    with pytest.raises(BenchError, match="found 0"):
        check_executions(RUNS, tallies)


def test_a_tool_that_starts_before_its_approval_fails():
    with pytest.raises(BenchError, match="before it was approved"):
        check_executions(RUNS, two_workers(tool_started_at=9.9))


@pytest.mark.parametrize("counter", COUNTERS)
def test_an_unfinished_run_may_fall_short_but_not_repeat(counter):
    runs = [Done(job=7, model_calls=2, tool_calls=1, ended_at=0, unfinished=True)]
    check_executions(runs, two_workers()[:1])
    with pytest.raises(BenchError, match="of job 7"):
        check_executions(runs, [*two_workers(), Tally(**{counter: Counter([7])})])
