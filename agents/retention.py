"""How long what has ended is kept."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from interlock.agents.checks import check_callable, check_number
from interlock.schemas.cold import store_address
from interlock.schemas.errors import ConfigurationError


@dataclass(frozen=True, kw_only=True)
class Retention:
    """Ages in seconds; None keeps for ever. Live runs never expire.

    After `payloads` an ended run loses its text and arguments, and its audit chain stays whole. After `runs` every key
    of it goes. A session goes once it has been idle for `sessions`. `archive(records)`, sync or async, gets a run's
    audit export before anything of it is dropped, and nothing is dropped until it returns.

    After `cold_after`, ended runs and idle sessions move from Redis to `cold_store`, or else to `INTERLOCK_COLD_STORE`:
    a folder, or an `s3://`, `gs://` or `az://` URL. They are read from there as before.
    """

    payloads: float | None = None
    runs: float | None = None
    sessions: float | None = None
    archive: Callable[[list[dict[str, Any]]], Any] | None = None
    cold_store: str | os.PathLike[str] | None = None
    cold_after: float = 3600

    def __post_init__(self) -> None:
        for field in ("payloads", "runs", "sessions", "cold_after"):
            check_number(f"Retention.{field}", getattr(self, field))
        if self.cold_after is None:
            raise ValueError("Retention.cold_after must be a number of seconds; to move nothing, name no cold_store")
        if self.cold_store is not None:
            object.__setattr__(self, "cold_store", store_address("Retention.cold_store", self.cold_store))
        check_callable("Retention.archive", self.archive)
        if self.payloads is not None and self.runs is not None and self.payloads >= self.runs:
            raise ValueError("Retention.payloads must be shorter than Retention.runs, which removes the payloads too")

    @property
    def expires(self) -> bool:
        return (self.payloads, self.runs, self.sessions) != (None, None, None)

    def cold_address(self) -> str | None:
        if self.cold_store is not None:
            return os.fspath(self.cold_store)
        setting = os.environ.get("INTERLOCK_COLD_STORE", "").strip()
        try:
            return store_address("INTERLOCK_COLD_STORE", setting) if setting else None
        except ValueError as error:
            raise ConfigurationError(str(error)) from None

    def time_in_redis(self) -> float | None:
        """Of a run, from its end."""
        return min(filter(None, (self.runs, 1.5 * self.cold_after if self.cold_address() else None)), default=None)
