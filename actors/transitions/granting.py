"""Giving a grant, in the commit that approves the call which it comes with."""

from interlock.actors.transitions.change import Change
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.commit import NewGrant
from interlock.schemas.decisions import Ballot
from interlock.schemas.grants import ActiveGrant, grant_id, narrowest
from interlock.schemas.requests import Request, RequestKind
from interlock.schemas.run import Run
from interlock.schemas.text import person_key

_SHOWN = 300


def everyone_behind(run: Run) -> tuple[str, ...]:
    return tuple(sorted({person_key(name) for name in (run.scope.user, *run.requesters) if name}))


def subject_of(run: Run, tool: str, version: str) -> str:
    """Whose calls of what a grant is for. A tool whose schema or version changes is another tool."""
    return fingerprint(run.scope.tenant, run.speaking, tool, version, everyone_behind(run))


def problem(request: Request, ballot: Ballot) -> str | None:
    grant, longest = ballot.grant, request.terms.max_grant
    if grant is None:
        return None
    if request.kind is not RequestKind.APPROVAL or longest is None:
        return "this request's policy allows no grant"
    if grant.seconds > longest:
        return f"a grant may last {longest:g} seconds at most, not {grant.seconds:g}"
    if grant.when is None and request.masked:
        return "this tool's arguments may hold a secret, so a grant for it needs a condition"
    return None


def give(change: Change, request: Request) -> ActiveGrant | None:
    """Only if every approver gave one, and then what all of theirs cover."""
    run, wishes = change.run, [vote.grant for vote in request.votes if vote.grant]
    if len(wishes) < len(request.votes) or (least := narrowest(wishes)) is None:
        return None
    assert request.call is not None
    call, expires, shown = run.calls[request.call], change.now + round(least.seconds * 1000), dumps(request.arguments)
    same_only = least.when is None
    grant = ActiveGrant(
        id=grant_id(request.id),
        request_id=request.id,
        tenant=run.scope.tenant,
        agent=run.speaking,
        tool=call.tool,
        requesters=everyone_behind(run),
        by=tuple(vote.by for vote in request.votes),
        given_at=change.now / 1000,
        expires_at=expires / 1000,
        uses=least.uses,
        left=least.uses,
        conditions=tuple(dict.fromkeys(wish.when for wish in wishes if wish.when is not None)),
        arguments=shown[:_SHOWN] + "…" * (len(shown) > _SHOWN) if same_only else None,
        arguments_digest=fingerprint(request.arguments) if same_only else None,
        authority=request.terms.authority(),
    )
    change.effects.gives = NewGrant(
        grant.id, subject_of(run, call.tool, call.version), dumps(grant), expires, grant.uses
    )
    return grant
