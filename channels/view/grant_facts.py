"""What there is to read about a grant that is in force."""

from interlock.channels.view.text import one_line
from interlock.schemas.grants import ActiveGrant


def grant_facts(grant: ActiveGrant) -> dict[str, str]:
    """One line each. Its expiry is left to the channel, which knows the reader's zone."""
    found = {
        "Only with": grant.arguments,
        "Only where": " && ".join(f"({each})" if len(grant.conditions) > 1 else each for each in grant.conditions),
        "Calls left": "no limit" if grant.uses is None else f"{grant.left or 0:,} of {grant.uses:,}",
        "Agent": grant.agent,
        "For": ", ".join(grant.requesters) or "a program",
        "Given by": ", ".join(grant.by),
    }
    return {label: one_line(fact) for label, fact in found.items() if fact}
