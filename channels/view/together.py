"""Which requests one yes or no may cover."""

from interlock.channels.view.offers import suggested
from interlock.schemas.requests import PendingAction


def goes_with_others(action: PendingAction) -> bool:
    """A question needs its own answer, and a yes to a call in doubt may do it twice."""
    return suggested(action) == "approve"
