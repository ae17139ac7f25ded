"""Accounts: what an identity provider has said of the people who sign in through it."""

from msgspec import Struct, structs

from interlock.schemas.decisions import Voter
from interlock.schemas.errors import InterlockError
from interlock.schemas.tokens import Right

SLACK_PREFIX, TEAMS_PREFIX = "slack:", "teams:"

Rights = dict[str, tuple[Right, ...]]  # by tenant


class ProviderUnavailableError(InterlockError):
    """The identity provider could not be asked. That says nothing about the person."""


class Account(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """`id` stands for the issuer and the subject. `name` never changes. Times are Redis's, in Unix seconds."""

    id: str
    name: str
    email: str | None = None  # verified
    slack: str | None = None  # `slack:<id>`
    teams: str | None = None  # `teams:<id>`
    groups: tuple[str, ...] = ()
    rights: Rights = {}
    once_held: Rights = {}
    credentials: str | None = None  # the provider's tokens, sealed; None once it no longer vouches
    since: float = 0  # it has vouched without a break
    checked_at: float = 0
    asking_until: float = 0  # one process is asking it, since a refresh token may work only once
    failed_at: float = 0
    released: bool = False  # another subject may take its names
    version: int = 0
    stamp: str = ""  # tells a write that is sent twice from two writes that are alike

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.name, self.email, self.slack, self.teams))))

    def granted(self, rights: Rights, groups: tuple[str, ...]) -> "Account":
        return structs.replace(self, rights=rights, groups=groups, once_held=joined(self.once_held, rights))

    def lapsed(self) -> "Account":
        return structs.replace(self, rights={}, groups=(), credentials=None, asking_until=0)

    def applied_to(self, voter: Voter, tenant: str) -> Voter:
        """What the provider once gave and no longer gives is lost on every channel."""
        rights = self.rights.get(tenant, ())
        lost = set(self.once_held.get(tenant, ())).difference(rights)
        if Right.DECIDE in lost:
            return structs.replace(voter, standing="guest", groups=(), lapsed=True)
        standing = "member" if Right.OPERATOR in lost else voter.standing
        return structs.replace(voter, standing=standing, groups=voter.groups + (self.groups if rights else ()))


def joined(*several: Rights) -> Rights:
    return {
        tenant: tuple(right for right in Right if any(right in each.get(tenant, ()) for each in several))
        for tenant in sorted(set().union(*several))
    }
