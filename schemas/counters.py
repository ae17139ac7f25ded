"""All that commits count. Each field is an event and its label values, with spaces between.

Spending, for each tenant: runs, llm_calls, tool_calls, total_tokens and cost.
Tallies, for each tenant's `stats()`: `opened <kind> <tool>` and `settled <kind> <outcome>`.
Metrics, for a partition:

    run <status>, error <code>, denial <gate> <code>, decision <channel> <outcome>, retry, retried, override,
    trip <stage> <outcome> <name>, reclaim <stage>, dead <stage>

Each stage is a histogram, and so is `wait`: `<histogram>` sums ms, and `<histogram> <bound>` counts one bucket.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from interlock.schemas.commit import Entry
from interlock.schemas.journal import Kind, Record
from interlock.schemas.requests import RequestState, Settled, Stats
from interlock.schemas.run import Op, Run
from interlock.schemas.steps import Stage, Step, stage_of

OTHER = "(other)"
# A client may give its channel any name.
CHANNELS = ("cli", "client", "code", "http", "inbox", "redis", "slack", "teams")
_MAX_GUARDRAIL_NAME = 64
_DECIDED = (Settled.APPROVED, Settled.REJECTED, Settled.ANSWERED)


class Histogram:
    """`bounds` are in ms. A field names its own bound, so stored counts stay true if the bounds change."""

    def __init__(self, name: str, bounds: tuple[int, ...]) -> None:
        self.name = name
        self.bounds = bounds
        self._buckets = [f"{name} {bound}" for bound in (*bounds, "inf")]

    def observe(self, counts: dict[str, int], ms: int) -> None:
        bucket = self._buckets[bisect_left(self.bounds, ms)]
        counts[bucket] = counts.get(bucket, 0) + 1
        if ms > 0:
            counts[self.name] = counts.get(self.name, 0) + ms


_STEP_BOUNDS = (10, 50, 250, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000)
STAGE_TIMES = {stage: Histogram(stage.value, _STEP_BOUNDS) for stage in Stage}
WAIT_TIME = Histogram("wait", tuple(1000 * seconds for seconds in (5, 30, 60, 300, 900, 3600, 14_400, 86_400, 604_800)))
_TIME_OF = {op: STAGE_TIMES[stage_of(op)] for op in Op if op is Op.DECIDE or stage_of(op) is not Stage.APPROVAL}


def metrics_of(
    records: Iterable[Record], closed: Iterable[str], step: Step, run: Run, entry: Entry, acknowledged: bool
) -> dict[str, int]:
    """What one commit adds. `closed` lists its settled requests in order, and `run` is the head that it stores."""
    counts: dict[str, int] = {}
    listings = iter(closed)
    for record in records:
        if name_of := _FIELD_OF.get(record.kind):
            for name in name_of(record.facts):
                counts[name] = counts.get(name, 0) + 1
        elif record.kind is Kind.REQUEST_SETTLED:
            opened_at = int(next(listings).partition(" ")[0])
            if record.facts["outcome"] in _DECIDED and record.facts.get("channel") != "code":
                WAIT_TIME.observe(counts, record.at - opened_at)
    over = not acknowledged and not step.awaited_by(run)
    if over and (histogram := _TIME_OF.get(step.op)):
        due = step.at or int(entry.id.partition("-")[0])  # a decision is due when Redis stores it
        histogram.observe(counts, run.updated_at - due)
    return counts


def guardrail_label(name: str) -> str:
    return name[:_MAX_GUARDRAIL_NAME]


def _ending(facts: dict[str, str]) -> list[str]:
    return [f"run {facts['status']}", *([f"error {facts['code']}"] if "code" in facts else [])]


def _decision(facts: dict[str, str]) -> list[str]:
    channel = facts["channel"] if facts["channel"] in CHANNELS else OTHER
    return [f"decision {channel} {facts['outcome']}"]


def _denial(facts: dict[str, str]) -> list[str]:
    return [f"denial {facts['gate']} {facts['code']}"]


def _trip(facts: dict[str, str]) -> list[str]:
    return [f"trip {facts['stage']} {facts['outcome']} {guardrail_label(str(facts['guardrail']))}"]


def _retry(_: dict[str, str]) -> list[str]:
    return ["retry"]


_FIELD_OF: dict[Kind, Callable[[dict[str, str]], list[str]]] = {
    Kind.RUN_ENDED: _ending,
    Kind.DECISION: _decision,
    Kind.CALL_DENIED: _denial,
    Kind.GUARDRAIL: _trip,
    Kind.MODEL_RETRY: _retry,
    Kind.BREAK_GLASS: lambda _: ["override"],
    Kind.RUN_RETRIED: lambda _: ["retried"],
}


def tallies_of(records: Iterable[Record]) -> list[str]:
    names = []
    for record in records:
        if record.kind is Kind.REQUEST_OPENED:
            names.append(f"opened {record.facts['request_kind']} {record.facts.get('tool', '')}")
        elif record.kind is Kind.REQUEST_SETTLED:
            names.append(f"settled {record.facts['request_kind']} {record.facts['outcome']}")
    return names


def stats_from(tallies: Mapping[str, int], latest: RequestState | None) -> Stats:
    kinds: Counter[str] = Counter()
    tools: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    for name, count in tallies.items():
        event, kind, last = name.split(" ")
        if event == "opened":
            kinds[kind] += count
            tools[last] += count
        else:
            outcomes[last] += count
    del tools[""]
    outcomes["pending"] = kinds.total() - outcomes.total()
    return Stats(
        total=kinds.total(),
        pending=outcomes["pending"],
        by_kind=dict(kinds),
        by_tool=dict(tools),
        by_outcome=dict(+outcomes),
        latest=latest,
    )
