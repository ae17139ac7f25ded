"""Which failed HTTP calls to a model are worth another try, and when."""

import math
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz


def is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait, given as milliseconds, seconds or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date and date[0] <= 9999 else None
