"""Whose run it is, and the checks on names that come from outside."""

import re

from msgspec import Struct

from interlock.schemas.codec import fingerprint
from interlock.schemas.limits import MAX_NAME_LENGTH
from interlock.schemas.text import person_key, storable

DEFAULT_TENANT = "default"
# The strictest rule among the providers.
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_OUTSIDE_TOOL_NAME = re.compile(r"[a-zA-Z0-9_.:-]{1,200}")
_AGENT_NAME = re.compile(r"\w(?:[\w .-]{0,62}[\w.-])?")


class Scope(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """Tenant, user and session of a run. Runs share history only when they name a session and all fields match.

    In a `shared` session, their users may differ.
    """

    tenant: str = DEFAULT_TENANT
    user: str | None = None
    session: str | None = None
    agent: str | None = None
    app: str | None = None
    shared: bool = False

    def __post_init__(self) -> None:
        check_name("Scope.tenant", self.tenant)
        for field in ("user", "session", "agent", "app"):
            if (value := getattr(self, field)) is not None:
                check_name(f"Scope.{field}", value)
        if type(self.shared) is not bool:
            raise ValueError(f"Scope.shared must be True or False, not {self.shared!r:.80}")
        if self.tenant == "*":
            raise ValueError("Scope.tenant cannot be '*', which stands for every tenant")

    def key(self) -> str:
        if self.shared and self.session is not None:
            return fingerprint(self.tenant, None, self.session, self.agent, self.app, "shared")
        return fingerprint(self.tenant, self.user, self.session, self.agent, self.app)


class InterruptScope(Scope, frozen=True):
    """A scope that also names one pause, so that an old one never decides a newer request."""

    run_id: str = ""
    requests: tuple[str, ...] = ()


def check_name(field: str, value: object) -> None:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME_LENGTH or storable(value) != value:
        raise ValueError(f"{field} must be text of 1 to {MAX_NAME_LENGTH} characters, not {value!r:.80}")


def check_agent_name(name: object) -> None:
    """The name is part of Redis keys and of metric labels."""
    if not isinstance(name, str) or not _AGENT_NAME.fullmatch(name):
        raise ValueError(f"an agent's name is 1 to 64 letters, digits, spaces, '_', '.' or '-', not {name!r:.80}")


def check_tool_name(name: object) -> None:
    if not isinstance(name, str) or not _TOOL_NAME.fullmatch(name):
        raise ValueError(f"tool name {name!r:.80} must be 1 to 64 ASCII letters, digits, '_' or '-'")


def check_outside_tool_name(name: object) -> None:
    """Other programs name their tools more freely than a provider lets an agent."""
    if not isinstance(name, str) or not _OUTSIDE_TOOL_NAME.fullmatch(name):
        raise ValueError(f"tool name {name!r:.80} must be 1 to 200 ASCII letters, digits or any of _ . : -")


def checked_person(field: str, name: str) -> str:
    """The name's one spelling. Raises `ValueError` for one that shows nothing, which could pass for anyone."""
    check_name(field, name.strip() if isinstance(name, str) else name)
    if not (key := person_key(name)):
        raise ValueError(f"{field} must be a name, not only invisible characters")
    return key
