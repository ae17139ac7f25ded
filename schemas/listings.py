"""How a run and its requests enter the indexes that lists read; see listings.lua."""

from functools import lru_cache

from msgspec import Struct

from interlock.schemas.codec import fingerprint
from interlock.schemas.run import Run
from interlock.schemas.scope import Scope
from interlock.schemas.text import person_key


class Listing(Struct, omit_defaults=True):
    """`scopes` and `requests`, their listings, are given for a run that may be in no index yet."""

    status: str
    ancestors: list[str] = []
    scopes: str | None = None
    requests: list[str] = []

    @classmethod
    def of(cls, run: Run, *, whole: bool) -> "Listing":
        listing = cls(run.status, [each.id for each in run.ancestors])
        if whole:
            tenant, user = run.scope.tenant, run.scope.user
            owners = [owned_by(), owned_by(tenant), *([owned_by(tenant, user), owned_by(None, user)] if user else [])]
            listing.scopes = " ".join(owners) + ("" if run.ancestors else f"!{waiting_in(run.scope)}")
            listing.requests = [request.listing for request in run.requests]
        return listing


@lru_cache(4096)
def owned_by(tenant: str | None = None, user: str | None = None) -> str:
    """Names the part of an index that holds a tenant's runs, a user's, or all."""
    return "*" if tenant is None and user is None else fingerprint(tenant, user and person_key(user))[:20]


@lru_cache(4096)
def waiting_in(scope: Scope) -> str:
    """Names the part that holds the interrupted runs of exactly this scope, sub-agents' aside."""
    return scope.key()[:20]
