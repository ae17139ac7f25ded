"""Where a step's model calls are noted until Redis has counted them."""

from contextvars import ContextVar

from interlock.schemas.spending import Charge


class Tab:
    """With `budgeted`, the tenant has a `cost_per_month`, so a call must have a price."""

    def __init__(self, *, budgeted: bool) -> None:
        self.budgeted = budgeted
        self.charges: list[Charge] = []

    def take(self) -> list[Charge]:
        """A tool's thread may add one meanwhile."""
        return [self.charges.pop() for _ in range(len(self.charges))]


running_tab: ContextVar[Tab | None] = ContextVar("interlock_tab", default=None)
