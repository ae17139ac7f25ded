"""What a run's subscribers receive."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from interlock.schemas.decisions import Decision
from interlock.schemas.errors import StateError
from interlock.schemas.requests import PendingAction

DELTA = "delta"


class Delta(Struct, frozen=True):
    """Model text from `offset` on, of the call `attempt` that began after record `seq`."""

    seq: int
    attempt: str
    offset: int
    text: str


@dataclass
class Event:
    """A journal record, or a `delta` of model text. Pass `id` as `after=` to go on from here.

    `data` holds the record's facts and payload. `request` is set for `request_opened`, a sub-agent's included.
    """

    id: int
    run_id: str
    kind: str
    at: float
    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    request: PendingAction | None = None

    def __post_init__(self) -> None:
        # Not a field, so that an event stays plain data to encoders.
        self._decide: Callable[..., Any] | None = None

    def answer_through(self, decide: Callable[..., Any]) -> "Event":
        self._decide = decide
        return self

    def respond(self, decision: bool | Decision, *, by: str = "operator") -> Any:
        """Decides this event's request and returns the `Receipt`; from an async stream, an awaitable of it."""
        if self.request is None or self._decide is None:
            raise StateError(f"a {self.kind} event holds no request to respond to")
        return self._decide(self.request.id, decision, by=by)
