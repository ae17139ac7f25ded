"""Calls that come through a gateway. Each is a run with no model."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from interlock.schemas.files import File

# A caller counts as waiting for this long after it has said so, and as running a call for this long.
PRESENCE_MS = 5000
CALLERS_LEASE_MS = 30_000


class Runner(StrEnum):
    """Who runs the tool."""

    GATEWAY = "gateway"
    CALLER = "caller"  # which then reports the outcome
    HOST = "host"  # a program such as a coding agent, of which nothing more is heard


class OutsideCall(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`ticket` is made anew for each time that a program wants the call, and kept while it asks again.

    Identical calls are one until its result has been delivered. With a `key` they are one for good.
    Approvers see `place`. Rules see `metadata`, and as `called` the tools that have started in the same `thread`.
    """

    tool: str
    arguments: dict[str, Any] = {}
    ticket: str
    runner: Runner = Runner.GATEWAY
    key: str | None = None
    place: str = ""
    thread: str = ""
    metadata: dict[str, Any] | None = None


class Caller(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Whoever waits for a gateway's call, or runs it, as far as is known `until` then. Times are in ms."""

    tool: str
    ticket: str
    until: int
    life: int  # of an approval, and of a result that nobody has fetched
    runner: Runner = Runner.GATEWAY
    keyed: bool = False
    place: str = ""
    thread: str = ""
    repeatable: bool = False  # the call has started, needed no approval, and could as well run again
    timed: bool = False  # the timer that notices its absence has been set
    data: Any = None  # the result's, if it is short, so that the caller is spared a read
    details_from: int = 0  # the first record that holds an edit, a host's approval, or more of the result than its text


class Outcome(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a caller says of a call that it ran. With `unknown`, it cannot tell, and a person is asked."""

    ticket: str
    text: str = ""
    failed: bool = False
    data: Any = None
    unknown: bool = False


class CallStatus(StrEnum):
    PENDING = "pending"  # call again
    ALLOWED = "allowed"  # run it now, once, with `arguments`
    DONE = "done"  # it has run, now or earlier
    BLOCKED = "blocked"  # there is no result, and `text` says why


class CallResult(Struct, frozen=True, kw_only=True):
    """`text` is for the agent to read. `edited` says that `arguments` are an approver's."""

    run_id: str
    status: CallStatus
    text: str = ""
    code: str | None = None
    failed: bool = False
    data: Any = None
    files: tuple[File, ...] = ()
    arguments: dict[str, Any] = {}
    edited: bool = False
    approved: bool = False  # for a host: a person let it run, and not only a rule
    request_id: str | None = None


class Offer(Struct, frozen=True, omit_defaults=True):
    """One of a gateway's tools, as its workers publish it. `more` is what else its MCP server lists of it."""

    name: str
    description: str
    parameters: dict[str, Any]
    effect: str | None = None
    scopes: frozenset[str] = frozenset()
    also_denied_as: frozenset[str] = frozenset()
    more: dict[str, Any] = {}
