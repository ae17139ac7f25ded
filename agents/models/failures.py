"""Which failed HTTP calls to a model are worth another try, and when."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto

_TRANSIENT_TYPES = ("api_error", "server_error", "timeout_error")
_ABOUT_LOAD = re.compile(r"overloaded|rate.?limit|too.many.requests|resource.exhausted", re.IGNORECASE)
# These come as 429 too: no credit, a monthly cap, and one request that is larger than a whole minute's allowance.
_WAITING_IS_NO_CURE = re.compile(
    r"insufficient[_ ](quota|balance)|exceeded_current_quota|spend[_ ]limit|request too large for", re.IGNORECASE
)
_ABOUT_STREAMING = re.compile(r"\b(stream(ing|_options)?|include_usage)\b", re.IGNORECASE)


class Outlook(Enum):
    PERMANENT = auto()
    TRANSIENT = auto()
    BUSY = auto()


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


def outlook(status: int | None, error: object, wait: float | None = None) -> Outlook:
    """`status` is None for an error that came with status 200, as in the middle of a stream."""
    if _WAITING_IS_NO_CURE.search(str(error)):
        return Outlook.PERMANENT
    status = status or _implied_status(error)
    if status in (429, 529) or (status == 503 and wait is not None):
        return Outlook.BUSY
    return Outlook.TRANSIENT if status in (408, 409) or status >= 500 else Outlook.PERMANENT


def _implied_status(error: object) -> int:
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    by_type = 500 if fields.get("type") in _TRANSIENT_TYPES else 400
    status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else by_type
    labels = " ".join(str(fields[name]) for name in ("type", "code", "status") if fields.get(name))
    # The words about a bad request may quote the model, so they do not count.
    words = reason_of(error) if status >= 500 or not labels else ""
    return 429 if _ABOUT_LOAD.search(f"{labels} {words}") else status


def refuses_streaming(status: int, error: object) -> bool:
    return status in (400, 422, 500, 501) and bool(_ABOUT_STREAMING.search(str(error)))
