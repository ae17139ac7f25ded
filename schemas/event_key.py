"""An idempotency key that a channel makes from an event."""


class EventKey(str):
    """A key that names an event. The first body wins, and no digest is kept, since anyone could work out this key."""

    __slots__ = ()
