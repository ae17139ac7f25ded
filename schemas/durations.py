"""Lengths of time, as people type them."""

import re

_UNITS = {
    1: ("s", "sec", "secs", "second", "seconds"),
    60: ("m", "min", "mins", "minute", "minutes"),
    3600: ("h", "hr", "hrs", "hour", "hours"),
    86_400: ("d", "day", "days"),
    604_800: ("w", "week", "weeks"),
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names}
_NUMBER = r"\d{1,12}(?:\.\d{1,12})?"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+) *")


def read_duration(typed: str) -> float:
    """The seconds in `90m`, `1h30m` or `2 days`. A number alone is seconds."""
    text = typed.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("give a length of time such as 90m, 1h30m or 2 days")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def written_duration(seconds: float) -> str:
    """In the largest unit that divides it. `read_duration` reads it back."""
    size = next((size for size in (86_400, 3600, 60) if seconds >= size and seconds % size == 0), 1)
    return f"{round(seconds / size, 3):.12g}{_UNITS[size][0]}"
