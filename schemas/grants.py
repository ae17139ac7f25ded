"""Grants: approvals that are given ahead, bounded in time, uses and arguments."""

from collections.abc import Sequence

from interlock.schemas import ids
from interlock.schemas.decisions import Grant
from interlock.schemas.returnable import Returnable

_PREFIX = "grant_"


class ActiveGrant(Returnable, frozen=True, omit_defaults=True, kw_only=True):
    """A grant that has been given. Times are Unix seconds, and `left` counts down from `uses`.

    It covers calls that fit all `conditions`, and with `arguments`, which is abridged, only those of its request.
    """

    id: str
    request_id: str
    tenant: str
    agent: str
    tool: str
    requesters: tuple[str, ...]
    by: tuple[str, ...]
    given_at: float
    expires_at: float
    uses: int | None = None
    left: int | None = None
    conditions: tuple[str, ...] = ()
    arguments: str | None = None
    arguments_digest: str | None = None
    authority: str = ""

    @property
    def given(self) -> Grant:
        """What its givers agreed on."""
        whens = [*self.conditions, *([None] if self.arguments_digest else [])]
        least = narrowest(
            [Grant(max(round(self.expires_at - self.given_at, 3), 0.001), self.uses, when) for when in whens]
        )
        assert least is not None
        return least


def grant_id(request_id: str) -> str:
    return _PREFIX + request_id.partition("_")[2]


def run_of_grant(typed: str) -> tuple[str, str] | None:
    """The grant's id as it is stored, and the id of the run in which it was given."""
    request_id = ids.parse_request_id(typed.strip().lower().replace(_PREFIX, "req_", 1))
    return (grant_id(request_id), ids.locate_request(request_id)[0]) if request_id else None


def narrowest(grants: Sequence[Grant]) -> Grant | None:
    """The least that several people have given. If one names no condition, it has none: the same arguments only."""
    if not grants:
        return None
    conditions = list(dict.fromkeys(grant.when for grant in grants))
    when = conditions[0] if len(conditions) == 1 else " && ".join(f"({each})" for each in conditions)
    uses = min((grant.uses for grant in grants if grant.uses), default=None)
    return Grant(min(grant.seconds for grant in grants), uses, None if None in conditions else when)
