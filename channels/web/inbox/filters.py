"""What the address of a list asks for, as people type it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TypeVar
from urllib.parse import urlencode

from litestar import Response
from litestar.exceptions import ValidationException
from litestar.response import Redirect

from interlock.channels.web.inbox.rendering import HEADERS
from interlock.channels.web.inbox.session import Visit
from interlock.schemas import ids
from interlock.schemas.text import storable

E = TypeVar("E", bound=StrEnum)

PAGE_SIZE = 50
_LONGEST = 2000
_NAMES = ("mine", "q", "user", "agent", "tool", "kind", "outcome", "status", "time", "order", "zone", "after")
_ID = re.compile(r"(?:run|req)_[0-9]+_[0-9a-f]{25}(?:_[0-9]+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Filters:
    path: str
    given: dict[str, str]

    @classmethod
    def of(cls, visit: Visit) -> "Filters":
        typed = {name: storable(visit.request.query_params.get(name, "")).strip() for name in _NAMES}
        if any(len(text) > _LONGEST for text in typed.values()):
            raise ValidationException(f"A search or filter may have at most {_LONGEST:,} characters")
        return cls(visit.request.url.path, {name: text for name, text in typed.items() if text})

    def __getitem__(self, name: str) -> str:
        return self.given.get(name, "")

    @property
    def narrow(self) -> bool:
        return bool(self.given.keys() - {"mine", "order", "zone", "after"})

    def link(self, **changes: str) -> str:
        query = urlencode({name: text for name, text in (self.given | changes).items() if text})
        return f"{self.path}?{query}" if query else self.path

    def choice(self, name: str, among: type[E]) -> E | None:
        try:
            return among(self[name].lower()) if self[name] else None
        except ValueError:
            raise ValidationException(f"The {name} must be one of: {', '.join(among)}") from None

    def time(self, *, inclusive: bool) -> float | None:
        """`zone` is how many minutes the browser's clock is behind UTC. With `inclusive`, the end of that minute."""
        if not self["time"]:
            return None
        try:
            typed = datetime.fromisoformat(self["time"])
            if typed.tzinfo is None:
                typed = typed.replace(tzinfo=UTC) + timedelta(minutes=int(self["zone"] or 0))
            return min(max(typed.timestamp() + 60 * inclusive, 0), 10**10 - 1)
        except (ValueError, OverflowError):
            raise ValidationException("The time must be written like 2030-01-31 14:30") from None


async def jump_to_id(visit: Visit, search: str) -> Response[str] | None:
    """To the page of a request or run whose id or link was pasted, if the visitor can reach it."""
    client, found = visit.identity.client, _ID.search(search)
    request_id, run_id = (found and parse(found[0]) for parse in (ids.parse_request_id, ids.parse_run_id))
    if request_id and await client.request(request_id):
        return Redirect(f"/requests/{request_id}", status_code=303, headers=HEADERS)
    if run_id and await client.connection.load(run_id):
        return Redirect(f"/runs/{run_id}", status_code=303, headers=HEADERS)
    return None
