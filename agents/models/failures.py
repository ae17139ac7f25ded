"""Which failed HTTP calls to a model are worth another try, and when."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

_TRANSIENT_TYPES = ("api_error", "overloaded_error", "rate_limit_error", "server_error", "timeout_error")
_ABOUT_STREAMING = re.compile(r"\b(stream(ing|_options)?|include_usage)\b", re.IGNORECASE)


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


def reason_of(error: object) -> str:
    """The words in an error body, which servers nest in several ways."""
    while isinstance(error, dict) and (inner := error.get("message") or error.get("error")):
        error = inner
    return str(error or "")


def may_pass(error: object) -> bool:
    """For an error that came with status 200, as in the middle of a stream."""
    if not isinstance(error, dict):
        return False
    code = error.get("code")
    return is_transient(code) if isinstance(code, int) else error.get("type") in _TRANSIENT_TYPES


def is_out_of_credit(error: object) -> bool:
    return isinstance(error, dict) and "insufficient_quota" in (error.get("code"), error.get("type"))


def refuses_streaming(status: int, error: object) -> bool:
    return status in (400, 422, 500, 501) and bool(_ABOUT_STREAMING.search(str(error)))
