"""A tenant's share and limits, and what it has used."""

import math

from msgspec import Struct, structs

EVERY_TENANT = "*"
MAX_WEIGHT = 1_000_000


class Tenant(Struct, frozen=True):
    """Under contention tenants are served in proportion to `weight`. A limit of None is no limit.

    Over `max_active` (runs being worked on), `runs_per_minute` or `tokens_per_day` (UTC), work waits.
    With `max_queued` runs waiting for a worker, `submit` refuses.
    """

    weight: float = 1
    max_active: int | None = None
    max_queued: int | None = 100_000
    runs_per_minute: int | None = None
    tokens_per_day: int | None = None

    def __post_init__(self) -> None:
        if type(self.weight) not in (int, float) or not 1 / MAX_WEIGHT <= self.weight <= MAX_WEIGHT:
            raise ValueError(f"Tenant.weight must be a number above 0, up to {MAX_WEIGHT:,}, not {self.weight!r}")
        for field in Tenant.__struct_fields__[1:]:
            value = getattr(self, field)
            if value is not None and (type(value) is not int or not 0 < value < math.pow(10, 14)):
                raise ValueError(f"Tenant.{field} must be a whole number above 0, or None, not {value!r}")

    def stored(self) -> dict[str, float]:
        """For Lua, which would read a null as true."""
        return {name: False if value is None else value for name, value in structs.asdict(self).items()}


class TenantUsage(Struct, frozen=True, kw_only=True):
    """Totals since the tenant's first run, where it stands now, and the settings in force."""

    tenant: str
    settings: Tenant
    paused: bool = False
    paused_tools: tuple[str, ...] = ()
    runs: int = 0
    llm_calls: int = 0
    tool_calls: int = 0
    total_tokens: int = 0
    cost: float = 0.0
    tokens_today: int = 0
    active: int = 0
    queued: int = 0
    pending: int = 0


class Erased(Struct, frozen=True):
    runs: int
    sessions: int
    tokens: int
