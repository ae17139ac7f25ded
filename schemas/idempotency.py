"""What an idempotency key remembers of the body that it first came with."""

from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import ErrorCode, StateError


def body_digest(key: str | None, *body: object) -> str | None:
    """Salted with the key, of which Redis has only a hash, so that it confirms no guess at blocked text."""
    return None if key is None or isinstance(key, EventKey) else fingerprint("body", key, *body)


def conflict(what: str) -> StateError:
    return StateError(
        f"this idempotency key was used with another {what}; use a new key", code=ErrorCode.IDEMPOTENCY_CONFLICT
    )


class EventKey(str):
    """A key that names an event. The first body wins, and no digest is kept, since anyone could work out this key."""

    __slots__ = ()
