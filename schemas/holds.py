"""Why a run waits for its tenant's quota."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

BUDGET = "cost_per_month"


class Hold(Struct, frozen=True):
    """The field of `Tenant` that is used up, and when its period ends, in Unix seconds."""

    quota: Literal["cost_per_month", "tokens_per_day"]
    until: int

    def __str__(self) -> str:
        what = "this month's budget" if self.quota == BUDGET else "today's tokens"
        when = datetime.fromtimestamp(self.until, UTC)
        return f"the tenant has used {what}; work goes on at {when:%Y-%m-%d %H:%M} UTC, or when {self.quota} is raised"
