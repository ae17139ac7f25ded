"""The bot's registration, and Microsoft's addresses."""

import os
from dataclasses import dataclass, field
from typing import Self
from uuid import UUID

from interlock.schemas.errors import ConfigurationError
from interlock.schemas.text import unquoted

_WHERE = {
    "CLIENT_ID": "the Application (client) ID on the Overview page",
    "TENANT_ID": "the Directory (tenant) ID on the Overview page",
    "CLIENT_SECRET": "a secret's Value under Certificates & secrets",
}


@dataclass(frozen=True)
class Settings:
    client_id: str
    tenant_id: str
    client_secret: str = field(repr=False)
    service_url: str
    login_url: str
    openid_url: str

    @classmethod
    def read(cls, client_id: str | None, tenant_id: str | None, client_secret: str | None) -> Self:
        """What is not given comes from the environment."""
        return cls(
            _guid("CLIENT_ID", client_id),
            _guid("TENANT_ID", tenant_id),
            _required("CLIENT_SECRET", client_secret),
            _address("SERVICE_URL", "https://smba.trafficmanager.net/teams"),
            _address("LOGIN_URL", "https://login.microsoftonline.com"),
            _address("OPENID_URL", "https://login.botframework.com/v1/.well-known/openidconfiguration"),
        )


def _required(name: str, given: str | None) -> str:
    if value := unquoted(os.environ.get(f"TEAMS_{name}", "") if given is None else given):
        return value
    raise _wrong(name, "is not set")


def _guid(name: str, given: str | None) -> str:
    value = _required(name, given)
    try:
        return str(UUID(value))
    except ValueError:
        raise _wrong(name, "is not a GUID") from None


def _wrong(name: str, problem: str) -> ConfigurationError:
    return ConfigurationError(
        f"TEAMS_{name} (or {name.lower()}= of Teams) {problem}; it is {_WHERE[name]} of the bot's app registration"
    )


def _address(name: str, default: str) -> str:
    address = unquoted(os.environ.get(f"TEAMS_{name}", "")).rstrip("/") or default
    if not address.startswith("https://"):
        raise ConfigurationError(f"TEAMS_{name} must start with https://, since the bot's credentials depend on it")
    return address
