"""The counts behind `Client.stats()`. A name is an event, a kind of request, and a tool or an outcome."""

from collections import Counter
from collections.abc import Iterable, Mapping

from interlock.schemas.journal import Kind, Record
from interlock.schemas.requests import RequestState, Stats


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
