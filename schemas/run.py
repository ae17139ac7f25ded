"""A run's head: the checkpoint that every step starts from. Only a transition changes one, and only its own copy."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field, structs

from interlock.schemas.calls import Caller
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.holds import Hold
from interlock.schemas.requests import PendingAction, Request
from interlock.schemas.scope import Scope
from interlock.schemas.terms import Terms
from interlock.schemas.text import person_key, without_passwords

FORMAT = 2
_ABOUT_LENGTH = 80
# Marks a step's result or an answer among a run's secrets. It holds a credential, but is not one itself.
REPLAY_SECRET = "replay "


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    COMPLETED = "completed"
    BLOCKED = "blocked"
    STOPPED = "stopped"
    CANCELLED = "cancelled"
    FAILED = "failed"


LIVE = frozenset({RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.INTERRUPTED})


class Op(StrEnum):
    """What a queue message asks for. The first six are a run's main line, of which one is outstanding at most."""

    CHECK_INPUT = "check_input"
    CALL_MODEL = "call_model"
    RUN_TOOLS = "run_tools"
    CHECK_OUTPUT = "check_output"
    FINISH = "finish"
    RETRY = "retry"
    DECIDE = "decide"
    CONSULT = "consult"
    EXPIRE = "expire"
    REMIND = "remind"
    ESCALATE = "escalate"
    REVIEW = "review"
    RECORD = "record"
    PROCEED = "proceed"
    REPORT = "report"
    LAPSE = "lapse"
    CANCEL = "cancel"
    CHILD_HELD = "child_held"
    CHILD_ENDED = "child_ended"
    POST_RECEIPT = "post_receipt"
    NOTIFY = "notify"
    DROP_PAYLOADS = "drop_payloads"
    DELETE = "delete"


class CallState(StrEnum):
    WAITING = "waiting"  # for a person
    READY = "ready"
    RUNNING = "running"
    DELEGATED = "delegated"  # to a child run
    DONE = "done"


class Approval(Struct, frozen=True, omit_defaults=True):
    """An approval of exactly one digest, under terms with this `authority`."""

    digest: str
    by: tuple[str, ...]
    authority: str = ""
    overriders: str = ""  # for an override, who could give one then


class Relative(Struct, frozen=True, omit_defaults=True):
    """A parent or child run."""

    id: str
    agent: str
    speaker: str | None = None  # a parent's


class Lock(Struct, frozen=True):
    """A tool's `exclusive` key within a tenant, and the call that holds or wants it."""

    key: str
    holder: str


class Fork(Struct, frozen=True):
    run: str
    checkpoint: int


class Started(Struct, frozen=True, omit_defaults=True):
    """What a call last started with: enough to ask a person about it if its worker dies."""

    arguments: dict[str, Any]
    digest: str
    terms: Terms = Terms()
    repeatable: bool = False
    preview: str | None = None
    own_terms: Terms | None = None  # the tool's or the agent's, where rules have added to them
    at: int = 0


class Call(Struct, omit_defaults=True, kw_only=True):
    """One call of the current turn.

    `arguments` are the model's, or an approver's after an edit, before defaults and with secrets masked.
    `sealed` holds them unmasked, if that differs.
    `defaults` are the paths and values that were filled in when it was last shown or started; sealed, if secret.
    `version` is that of the tool, in the worker that took the model's reply.
    `attempt` is the token of the latest start: only its holder may report a result.
    """

    id: str
    tool: str
    arguments: Any = None
    sealed: str | None = None
    defaults: str | Sequence[Any] = ()
    version: str = ""
    edition: str = ""  # the `version` that the tool declared when people were asked
    state: CallState = CallState.READY
    approval: Approval | None = field(default=None, name="grant")
    edited: bool = False
    stale: int = 0
    attempt: str | None = None
    started: Started | None = None
    starts: int = 0
    open_steps: tuple[str, ...] = ()
    replays: bool = False  # the journal holds steps or answers for it
    lock: Lock | None = None
    child: Relative | None = None


class RunUsage(Struct, omit_defaults=True):
    """What a run and its children have spent. `seconds` is running time; a wait for a person or a quota is not."""

    llm_calls: int = 0
    tool_calls: int = 0
    total_tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0


class Limits(Struct, frozen=True, omit_defaults=True):
    max_llm_calls: int | None = None
    max_tool_calls: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    deadline_seconds: float | None = None

    def tightened(self, other: "Limits") -> "Limits":
        if other == NO_LIMITS:
            return self
        pairs = zip(structs.astuple(self), structs.astuple(other), strict=True)
        return Limits(*(min((each for each in pair if each is not None), default=None) for pair in pairs))


NO_LIMITS = Limits()


class SessionStart(NamedTuple):
    """What a run starts from in its session: the `history`, `always`, `called` and `speaker` of its head."""

    history: tuple[str, str] | None
    always: dict[str, tuple[str, ...]]
    called: tuple[str, ...] = ()
    speaker: str | None = None


def speaker_key(agent: str) -> str:
    """Who answers this agent's messages stands beside a session's `always`, which outlasts the pruning of messages."""
    return f">{agent}"


class RunError(Struct, frozen=True):
    code: ErrorCode
    message: str


class Prospect(StrEnum):
    """Whether a failed run has kept what a retry needs, or why not."""

    RETRYABLE = "retryable"
    MET_A_SECRET = "met_a_secret"
    SCREENED = "screened"


class Retry(Struct, frozen=True):
    """A run's latest retry. Its record follows record `after`, and has these `facts`."""

    after: int
    at: int
    facts: dict[str, str]


class Run(Struct, omit_defaults=True, kw_only=True):
    """The head. New fields get defaults and old ones keep their type, so that stored runs always open."""

    format: int
    id: str
    agent: str
    scope: Scope = Scope()
    created_at: int
    updated_at: int = 0
    status: RunStatus = RunStatus.QUEUED
    metadata: dict[str, Any] = {}
    requesters: tuple[str, ...] = ()  # who started it, besides the scope's user
    about: str = ""  # the start of its checked input, for lists
    has_input_files: bool = False  # then its held input is a Message, and not plain text
    trace: dict[str, str] = {}  # W3C headers of the span in which the root run was submitted

    # The journal's last record, its hash, and with an audit key the MAC that marks it as the last.
    seq: int = 0
    chain: str = ""
    seal: str | None = None
    audit_keys: tuple[str, ...] = ()  # the names of the keys that its records were hashed with, the latest last
    bare_until: int = 0  # records up to this one have lost their payloads to retention

    # The main line: `op` is outstanding as message number `step`. Any other main-line message is stale.
    step: int = 0
    op: Op | None = None
    op_due: int = 0
    turns: int = 0
    turn_seq: int = 0
    turn_at: int = 0
    calls: list[Call] = []
    requests: list[Request] = []
    resumed: bool = False
    model_failures: int = 0
    busy_since: int = 0  # when the provider began to ask the run to wait
    reasks: int = 0

    # Breakpoints: those owed for what has just run, those passed in this turn, and the step that waits behind them.
    owed: tuple[str, ...] = ()
    passed: tuple[str, ...] = ()
    then: Op | None = None

    # The session's entries that this run sees, first and last, and the approvals that hold for the whole session.
    history: tuple[str, str] | None = None
    always: dict[str, tuple[str, ...]] = {}
    # The tools whose results have reached its model, also through its session or a sub-agent.
    called: tuple[str, ...] = ()

    # After a handoff: who speaks in place of `agent`, and who was last handed to. That one speaks from the next turn.
    speaker: str | None = None
    handed_to: str | None = None

    ancestors: tuple[Relative, ...] = ()  # the root first
    caller: Caller | None = None  # of a gateway's call
    fork: Fork | None = None
    already_started: tuple[str, ...] = ()  # by the original of a fork, or by sub-agents that a retry may replace

    # Credentials that the run has met, kept until it ends. With `sensitive`, its free text stays out of audit exports.
    secrets: dict[str, str] = {}
    sensitive: bool = False

    usage: RunUsage = field(default_factory=RunUsage)
    limits: Limits = NO_LIMITS
    running_since: int | None = None
    hold: Hold | None = None  # its own, or that of the sub-agent that it waits for

    # By attempt: the locks of calls that were still running when the run ended.
    locks: dict[str, Lock] = {}
    still_running: dict[int, str] = {}  # the tools of those calls, by place in their turn

    output: str | None = None
    error: RunError | None = None
    stop_reason: str | None = None
    prospect: Prospect | None = None
    retry: Retry | None = None

    def note_called(self, tools: Iterable[str]) -> None:
        self.called = tuple(sorted({*self.called, *tools}))

    def note_about(self, text: str) -> None:
        # Masking comes before the cut, since half a credential would not be recognised.
        start = " ".join(without_passwords(text[: 8 * _ABOUT_LENGTH]).split())
        self.about = start if len(start) <= _ABOUT_LENGTH else f"{start[:_ABOUT_LENGTH].rstrip()}…"

    def close_turn(self) -> None:
        self.note_called(call.tool for call in self.calls if call.starts or call.replays)
        self.calls = []
        if self.handed_to:
            self.hand_to(self.handed_to)

    def hand_to(self, agent: str) -> None:
        self.handed_to, self.speaker = agent, None if agent == self.agent else agent

    @property
    def requester_keys(self) -> set[str]:
        return {person_key(name) for name in (self.scope.user, *self.requesters) if name}

    @property
    def speaking(self) -> str:
        return self.speaker or self.agent

    def join_session(self, start: SessionStart) -> None:
        self.history, self.always = start.history, start.always
        self.note_called(start.called)

    @property
    def ended(self) -> bool:
        return self.status not in LIVE

    @property
    def resting(self) -> bool:
        """Nothing more happens until a person acts, or ever."""
        if self.ended or self.op is not None or not self.requests:
            return self.ended
        return self.child is None and not any(request.consult for request in self.requests)

    @property
    def awaits_caller(self) -> bool:
        """Its call may start once its caller is there, or the caller is running it."""
        return self.caller is not None and not (self.ended or self.op or self.requests)

    @property
    def child(self) -> Relative | None:
        """The sub-agent's run that this one waits for."""
        return next((call.child for call in self.calls if call.state is CallState.DELEGATED), None)

    @property
    def in_session(self) -> bool:
        """A child run has its parent's scope, but neither reads nor writes the session."""
        return self.scope.session is not None and not self.ancestors

    @property
    def sealed_values(self) -> list[str]:
        of_calls = (each for call in self.calls for each in (call.sealed, call.defaults) if isinstance(each, str))
        return [*self.secrets.values(), *of_calls]

    def went_on_after(self, seq: int) -> bool:
        """Whether a retry has come since this record."""
        return self.retry is not None and seq <= self.retry.after

    def copy(self) -> "Run":
        """Shares all that no transition changes in place, such as arguments."""
        return structs.replace(
            self,
            calls=[*map(structs.replace, self.calls)],
            requests=[*map(structs.replace, self.requests)],
            usage=structs.replace(self.usage),
        )

    def idempotency_key(self, index: int) -> str:
        return f"{self.id}-{self.turn_seq}-{index}"

    def show(self, request: Request) -> PendingAction:
        return request.shown(self.id, self.ancestors[0].id if self.ancestors else self.id, self.agent, self.scope)

    def request(self, request_id: str) -> Request | None:
        return next((request for request in self.requests if request.id == request_id), None)


class _Versioned(Struct):
    format: int


_decode_run = msgspec.json.Decoder(Run).decode


def decode_run(stored: bytes | str) -> Run:
    try:
        run = _decode_run(stored)
    except msgspec.ValidationError:
        _refuse_newer(msgspec.json.decode(stored, type=_Versioned).format)
        raise
    _refuse_newer(run.format)
    return run


def _refuse_newer(stored_format: int) -> None:
    if stored_format > FORMAT:
        raise StateError(
            f"this run is stored in format {stored_format} and this Interlock reads up to {FORMAT}; upgrade Interlock",
            code=ErrorCode.NEWER_FORMAT,
        )
