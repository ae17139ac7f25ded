"""Where people reach the inbox."""

import os

from interlock.schemas.durations import written_duration
from interlock.schemas.text import unquoted


def public_url() -> str:
    """Without a slash at its end, and empty if it is not set."""
    return unquoted(os.environ.get("INTERLOCK_PUBLIC_URL", "")).rstrip("/")


def where_to_decide(request_id: str, within: float) -> str:
    place = f"the inbox, at {public_url()}/requests/{request_id}"
    return f"this request needs a sign-in within the last {written_duration(within)}; decide it in {place}"
