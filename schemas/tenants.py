"""A tenant's share and limits, and what it has used."""

import math
from decimal import Decimal

from msgspec import Struct, structs

from interlock.schemas.holds import BUDGET, Hold
from interlock.schemas.returnable import Returnable

EVERY_TENANT = "*"
MAX_WEIGHT = 1_000_000
MAX_SHARDS = 64
_MAX_BUDGET = 10**12


class Tenant(Struct, frozen=True):
    """Under contention tenants are served in proportion to `weight`. A limit of None is no limit.

    Over `max_active` (runs being worked on), `runs_per_minute`, `tokens_per_day` or `cost_per_month`, work waits.
    Days and months are UTC. With `max_queued` runs waiting for a worker, `submit` refuses.
    Its runs spread over `shards` partitions of a cluster. That number can be raised, and never falls.
    """

    weight: float = 1
    max_active: int | None = None
    max_queued: int | None = 100_000
    runs_per_minute: int | None = None
    tokens_per_day: int | None = None
    cost_per_month: float | None = None
    shards: int = 1

    def __post_init__(self) -> None:
        if type(self.weight) not in (int, float) or not 1 / MAX_WEIGHT <= self.weight <= MAX_WEIGHT:
            raise ValueError(f"Tenant.weight must be a number above 0, up to {MAX_WEIGHT:,}, not {self.weight!r}")
        if (budget := self.cost_per_month) is not None and not (_is_amount(budget) and 0 <= budget <= _MAX_BUDGET):
            raise ValueError(f"Tenant.{BUDGET} must be an amount from 0 to {_MAX_BUDGET:,}, or None, not {budget!r}")
        if type(self.shards) is not int or not 1 <= self.shards <= MAX_SHARDS:
            raise ValueError(f"Tenant.shards must be a whole number from 1 to {MAX_SHARDS}, not {self.shards!r}")
        for field in Tenant.__struct_fields__[1:-2]:
            value = getattr(self, field)
            if value is not None and (type(value) is not int or not 0 < value < math.pow(10, 14)):
                raise ValueError(f"Tenant.{field} must be a whole number above 0, or None, not {value!r}")

    def check_shards(self, name: str) -> None:
        if self.shards > 1 and name == EVERY_TENANT:
            raise ValueError('shards are given to one tenant at a time, not to "*"')
        for limit in ("max_active", "max_queued", "runs_per_minute"):
            if (getattr(self, limit) or math.inf) < self.shards:
                raise ValueError(f"Tenant.{limit} is shared out among its shards, so it must be at least {self.shards}")

    def stored(self) -> dict[str, float]:
        """For Lua, which would read a null as true."""
        fields = structs.asdict(self) | ({} if self.cost_per_month is None else {BUDGET: float(self.cost_per_month)})
        return {name: False if value is None else value for name, value in fields.items() if name != "shards"}


def _is_amount(value: object) -> bool:
    return type(value) in (int, float) or (isinstance(value, Decimal) and value.is_finite())


class TenantUsage(Returnable, frozen=True, kw_only=True):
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
    cost_this_month: float = 0.0
    held: int = 0  # runs, which `queued` counts too
    hold: Hold | None = None  # while a quota is used up


class Erased(Struct, frozen=True):
    runs: int
    sessions: int
    tokens: int
