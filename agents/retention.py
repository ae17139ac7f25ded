"""How long what has ended is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from interlock.agents.checks import check_callable, check_number


@dataclass(frozen=True, kw_only=True)
class Retention:
    """Ages in seconds; None keeps for ever. Live runs never expire.

    After `payloads` an ended run loses its text and arguments, and its audit chain stays whole. After `runs` every key
    of it goes. A session goes once it has been idle for `sessions`. `archive(records)`, sync or async, gets a run's
    audit export before anything of it is dropped, and nothing is dropped until it returns.
    """

    payloads: float | None = None
    runs: float | None = None
    sessions: float | None = None
    archive: Callable[[list[dict[str, Any]]], Any] | None = None

    def __post_init__(self) -> None:
        for field in ("payloads", "runs", "sessions"):
            check_number(f"Retention.{field}", getattr(self, field))
        check_callable("Retention.archive", self.archive)
        if self.payloads is not None and self.runs is not None and self.payloads >= self.runs:
            raise ValueError("Retention.payloads must be shorter than Retention.runs, which removes the payloads too")
