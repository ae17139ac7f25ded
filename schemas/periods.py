"""The UTC days that a report covers, from dates as people give them."""

import calendar
import re
from datetime import UTC, date, datetime, timedelta

When = date | datetime | str | float

EPOCH = date(1970, 1, 1)
THIS_MONTH = "this-month"
_DAY_OR_MONTH = re.compile(r"(\d{4})[-/.](\d{1,2})(?:[-/.](\d{1,2}))?")
_DAY = timedelta(days=1)


def period(since: When | None, until: When | None, today: date) -> tuple[date, date]:
    """The first and the last day. With no `since` it has no start, and with no `until` it ends today."""
    first = EPOCH if since is None else _days_of("since", since, today)[0]
    last = max(first, today) if until is None else _days_of("until", until, today)[1]
    if last < first:
        raise ValueError(f"since ({first}) is after until ({last})")
    return first, last


def start_of(since: str | None, until: str | None) -> When:
    """For a command or a URL, where a report with no dates is of this month."""
    return since if since is not None else THIS_MONTH if until is None else EPOCH


def _days_of(name: str, when: When, today: date) -> tuple[date, date]:
    """The first day of a period that it begins, and the last of one that it ends."""
    try:
        if isinstance(when, str):
            return _typed(when.strip(), today)
        if isinstance(when, date):
            return _of_moment(when) if isinstance(when, datetime) else (when, when)
        if not isinstance(when, bool):
            return _of_moment(datetime.fromtimestamp(when, UTC))
    except (ValueError, TypeError, OverflowError, OSError):
        pass
    raise ValueError(
        f"{name} must be a day such as 2027-01-31, a month such as 2027-01, today, yesterday, this-month or "
        f"last-month, not {when!r:.80}"
    )


def _typed(text: str, today: date) -> tuple[date, date]:
    named = {
        "today": (today, today),
        "yesterday": (today - _DAY, today - _DAY),
        THIS_MONTH: _month_of(today),
        "last-month": _month_of(today.replace(day=1) - _DAY),
    }
    if days := named.get(re.sub(r"[\s_]+", "-", text.lower())):
        return days
    if match := _DAY_OR_MONTH.fullmatch(text):
        day = date(int(match[1]), int(match[2]), int(match[3] or 1))
        return (day, day) if match[3] else _month_of(day)
    moment = datetime.fromisoformat(text.upper())
    return _of_moment(moment) if ":" in text else (moment.date(), moment.date())


def _month_of(day: date) -> tuple[date, date]:
    return day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1])


def _of_moment(moment: datetime) -> tuple[date, date]:
    """A period that ends at midnight has nothing of the day that begins then."""
    utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return utc.date(), (utc - timedelta(microseconds=1)).date()
