"""Bearer tokens: whose they are and what they allow."""

from enum import StrEnum

from msgspec import Struct

from interlock.schemas.decisions import Voter


class Right(StrEnum):
    READ = "read"
    SUBMIT = "submit"
    CALL = "call"  # a gateway, or ask under a policy
    CHAT = "chat"  # an end user's: their own runs, without the insides
    DECIDE = "decide"
    CANCEL = "cancel"
    AUDIT = "audit"
    METRICS = "metrics"
    OPERATOR = "operator"  # with `decide`: also the requests whose policy lists no approvers


class Token(Struct, frozen=True, kw_only=True):
    """What is known of a token. Its secret is not stored. Times are Unix seconds."""

    id: str
    person: str
    tenant: str
    rights: tuple[Right, ...]
    only: tuple[str, ...] | None = None  # the gateways, agents and policies that it reaches
    label: str = ""
    created_at: float
    expires_at: float | None = None

    @property
    def is_chat(self) -> bool:
        return Right.CHAT in self.rights

    def voter(self, channel: str) -> Voter:
        return Voter(self.person, channel, "operator" if Right.OPERATOR in self.rights else "member")


class IssuedToken(Struct, frozen=True):
    """A new token, with the only copy of its secret."""

    secret: str
    token: Token

    def __repr__(self) -> str:
        return f"IssuedToken(token={self.token!r})"
