"""Bearer tokens: whose they are and what they allow."""

from enum import StrEnum

from msgspec import Struct

from interlock.schemas.decisions import Voter

LINK_LABEL, SESSION_LABEL = "inbox sign-in link", "inbox session"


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
    # Of an inbox session only:
    signed_in_at: float | None = None  # when its person last proved who they are, if that is known
    made_from: str | None = None  # the id of the pasted token, with which it ends
    account: str | None = None  # the id of its person's account

    @property
    def is_chat(self) -> bool:
        return Right.CHAT in self.rights

    def voter(self, channel: str) -> Voter:
        operator = Right.OPERATOR in self.rights
        return Voter(self.person, channel, "operator" if operator else "member", signed_in_at=self.signed_in_at)


class IssuedToken(Struct, frozen=True):
    """A new token, with the only copy of its secret."""

    secret: str
    token: Token

    def __repr__(self) -> str:
        return f"IssuedToken(token={self.token!r})"
