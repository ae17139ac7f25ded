"""What stands in for the start of a conversation that has outgrown its model. The messages themselves stay."""

from bisect import bisect
from typing import NamedTuple

from msgspec import Struct

from interlock.schemas.messages import Message

# Follows, in a session, a turn that the provider refused. Sent again, that turn would have every later one refused.
REFUSED = "refused"
REFUSAL = Message("assistant", "(The model refused to answer.)", is_error=True)


class Summary(Struct, frozen=True, omit_defaults=True):
    """Of the session's entries up to `through`, and then of a run's first `own` messages.

    `since` was the session's first entry. If it no longer is, the summary may tell of what has been pruned.
    """

    text: str = ""
    since: str = ""
    through: str = ""
    own: int = 0


class Room(Struct, frozen=True, omit_defaults=True):
    """What a model takes of one conversation, as learnt from its refusals. It holds until a time, in ms."""

    model: str
    until: int
    tokens: int | None = None  # estimated
    without: tuple[str, ...] = ()  # the digests of files that are left out
    lasting: bool = True  # for the session, and not only for the run


class History(NamedTuple):
    """What a run reads of its session: a summary, then the later messages, each with the id of its entry."""

    summary: Summary = Summary()
    messages: tuple[Message, ...] = ()
    entries: tuple[str, ...] = ()
    room: Room | None = None
    since: bytes = b""  # the session's first entry, when this was read
    size: int = 0

    def under(self, summary: Summary) -> "History":
        """With a newer summary, in place of the messages that it covers."""
        done = bisect(self.entries, order_of(summary.through), key=order_of)
        return self._replace(summary=summary, messages=self.messages[done:], entries=self.entries[done:])


def order_of(entry_id: str) -> list[int]:
    return [int(number or 0) for number in entry_id.split("-")]
