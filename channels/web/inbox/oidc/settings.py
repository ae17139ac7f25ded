"""What an app says of its identity provider, and who gets which rights."""

import os
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from interlock.agents.checks import check_flag, check_wait, names
from interlock.schemas.scope import DEFAULT_TENANT, check_name
from interlock.schemas.text import person_key, unquoted
from interlock.schemas.tokens import Right

Who = Collection[str] | Mapping[str, Collection[str]]

MEMBER = (Right.READ, Right.DECIDE)
_ROLES = {"members": MEMBER, "operators": (*MEMBER, Right.OPERATOR), "auditors": (Right.READ, Right.AUDIT)}
_CHOSEN_BY_USERS = {"name", "nickname", "given_name", "middle_name", "family_name", "preferred_username"}
_OWN_PARAMETERS = {"client_id", "redirect_uri", "response_type", "response_mode", "scope", "state", "nonce", "max_age"}


@dataclass(frozen=True)
class OIDC:
    """Sign-in to the inbox through an OpenID provider, which is asked about each person again after `recheck` seconds.

    `members`, `operators` and `auditors` list names and `"group:..."` for the default tenant, or map tenants to such
    lists. Those in `App(people=)` are members too. `client_secret` defaults to `INTERLOCK_OIDC_CLIENT_SECRET`.
    """

    issuer: str
    client_id: str
    client_secret: str | None = field(default=None, repr=False)
    _: KW_ONLY
    members: Who = ()
    operators: Who = ()
    auditors: Who = ()
    name_claim: str | None = None
    groups_claim: str | None = "groups"
    group_names: Mapping[str, str] = field(default_factory=dict)
    tenants_claim: str | None = None
    slack_claim: str | None = None
    recheck: float = 300
    allow_tokens: bool = False
    scopes: Collection[str] | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("issuer", "client_id"):
            object.__setattr__(self, name, names(f"OIDC.{name}", [getattr(self, name)])[0])
        object.__setattr__(self, "issuer", self.issuer.removesuffix(DISCOVERY))
        if not is_private(self.issuer):
            raise ValueError(f"OIDC.issuer must be an https:// address, not {self.issuer!r:.80}")
        if self.scopes is not None:
            object.__setattr__(self, "scopes", names("OIDC.scopes", self.scopes))
        check_wait("OIDC.recheck", self.recheck or 0)
        check_flag("OIDC.allow_tokens", self.allow_tokens)
        for name in ("name_claim", "groups_claim", "tenants_claim", "slack_claim"):
            if (claim := getattr(self, name)) in _CHOSEN_BY_USERS:
                raise ValueError(f"OIDC.{name} cannot be {claim!r}, which users may choose for themselves")
        if taken := [name for name in self.parameters if name in _OWN_PARAMETERS or name.startswith("code_")]:
            raise ValueError(f"OIDC.parameters cannot set {taken[0]}")
        if any("*" in who and Right.OPERATOR in rights for _, who, rights in self.roles):
            raise ValueError('OIDC.operators cannot be "*"; name people or groups')

    @cached_property
    def roles(self) -> list[tuple[str, tuple[str, ...], tuple[Right, ...]]]:
        """In this tenant, these people have these rights."""
        roles = []
        for role, rights in _ROLES.items():
            given = getattr(self, role)
            for tenant, who in given.items() if isinstance(given, Mapping) else [(DEFAULT_TENANT, given)]:
                check_name(f"a tenant of OIDC.{role}", tenant)
                roles.append((tenant, tuple(map(person_key, names(f"OIDC.{role}", who))), rights))
        return roles

    @property
    def secret(self) -> str | None:
        return unquoted(self.client_secret or os.environ.get("INTERLOCK_OIDC_CLIENT_SECRET", "")) or None


DISCOVERY = "/.well-known/openid-configuration"


def is_private(url: str) -> bool:
    """Whether what is sent there is hidden from the network."""
    parts = urlsplit(url)
    on_loopback = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    return on_loopback or (parts.scheme == "https" and bool(parts.hostname))
