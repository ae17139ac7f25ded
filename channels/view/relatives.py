"""The requests and the child runs that a run's journal names."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from interlock.schemas.damage import MISSHAPEN
from interlock.schemas.journal import Kind, Record


class Asked(NamedTuple):
    """`outcome` is empty while the request is open."""

    id: str
    subject: str
    outcome: str = ""
    by: tuple[str, ...] = ()


class Relatives(NamedTuple):
    """`children` has the name of the call that started each run, by the run's id."""

    requests: list[Asked]
    children: dict[str, str]


def relatives_in(records: Iterable[Record]) -> Relatives:
    requests: dict[str, Asked] = {}
    children = {}
    for record in records:
        with suppress(*MISSHAPEN):  # the timeline names such a record
            facts = record.facts
            if record.kind in (Kind.REQUEST_OPENED, Kind.REQUEST_SETTLED):
                subject, by = facts.get("tool") or facts["request_kind"], tuple(facts.get("by", ()))
                requests[facts["request"]] = Asked(facts["request"], subject, facts.get("outcome", ""), by)
            elif record.kind is Kind.CALL_STARTED and "child" in facts:
                children[facts["child"]] = facts["tool"]
    return Relatives(list(requests.values()), children)
