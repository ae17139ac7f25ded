"""What the commit script is told. It reads these fields; `state`, records and message bodies are opaque to it."""

from msgspec import Struct

from interlock.schemas.codec import dumps
from interlock.schemas.run import Lock, Op, Run
from interlock.schemas.steps import Send, Step, addressed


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
    """A decision's receipt, and the client that waits for it.

    With `quotes` it may quote what was sent, so it is deleted with its run; so is its copy for the stream's `entry`.
    """

    ballot: str
    receipt: str
    client: str | None = None
    quotes: bool = False
    entry: str | None = None


class NewRun(Struct, frozen=True, omit_defaults=True, kw_only=True):
    run: str
    agent: str
    tenant: str
    state: str
    held: str
    first: Send
    watcher: str | None = None
    idempotency: str | None = None
    session: str | None = None
    on_busy: str | None = None

    @classmethod
    def of(
        cls,
        run: Run,
        held: str,
        *,
        watcher: str | None = None,
        idempotency: str | None = None,
        on_busy: str | None = None,
    ) -> "NewRun":
        run.op = Op.CHECK_INPUT
        return cls(
            run=run.id,
            agent=run.agent,
            tenant=run.scope.tenant,
            state=dumps(run),
            held=held,
            first=addressed(Step(Op.CHECK_INPUT, run.id, at=run.created_at), run),
            watcher=watcher,
            idempotency=idempotency,
            session=run.scope.key() if run.in_session else None,
            on_busy=on_busy,
        )


class SessionEnd(Struct, frozen=True):
    """What an ended run leaves in its session."""

    key: str
    scope: str
    messages: list[str]
    always: dict[str, str]


class Rate(Struct, frozen=True):
    """At most `count` starts under this key in any `window` ms."""

    key: str
    count: int
    window: int


class Commit(Struct, omit_defaults=True, kw_only=True):
    run: str
    token: str
    version: int
    state: str
    resting: bool = False
    ended: bool = False
    late: bool = False  # it adds records to a run that had ended
    held: str | None = None  # "" deletes it
    first_seq: int | None = None
    records: list[str] | None = None
    opened: list[str] | None = None
    opener: bool = False  # this worker would like the decisions on those requests
    closed: list[str] | None = None
    timers: list[Timer] | None = None
    stopped_timers: list[str] | None = None
    sends: list[Send] | None = None
    next: Send | None = None
    withdrawn: Send | None = None  # the step that an ended run may have left in a backlog
    keep_next: bool = False
    # What to send again if it goes missing, where that is not `next`; see resend_lost.lua.
    awaits: Send | None = None
    awaits_nothing: bool = False
    parent_awaits: Send | None = None
    cuts_short: bool = False  # the run ends while some worker may be busy with it
    reply: Reply | None = None
    entry: Entry | None = None
    fenced: bool = False
    ack: bool = False
    dead: str | None = None
    ancestors: list[str] | None = None
    starts: list[str] | None = None  # the tools whose calls it starts
    spent: dict[str, float] | None = None
    rate: Rate | None = None
    lock: Lock | None = None
    unlocks: list[Lock] | None = None
    notify: dict[str, Send] | None = None
    child: NewRun | None = None
    session: SessionEnd | None = None
    tallies: list[str] | None = None
    counts: dict[str, int] | None = None
