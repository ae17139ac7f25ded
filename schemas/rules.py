"""Rules as they are stored, and as the journal names them."""

from typing import Any

from msgspec import Struct

from interlock.schemas.tenants import EVERY_TENANT

# Each change of the rules is journaled as a run of this name, which no agent serves.
RULES_AGENT = "interlock.rules"

# The gates that ask about whole kinds of calls, and so are all that an `allow` lifts.
BLANKET_DEFAULTS = ("effect", "server", "gateway")

_GATES = {
    "effect": "the policy's approval_effects",
    "server": "the default for the MCP server's tools",
    "gateway": "the gateway's default",
    "repeat": "an earlier start of this call",
}


class Cause(Struct, frozen=True, omit_defaults=True):
    """Why a call waits, is denied or passes. For a `rule`, `gate` is what it does: deny, approval or allow."""

    gate: str
    rule: str | None = None
    version: int | None = None
    tenant: str | None = None  # if the rule is a tenant's

    def __str__(self) -> str:
        if self.rule is None:
            return _GATES.get(self.gate, f"the tool's {self.gate}")
        whose = "the tenant's" if self.tenant else "the"
        return f"{whose} rule {self.rule} (version {self.version})"


class RulesVersion(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One version of the namespace's rules, or of a tenant's. `at` is in Unix seconds.

    `restores` is the version that a rollback went back to, and `asks` the runs in which the change was approved.
    """

    tenant: str = EVERY_TENANT
    version: int
    text: str
    count: int  # of its rules
    digest: str
    by: str
    channel: str
    at: float
    added: tuple[str, ...] = ()  # the names of rules, against the version before
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    protected_by: str | None = None
    restores: int | None = None
    approved_by: tuple[str, ...] = ()
    asks: tuple[str, ...] = ()


class Difference(Struct, frozen=True, kw_only=True):
    """A past call that a draft decides otherwise. `was` and `would` are deny, approval, allow or none.

    `would` may also be `approval by others`. `rules` are the draft's that match it, with their reasons.
    """

    run_id: str
    at: float
    tenant: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    was: str
    would: str
    rules: dict[str, str]


class Replay(Struct, kw_only=True):
    """`unreadable` counts the calls whose arguments retention has dropped."""

    runs: int = 0
    calls: int = 0
    unreadable: int = 0
    differences: list[Difference] = []
