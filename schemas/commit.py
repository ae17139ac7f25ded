"""What the commit script is told. It reads these fields; `state`, records and message bodies are opaque to it."""

from msgspec import Struct

from interlock.schemas.steps import Send


class Entry(Struct, frozen=True):
    """A stream entry that a worker holds."""

    lane: str
    id: str
    consumer: str
    tenant: str


class Timer(Struct, frozen=True):
    """`send` is an encoded `Send`, which is also the timer's name."""

    send: str
    due: int


class Reply(Struct, frozen=True, omit_defaults=True):
    """A decision's receipt, and the client that waits for it."""

    ballot: str
    receipt: str
    client: str | None = None


class NewRun(Struct, frozen=True, omit_defaults=True, kw_only=True):
    run: str
    agent: str
    tenant: str
    state: str
    held: str
    first: Send
    watcher: str | None = None
    idempotency: str | None = None


class Commit(Struct, omit_defaults=True, kw_only=True):
    run: str
    token: str
    version: int
    state: str
    resting: bool = False
    ended: bool = False
    held: str | None = None  # "" deletes it
    first_seq: int | None = None
    records: list[str] | None = None
    opened: list[str] | None = None
    closed: list[str] | None = None
    timers: list[Timer] | None = None
    stopped_timers: list[str] | None = None
    sends: list[Send] | None = None
    next: Send | None = None
    keep_next: bool = False
    reply: Reply | None = None
    entry: Entry | None = None
    fenced: bool = False
    ack: bool = False
    dead: str | None = None
