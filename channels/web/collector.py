"""Turns one reading of Redis into Prometheus metrics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from interlock.agents.spec import AgentSpec
from interlock.client.counters import Counters, LaneCounters
from interlock.schemas.counters import CHANNELS, OTHER, STAGE_TIMES, WAIT_TIME, Histogram, guardrail_label
from interlock.schemas.decisions import Outcome
from interlock.schemas.errors import ErrorCode
from interlock.schemas.requests import RequestKind, Settled
from interlock.schemas.run import LIVE, RunStatus
from interlock.schemas.steps import ANY_AGENT, NOTIFY, Stage
from interlock.schemas.workers import WorkerCard

Series = dict[tuple[str, ...], float]

_LANE_STAGES = (*Stage, NOTIFY, "queue")
_DENIALS = (
    ("validation", ErrorCode.UNKNOWN_TOOL),
    ("validation", ErrorCode.INVALID_ARGUMENTS),
    ("permissions", ErrorCode.PERMISSION_DENIED),
    ("scope", ErrorCode.SCOPE_MISSING),
    ("budget", ErrorCode.BUDGET_EXCEEDED),
    ("budget", ErrorCode.RATE_LIMITED),
    ("budget", ErrorCode.TOO_LARGE),
    ("approval", ErrorCode.APPROVAL_DENIED),
    ("approval", ErrorCode.APPROVAL_STALE),
    ("approval", ErrorCode.CHECK_FAILED),
    ("approval", ErrorCode.RULE_DENIED),
    ("rules", ErrorCode.RULE_DENIED),
    ("approval", ErrorCode.HUMAN_INPUT_TIMEOUT),
)
_RUN_ERRORS = (
    ErrorCode.GUARDRAIL_TRIPPED,
    ErrorCode.LIMIT_EXCEEDED,
    ErrorCode.LIMIT_UNENFORCEABLE,
    ErrorCode.CONTEXT_EXCEEDED,
    ErrorCode.CANCELLED,
    ErrorCode.CALLER_GONE,
    ErrorCode.HUMAN_INPUT_TIMEOUT,
    ErrorCode.HUMAN_INPUT_FAILED,
    ErrorCode.MODEL_ERROR,
    ErrorCode.HOOK_FAILED,
    ErrorCode.WORKER_CRASHED,
    ErrorCode.DAMAGED,
    ErrorCode.INTERNAL,
)
_RECORDED_OUTCOMES = [each for each in Outcome if each not in (Outcome.QUEUED, Outcome.UNKNOWN_REQUEST)]
# The field in a usage hash, the metric, and what it counts.
_USAGE = (
    ("runs", "runs_started", "Runs started"),
    ("llm_calls", "model_calls", "Model calls"),
    ("tool_calls", "tool_calls", "Tool calls"),
    ("total_tokens", "tokens", "Tokens used"),
    ("cost", "cost", "Cost of model and tool calls"),
)


class DeploymentCollector(Collector):
    def __init__(self, counters: Counters, workers: Sequence[WorkerCard], agents: Iterable[AgentSpec]) -> None:
        self._gauges = counters
        self._workers = workers
        self._agents = agents

    def collect(self) -> Iterator[Metric]:
        for part in (self._runs, self._requests, self._checks, self._queues, self._fleet, self._usage, self._cold):
            yield from part()

    def _runs(self) -> Iterator[Metric]:
        ended = self._counted("run", [(status,) for status in RunStatus if status not in LIVE])
        yield _counter("runs", "Runs that have ended.", "status", ended)
        errors = self._counted("error", product(_RUN_ERRORS))
        yield _counter("run_errors", "Runs that ended without an answer.", "code", errors)
        yield _counter("break_glass", "Requests that one person overrode.", "", self._counted("override", [()]))
        yield _counter("run_retries", "Failed runs that were retried.", "", self._counted("retried", [()]))
        retries = self._counted("retry", [()])
        yield _counter("model_retries", "Model calls that failed and were tried again.", "", retries)
        times: dict[tuple[str, ...], Histogram] = {(stage,): each for stage, each in STAGE_TIMES.items()}
        yield self._histogram("stage_duration_seconds", "From a step being due to its last commit.", "stage", times)

    def _requests(self) -> Iterator[Metric]:
        counters = self._gauges
        opened, settled = _zeros(product(RequestKind)), _zeros(product(RequestKind, Settled))
        for name, count in counters.tallies.items():
            event, kind, last = name.split(" ")
            if event == "opened":
                opened[kind,] += count
            else:
                settled[kind, last] += count
        doubts = opened[RequestKind.IN_DOUBT,]
        open_doubts = doubts - sum(settled[RequestKind.IN_DOUBT, outcome] for outcome in Settled)
        yield _gauge("requests_pending", "Requests that wait for a person.", "", {(): counters.requests_pending})
        yield _gauge("oldest_request_age_seconds", "The longest open wait.", "", {(): counters.oldest_request_age})
        yield _counter("requests_opened", "Requests that were opened.", "kind", opened)
        yield _counter("requests_settled", "Requests that were closed.", "kind outcome", settled)
        yield _counter("in_doubt_calls", "Calls that were started and gave no result.", "", {(): doubts})
        yield _gauge("in_doubt_calls_pending", "In-doubt calls that wait for a person.", "", {(): open_doubts})
        yield self._histogram("time_to_decide_seconds", "From opening to a person's decision.", "", {(): WAIT_TIME})
        decisions = self._counted("decision", product((*CHANNELS, OTHER), _RECORDED_OUTCOMES))
        yield _counter(
            "decisions", "Decisions, by where they came from and their receipt.", "channel outcome", decisions
        )

    def _checks(self) -> Iterator[Metric]:
        known = [
            (stage, outcome, guardrail_label(str(guardrail.name)))
            for agent in self._agents
            for stage, guardrails, outcomes in (
                ("input", agent.input_guardrails, ()),
                ("output", agent.output_guardrails, ("retry", "dropped")),
                ("tool_result", agent.tool_result_guardrails, ("retry",)),
            )
            for guardrail in guardrails
            for outcome in ("blocked", "rewrote", *outcomes)
        ]
        trips = self._counted("trip", known, labels=3)
        yield _counter(
            "guardrail_trips", "Texts that a guardrail stopped or changed.", "stage outcome guardrail", trips
        )
        yield _counter("gate_denials", "Calls that a gate denied.", "gate code", self._counted("denial", _DENIALS))

    def _queues(self) -> Iterator[Metric]:
        # Until a worker has published its agents, a run may name any agent.
        named = {*self._gauges.agents, ANY_AGENT}
        lanes: dict[tuple[str, ...], list[LaneCounters]] = defaultdict(list)
        for lane in self._gauges.lanes:
            lanes[lane.stage, lane.agent if lane.agent in named else OTHER].append(lane)
        for name, text, field, combine in (
            ("queue_depth", "Steps that wait for a worker or at a limit.", "waiting", sum),
            ("queue_age_seconds", "The longest wait among the steps that are next in turn.", "age", max),
            ("steps_in_flight", "Steps that workers hold.", "in_flight", sum),
            ("dead_letters_stored", "Dead letters that are kept now.", "dead_letters", sum),
        ):
            series = {labels: combine([getattr(lane, field) for lane in each]) for labels, each in lanes.items()}
            yield _gauge(name, text, "stage agent", series)
        reclaims, dead = (self._counted(event, product(_LANE_STAGES)) for event in ("reclaim", "dead"))
        yield _counter("reclaims", "Steps taken over after their lease ran out.", "stage", reclaims)
        yield _counter("dead_letters", "Messages that were given up.", "stage", dead)

    def _fleet(self) -> Iterator[Metric]:
        serving = _zeros(product(Stage, self._gauges.agents))
        for worker in self._workers:
            for labels in product(worker.stages, worker.agents):
                serving[labels] += 1
        yield _gauge("workers", "Worker processes with a recent heartbeat.", "", {(): len(self._workers)})
        yield _gauge("workers_serving", "Workers that serve a stage of an agent.", "stage agent", serving)

    def _usage(self) -> Iterator[Metric]:
        tenants = {(each.tenant,): each for each in self._gauges.tenants}
        yield _gauge("runs_held", "Runs that wait for their tenant's quota.", "", {(): self._gauges.runs_held})
        for field, name, text in _USAGE:
            yield _counter(name, f"{text}, over all tenants.", "", {(): self._gauges.usage.get(field, 0)})
            series: Series = {labels: each.usage.get(field, 0) for labels, each in tenants.items()}
            yield _counter(f"tenant_{name}", f"{text}, for each configured tenant.", "tenant", series)
        for field, name, text in (
            ("active", "steps_active", "A configured tenant's steps that are with workers."),
            ("queued", "steps_queued", "A configured tenant's steps that wait."),
            ("pending", "requests_pending", "A configured tenant's open requests."),
            ("held", "runs_held", "A configured tenant's runs that wait for its quota."),
            ("paused", "paused", "1 while a configured tenant is paused."),
        ):
            series = {labels: float(getattr(each, field)) for labels, each in tenants.items()}
            yield _gauge(f"tenant_{name}", text, "tenant", series)

    def _cold(self) -> Iterator[Metric]:
        counts = self._counted("cold", [])
        moved: Series = {(kind,): counts[kind,] for kind in ("runs", "sessions")}
        yield _counter("cold_store_moves", "Runs and sessions that have left Redis.", "kind", moved)
        yield _counter("cold_store_writes", "Objects written to the cold store.", "", {(): counts["writes",]})
        failures: Series = {(): counts["failures",]}
        yield _counter("cold_store_failures", "Times that it was away, refused, or had a damaged object.", "", failures)

    def _counted(self, event: str, known: Iterable[tuple[str, ...]], *, labels: int = 2) -> Series:
        series = _zeros(known)
        for name, count in self._gauges.counts.items():
            found, *values = name.split(" ", labels)
            if found == event:
                series[tuple(values)] += count
        return series

    def _histogram(self, name: str, text: str, labels: str, of: Mapping[tuple[str, ...], Histogram]) -> Metric:
        family = HistogramMetricFamily(f"interlock_{name}", text, labels=labels.split())
        for values, histogram in of.items():
            stored = self._counted(histogram.name, [()])
            total = stored.pop(()) / 1000
            buckets = [
                (_le(bound), sum(count for (upto,), count in stored.items() if float(upto) <= bound))
                for bound in (*histogram.bounds, float("inf"))
            ]
            family.add_metric(values, buckets, total)
        return family


def _le(ms: float) -> str:
    return "+Inf" if ms == float("inf") else str(ms / 1000)


def _zeros(known: Iterable[tuple[str, ...]]) -> Series:
    return defaultdict(float, dict.fromkeys(known, 0.0))


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, text: str, labels: str, series: Series
) -> Metric:
    family = kind(f"interlock_{name}", text, labels=labels.split())
    for values, value in series.items():
        family.add_metric([str(each) for each in values], value)
    return family


_counter = partial(_family, CounterMetricFamily)
_gauge = partial(_family, GaugeMetricFamily)
