"""What tenants spend: each charge as Redis adds it up, and the report that is read from those sums.

Costs are added as whole billionths, since a sum of floats drifts.
"""

import csv
import io
from collections.abc import Iterable
from datetime import date
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec import Struct, structs

from interlock.schemas.limits import MAX_NAME_LENGTH
from interlock.schemas.messages import Usage
from interlock.schemas.returnable import Returnable
from interlock.schemas.text import storable

BILLIONTHS = 10**9
_LARGEST_AMOUNT = 10**12
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class Counts(Struct, frozen=True, array_like=True):
    """In the order in which spending.lua stores them."""

    billionths: int = 0
    total_tokens: int = 0
    llm_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    estimated_calls: int = 0
    unpriced_calls: int = 0


class Charge(Struct, frozen=True):
    """One call. A tool's has no `model`."""

    model: str
    counts: Counts

    @classmethod
    def of_tool(cls, cost: float) -> "Charge":
        return cls("", Counts(round(cost * BILLIONTHS)))

    @classmethod
    def of_model(cls, model: str, usage: Usage | None, *, estimated: bool = False) -> "Charge":
        """An adapter may report anything. What is no amount counts as not known."""
        usage = usage if isinstance(usage, Usage) else Usage(cost=None)
        cost = _amount(usage.cost)
        read, written = int(_amount(usage.input_tokens) or 0), int(_amount(usage.output_tokens) or 0)
        counts = Counts(
            billionths=round((cost or 0) * BILLIONTHS),
            total_tokens=int(_amount(usage.total_tokens) or read + written),
            llm_calls=1,
            input_tokens=read,
            output_tokens=written,
            cached_tokens=int(_amount(usage.cached_tokens) or 0),
            estimated_calls=int(estimated),
            unpriced_calls=int(cost is None),
        )
        return cls(storable(model)[:MAX_NAME_LENGTH], counts)


def _amount(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < _LARGEST_AMOUNT else None


class Bill(Struct, frozen=True):
    agent: str
    charges: list[Charge]


_NAME = attrgetter("day", "tenant", "agent", "model")


class UsageRow(Returnable, frozen=True, kw_only=True):
    """One UTC day of one agent with one model. With no `model`, it is the cost of the agent's tools.

    `input_tokens` includes `cached_tokens`. Of the `llm_calls`, `estimated_calls` were cut short before the provider's
    final count, and `unpriced_calls` have no known price, so they are missing from `cost`.
    """

    day: date
    tenant: str
    agent: str
    model: str | None
    llm_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    total_tokens: int
    cost: float
    estimated_calls: int
    unpriced_calls: int


class StoredRow(Struct, frozen=True, order=True):
    """A row as it is stored."""

    day: date
    tenant: str
    agent: str
    model: str
    counts: Counts


class UsageReport(Returnable, frozen=True, kw_only=True):
    """Usage from the UTC day `since` through the day `until`: its rows, oldest first, and their sums."""

    since: date
    until: date
    llm_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    total_tokens: int
    cost: float
    estimated_calls: int
    unpriced_calls: int
    rows: list[UsageRow]

    @classmethod
    def of(cls, since: date, until: date, entries: Iterable[StoredRow]) -> "UsageReport":
        """Sums them exactly."""
        alike = (list(same) for _, same in groupby(sorted(entries, key=_NAME), key=_NAME))  # one a shard
        ordered = [structs.replace(same[0], counts=_sum_of(same)) for same in alike]
        rows = [
            UsageRow(
                day=each.day, tenant=each.tenant, agent=each.agent, model=each.model or None, **_shown(each.counts)
            )
            for each in ordered
        ]
        return cls(since=since, until=until, rows=rows, **_shown(_sum_of(ordered)))

    def to_csv(self) -> str:
        """The rows under a line of headings. A name that a spreadsheet would not take as text gets a `'` before it."""
        lines = io.StringIO()
        writer = csv.writer(lines, quoting=csv.QUOTE_ALL)  # or a name could be split where `;` is the separator
        writer.writerow(UsageRow.__struct_fields__)
        writer.writerows(map(_cell, structs.astuple(row)) for row in self.rows)
        return lines.getvalue()


def _sum_of(rows: Iterable[StoredRow]) -> Counts:
    return Counts(*map(sum, zip(*(structs.astuple(each.counts) for each in rows), strict=True)))


def _shown(counts: Counts) -> dict[str, Any]:
    fields = structs.asdict(counts)
    cost = fields.pop("billionths") / BILLIONTHS
    return fields | {"cost": cost}


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9f}"
    # One that has the mark gets another, or two names would become one.
    if isinstance(value, str) and (value[:1].isspace() or value.startswith((*_FORMULA_STARTS, "'"))):
        return f"'{value}"
    return value
