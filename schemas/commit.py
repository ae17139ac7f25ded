"""What the commit script is told. It reads these fields; what is attached, and message bodies, are opaque to it."""

from collections.abc import Sequence

from msgspec import Struct, structs

from interlock.schemas.codec import Attached, encode
from interlock.schemas.files import File, by_digest
from interlock.schemas.listings import Listing
from interlock.schemas.run import Lock, Op, Run
from interlock.schemas.spending import Bill
from interlock.schemas.steps import Send, Step, addressed

# By role: the name of a value that was sent ahead, and its number of pieces.
Bulk = dict[str, tuple[str, int]]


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
    state: Attached
    held: Attached
    first: Send
    listing: Listing
    watcher: str | None = None
    idempotency: str | None = None
    session: str | None = None
    on_busy: str | None = None
    files: dict[str, Attached] = {}  # as in a Commit

    @classmethod
    def of(
        cls,
        run: Run,
        held: str,
        *,
        watcher: str | None = None,
        idempotency: str | None = None,
        on_busy: str | None = None,
        files: Sequence[File] = (),
        op: Op = Op.CHECK_INPUT,
    ) -> "NewRun":
        return cls(
            run=run.id,
            agent=run.agent,
            tenant=run.scope.tenant,
            state=Attached(encode(structs.replace(run, op=op))),
            held=Attached(held.encode()),
            listing=Listing.of(run, whole=True),
            first=addressed(Step(op, run.id, at=run.created_at), run),
            watcher=watcher,
            idempotency=idempotency,
            session=run.scope.key() if run.in_session else None,
            on_busy=on_busy,
            files=by_digest(files),
        )


class Readmission(Struct, frozen=True, omit_defaults=True):
    """What admits and queues a retried run, named as in `NewRun`."""

    run: str
    tenant: str
    first: Send
    session: str | None = None
    on_busy: str | None = None


class SessionEnd(Struct, frozen=True, omit_defaults=True):
    """What an ended run leaves in its session. Its `views` are void if the session no longer begins with `since`."""

    key: str
    scope: str
    messages: list[Attached]
    always: dict[str, str]
    files: dict[str, int] = {}  # see `last_mentions`
    views: dict[str, str] = {}
    since: str = ""
    called: tuple[str, ...] = ()


class NewGrant(Struct, frozen=True, omit_defaults=True):
    """`body` is an encoded `ActiveGrant`, and `expires` is in ms."""

    id: str
    subject: str
    body: str
    expires: int
    uses: int | None = None


class Rate(Struct, frozen=True):
    """At most `count` starts under this key in any `window` ms."""

    key: str
    count: int
    window: int


class Commit(Struct, omit_defaults=True, kw_only=True):
    run: str
    # A transition's effects.
    first_seq: int
    records: list[Attached] = []
    rewrites: bool = False  # the records replace the whole journal
    files: dict[str, Attached] = {}  # that the records refer to, by digest; their bytes go ahead as bulk
    held: Attached | None = None  # empty to delete it
    opened: list[str] = []  # requests' listings
    closed: list[str] = []
    history: list[str] = []  # the entries of those that closed; see request_index.py
    timers: tuple[Timer, ...] = ()
    stopped_timers: tuple[str, ...] = ()
    sends: tuple[Send, ...] = ()
    next: Send | None = None
    withdrawn: Send | None = None  # the step that an ended run may have left in a backlog
    starts: tuple[str, ...] = ()  # the tools whose calls it starts
    rate: Rate | None = None
    lock: Lock | None = None
    unlocks: tuple[Lock, ...] = ()
    child: NewRun | None = None
    reply: Reply | None = None
    spent: dict[str, float] = {}  # runs and tool calls; all that costs money is on the bill
    readmit: Readmission | None = None
    rules: int | None = None  # the revision under which it starts a call or opens a request
    thread: str | None = None  # a caller's, whose `called` gains the tools that it starts
    gives: NewGrant | None = None
    spends: str | None = None  # the id of the grant that covers the call which it starts
    # What follows from the new head.
    resting: bool = False
    ended: bool = False
    retryable: bool = False  # it ends a run that may go on
    retried: bool = False  # it ends a run that had ended before
    late: bool = False  # it adds records to a run that had ended
    cuts_short: bool = False  # the run ends while some worker may be busy with it
    ancestors: tuple[str, ...] = ()
    listing: Listing | None = None
    indexed: list[str] = []  # entries of open requests
    unindexed: list[str] = []
    # What to send again if it goes missing, where that is not `next`; see resend_lost.lua.
    awaits: Send | None = None
    awaits_nothing: bool = False
    parent_awaits: Send | None = None
    # The committer's part.
    token: str = ""
    version: int = 0
    state: Attached | None = None
    summary: Attached | None = None  # for lists, if the state holds a long answer; empty once it no longer does
    in_parts: bool = False
    new_parts: dict[str, Attached] = {}
    old_parts: list[str] = []
    bulk: Bulk = {}
    entry: Entry | None = None
    fenced: bool = False
    ack: bool = False
    dead: str | None = None
    keep_next: bool = False
    opener: bool = False  # this worker would like the decisions on the requests that it opens
    notify: dict[str, Send] = {}
    session: SessionEnd | None = None
    bill: Bill | None = None
    metrics: dict[str, int] = {}
    tallies: tuple[str, ...] = ()
