"""What a client of `interlock serve` sends, and what it makes of the answers. No I/O, and quick to import."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import SplitResult, quote, urlsplit

import msgspec
from msgspec import structs

from interlock.schemas.calls import CALLERS_LEASE_MS, Outcome, OutsideCall
from interlock.schemas.errors import ConfigurationError, ErrorCode, InterlockError, OutcomeUnknownError
from interlock.schemas.limits import MAX_OUTCOME_BYTES, check_nesting
from interlock.schemas.text import storable, unquoted

T = TypeVar("T")

URL_VARIABLE, TOKEN_VARIABLE = "INTERLOCK_URL", "INTERLOCK_TOKEN"
GRACE = 3.0  # seconds for connecting, and for an answer beyond the wait that was asked for
ALIVE_EVERY = CALLERS_LEASE_MS / 6000
_REPORT_WITHIN = 60.0
_FIRST_WAIT, _WAIT = 1.0, 25.0  # the first is short, so that the caller soon knows that it has been accepted
_LONGEST_PAUSE = 2.0
SHORT_TEXT = 10_000


class ServerUnreachableError(InterlockError):
    """`interlock serve` gave no answer, or one that says to try again."""

    code = ErrorCode.SERVER_UNREACHABLE


class Exchange(NamedTuple):
    method: str
    path: str
    body: bytes | None = None
    wait: float = 0
    key: str | None = None  # for the header `Idempotency-Key`


def setting(given: str | None, variable: str) -> str:
    """As people paste it, or as an env file leaves it: perhaps with spaces or quotes around it."""
    return unquoted(os.environ.get(variable, "") if given is None else given)


@dataclass(frozen=True)
class Server:
    url: SplitResult
    token: str = field(repr=False)

    @classmethod
    def at(cls, url: str | None = None, token: str | None = None) -> Self:
        url, token = setting(url, URL_VARIABLE), setting(token, TOKEN_VARIABLE)
        if not url:
            raise ConfigurationError(f"set {URL_VARIABLE} to the address of `interlock serve`")
        if not token:
            raise ConfigurationError(f"set {TOKEN_VARIABLE}; `interlock tokens create NAME --rights call` makes one")
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise ConfigurationError(f"{TOKEN_VARIABLE} has a character that no token has; copy it again")
        return cls(_parsed(url), token)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}

    def unreachable(self, cause: BaseException) -> ServerUnreachableError:
        why = getattr(cause, "strerror", None) or ("no answer in time" if isinstance(cause, TimeoutError) else "")
        return ServerUnreachableError(f"cannot reach Interlock at {self.url.geturl()}: {why or type(cause).__name__}")

    def read(self, status: int, body: bytes, kind: type[T]) -> T:
        """Raises unless the answer is a success of that kind."""
        where = self.url.geturl()
        try:
            if 200 <= status < 300:
                return msgspec.json.decode(body or b"null", type=kind)
            problem = msgspec.json.decode(body, type=_Problem)
        except ValueError:
            problem = None
        if status >= 500:
            raise ServerUnreachableError(f"{where} answered {status}" + (f": {problem.message}" if problem else ""))
        if 300 <= status < 400:
            raise ConfigurationError(f"{where} redirects, and a token is not sent on; give the final address")
        if problem is None:
            raise ConfigurationError(f"{where} answered {status}, and not as `interlock serve` does; check the address")
        if status == 401:
            raise InterlockError(f"{where} refused the token: it is wrong, revoked or expired", code=problem.code)
        raise InterlockError(problem.message, code=problem.code)


class _Problem(msgspec.Struct):
    code: ErrorCode
    message: str


def _parsed(url: str) -> SplitResult:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_plain = url.isascii() and " " not in url and not ("@" in parts.netloc or parts.query or parts.fragment)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1"))
    except ValueError:
        pass
    # It is not repeated, since it may hold a password, or be the token.
    raise ConfigurationError(f"{URL_VARIABLE} must be like https://HOST or http://HOST:8000, with no user or query")


class Patience:
    """Paces the asking again. Until the server has `accepted` something, there is none for its absence."""

    def __init__(self, timeout: float | None, *, accepted: bool = False) -> None:
        self.accepted = accepted
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._pause = 0.05

    @property
    def left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def wait(self) -> float:
        return min(self.left, _WAIT if self.accepted else _FIRST_WAIT)

    def pause_after(self, error: ServerUnreachableError) -> float:
        if not (self.accepted and self.left):
            raise error
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        return min(self._pause, self.left)


def exchange(method: str, *path: str, body: object = None, wait: float | None = None) -> Exchange:
    """Raises `ValueError` for a body that JSON cannot hold exactly."""
    target = "/".join(["/v1", *(quote(part, safe="") for part in path)]) + ("" if wait is None else f"?wait={wait:.3f}")
    content = None if body is None else json.dumps(msgspec.to_builtins(body), allow_nan=False).encode()
    return Exchange(method, target, content, wait or 0)


def new_ticket() -> str:
    return os.urandom(16).hex()


class CallRoutes:
    def __init__(self, gateway: str) -> None:
        if not gateway.strip():
            raise ConfigurationError("name the gateway, as in Gateway(NAME)")
        self._calls = "gateways", gateway.strip(), "calls"

    def make(self, call: OutsideCall, wait: float) -> Exchange:
        return exchange("POST", *self._calls, body=call, wait=wait)

    def withdraw(self, run_id: str) -> Exchange:
        return exchange("DELETE", *self._calls, run_id)._replace(wait=GRACE)

    def keep_alive(self, run_id: str, ticket: str) -> Exchange:
        return exchange("POST", *self._calls, run_id, "alive", body={"ticket": ticket})

    def report(self, run_id: str, outcome: Outcome) -> Exchange:
        return exchange("POST", *self._calls, run_id, "outcome", body=_fitted(outcome))._replace(wait=GRACE)


def fits(outcome: Outcome) -> bool:
    try:
        check_nesting("the outcome", {"data": outcome.data})
        content = json.dumps(msgspec.to_builtins(outcome), allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError, InterlockError):
        return False
    return len(content) < MAX_OUTCOME_BYTES - 1000


def _fitted(outcome: Outcome) -> Outcome:
    """That the call has ended matters more than its data, and than the end of its text."""
    outcome = structs.replace(outcome, text=storable(outcome.text))
    short = outcome.text if len(outcome.text) <= SHORT_TEXT else outcome.text[:SHORT_TEXT] + " [cut short]"
    attempts = (
        structs.replace(outcome, text=text, data=data)
        for data in (outcome.data, None)
        for text in (outcome.text, short)
    )
    return next(filter(fits, attempts))


@dataclass
class Running:
    """A call that its caller is running. Set what came of it before the block ends."""

    ticket: str
    text: str = ""
    failed: bool = False
    data: Any = None

    def outcome(self, raised: BaseException | None = None) -> Outcome:
        if raised is None:
            return Outcome(self.ticket, self.text, self.failed, self.data)
        # An interruption or a timeout says nothing of whether the action happened.
        unknown = isinstance(raised, OutcomeUnknownError | TimeoutError) or not isinstance(raised, Exception)
        return Outcome(self.ticket, self.text or f"{type(raised).__name__}: {raised}", True, self.data, unknown)


def never_ran(call: OutsideCall) -> Outcome:
    return Outcome(call.ticket, "Not run: its caller left just as it was approved.", failed=True)


def time_to_report(raised: BaseException | None) -> float:
    """A program that is being stopped tries once."""
    return _REPORT_WITHIN if raised is None or isinstance(raised, Exception) else 0


@contextmanager
def reporting(run_id: str) -> Iterator[None]:
    """The call has run, so its caller keeps the result even if the server never hears of it."""
    try:
        yield
    except InterlockError as error:
        import logging  # slow to import, and seldom needed

        logging.getLogger("interlock.gate").warning("The outcome of %s was not recorded: %s", run_id, error)
