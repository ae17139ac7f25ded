"""A request's present state, folded from the journal. A closed request is stored nowhere else."""

import msgspec

from interlock.schemas.grants import ActiveGrant
from interlock.schemas.journal import REMOVED, Kind, Record
from interlock.schemas.requests import Request, RequestKind, Settled, Settlement, Vote

REQUEST_FACTS = ("call", "tool", "digest", "terms", "breakpoint", "causes", "speaker", "attempt")


def opened_request(record: Record) -> Request:
    """The request that a `request_opened` record holds. Only its facts remain once payloads have been dropped."""
    facts = record.facts
    known = {"id": facts["request"], "kind": facts["request_kind"], "opened_at": record.at}
    kept = {name: facts[name] for name in REQUEST_FACTS if name in facts}
    if record.text_removed:  # an approval's prompt is made of its facts
        known |= {"text_removed": True, "prompt": "" if known["kind"] == RequestKind.APPROVAL else REMOVED}
    return msgspec.convert((record.payload or {}) | known | kept, Request)


class RequestHistory:
    def __init__(self, opening: Record) -> None:
        self.request = opened_request(opening)
        self.settlement: Settlement | None = None

    def add(self, record: Record) -> None:
        facts, request = record.facts, self.request
        if record.kind is Kind.DECISION and facts.get("vote") == request.id:
            result = (record.payload or {}).get("result", "") if facts.get("verdict") == "answer" else None
            fields = facts | {"at": record.at, "result": result, "grant": (record.payload or {}).get("grant")}
            vote = msgspec.convert(fields, Vote)
            request.votes = request.with_vote(vote)
        if facts.get("request") != request.id:
            return
        if lapsed := facts.get("lapsed"):
            request.votes = tuple(vote for vote in request.votes if vote.by not in lapsed)
        if record.kind is Kind.REQUEST_ESCALATED:
            request.escalated = True
        elif record.kind is Kind.REQUEST_SETTLED:
            payload = record.payload or {}
            self.settlement = Settlement(
                outcome=Settled(facts["outcome"]),
                at=record.at / 1000,
                by=tuple(facts.get("by", ())),
                channel=facts.get("channel"),
                note=payload.get("note", ""),
                arguments=payload.get("arguments"),
                successor=facts.get("successor"),
                value=payload.get("value"),
                always=facts.get("always", False),
                override=facts.get("override", False),
                grant=msgspec.convert(payload.get("given"), ActiveGrant | None),
            )
