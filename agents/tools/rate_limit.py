"""A number of times in a period."""

import re
from typing import NamedTuple, Self

from interlock.agents.checks import check_number

_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_WRITTEN = re.compile(rf"\s*(\d+)\s*(?:/|per)\s*({'|'.join(_PERIODS)})\s*", re.IGNORECASE)


class RateLimit(NamedTuple):
    times: int
    seconds: float

    @classmethod
    def parse(cls, field: str, given: object) -> Self:
        if isinstance(given, str) and (written := _WRITTEN.fullmatch(given)):
            given = int(written[1]), _PERIODS[written[2].lower()]
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise ValueError(f"{field} must look like '3/minute' or (3, 60), not {given!r}")
        check_number(f"{field}'s count", given[0] or 0, whole=True)
        check_number(f"{field}'s seconds", given[1] or 0)
        return cls(*given)
