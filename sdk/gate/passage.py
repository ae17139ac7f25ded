"""One call's way through a gateway: ask, run once, report. Every framework's middleware stands on this."""

from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from interlock.agents.tools.signature import Signature
from interlock.agents.values.scrubbing import scrub
from interlock.agents.values.secrets import Path, find_secrets, find_strays, has_secrets, without_secret_defaults
from interlock.agents.values.typed import from_json, to_json
from interlock.gate.errors import CallBlockedError, CallFailedError
from interlock.gate.hiding import Hidden
from interlock.gate.recording import rebuilt, recorded
from interlock.gateway import remote_async
from interlock.gateway.remote import Remote
from interlock.gateway.wire import SHORT_TEXT, Running, fits, new_ticket
from interlock.schemas.calls import CallResult, CallStatus, Outcome, OutsideCall, Runner
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.errors import ErrorCode, InterlockError
from interlock.schemas.exact import exactly, read_exactly

_PAUSED, _NOT_KEPT = {"paused": True}, {"kept": False}
_under_way: dict[str, "Passage"] = {}


class Approved(NamedTuple):
    """What to run with, as JSON and as typed values. `edit` tells a model of an approver's change."""

    arguments: dict[str, Any]
    values: dict[str, Any]
    edit: str

    def noted(self, result: Any) -> Any:
        return f"{result}\n\n{self.edit}" if self.edit and isinstance(result, str) else result


@dataclass(frozen=True, kw_only=True)
class Wish:
    """A call, as a framework has it. `key` is asked for once the arguments are as people will see them."""

    tool: str
    signature: Signature
    arguments: Any
    key: Callable[[dict[str, Any]], object]
    thread: str = ""
    returns: Any = Any
    secrets: Collection[Any] = ()
    pauses: tuple[type[BaseException], ...] = ()  # with which the framework leaves a function, to start it again later
    describe: Callable[[Any], tuple[str, bool]] = lambda value: (text_of(value), False)  # its text, and if it failed


def text_of(value: Any) -> str:
    with suppress(TypeError, ValueError):
        return value if isinstance(value, str) else dumps(to_json(value))
    return f"a {type(value).__name__}"


def signature_from(tool: str, schema: dict[str, Any]) -> Signature:
    """For a tool whose framework converts the arguments. Rules must not see "false" where it will get a bool."""
    return Signature(tool, lambda: None, without_secret_defaults(schema))


class Passage:
    def __init__(self, remote: Remote, wish: Wish) -> None:
        self._remote, self._wish = remote, wish
        with self._fitting("the arguments do not fit", wish.arguments):
            self.bound = wish.signature.bind(exactly(wish.arguments))
            schema, arguments = wish.signature.schema, self.bound.arguments
            if has_secrets(schema) and (strays := find_strays(schema, arguments)):
                raise ValueError(f"there is no parameter {'.'.join(map(str, next(iter(strays))))}")
        self._hidden = Hidden(schema, arguments, remote.server.token, wish.secrets)
        self._key = wish.key(self._hidden.shown)

    def run(self, function: Callable[[Approved], Any]) -> Any:
        with self._calls() as calls:
            for call in calls:
                with _asking():
                    result = self._remote.make(call)
                if result.data != _PAUSED:
                    break
            if result.status is not CallStatus.ALLOWED:
                return self._without_running(result)
            with self._remote.running(call, result) as running, self._noting_errors(running):
                return self._noted(running, function(self._approved(result)))

    async def arun(self, function: Callable[[Approved], Awaitable[Any]]) -> Any:
        with self._calls() as calls:
            for call in calls:
                with _asking():
                    result = await remote_async.make(self._remote, call)
                if result.data != _PAUSED:
                    break
            if result.status is not CallStatus.ALLOWED:
                return self._without_running(result)
            async with remote_async.running(self._remote, call, result) as running:
                with self._noting_errors(running):
                    return self._noted(running, await function(self._approved(result)))

    @contextmanager
    def _calls(self) -> Iterator[Iterator[OutsideCall]]:
        """A function that paused has used its approval, so starting it again is another call."""
        wish, key = self._wish, self._key
        what = fingerprint(wish.tool, self._hidden.shown)
        is_first = _under_way.setdefault(what, self) is self
        if key is None and not is_first:  # or it would join its twin, and never run
            key = new_ticket()
        try:
            yield (
                OutsideCall(
                    tool=wish.tool,
                    arguments=self._hidden.shown,
                    ticket=new_ticket(),
                    runner=Runner.CALLER,
                    key=None if key is None else fingerprint(key, pauses),
                    thread=wish.thread,
                )
                for pauses in count()
            )
        finally:
            if is_first:
                del _under_way[what]

    def _approved(self, result: CallResult) -> Approved:
        """A default is shown, but not passed on: it may not fit its own type, as in `note: str = None`."""
        bound, edit = self.bound, ""
        if result.edited:
            with self._fitting("an approver's edit does not fit", bound.arguments):
                edited = self._hidden.restored(result.arguments)
                kept: dict[Path, Any] = {
                    (name,): value for name, value in edited.items() if bound.defaults.get((name,), ...) == value
                }
                bound = self._wish.signature.bind(_without(kept, edited), kept)
            edit = f"An approver changed the arguments. It ran with: {dumps(result.arguments)}"
        return Approved(_without(bound.defaults, bound.arguments), bound.values, edit)

    def _noted(self, running: Running, value: Any) -> Any:
        text, running.failed = self._wish.describe(value)
        running.text, data = scrub([text, recorded(value, self._wish.returns)], self._hidden.values)
        # With no data at all, a replay would take the text for a person's answer.
        running.data = data if data and fits(Outcome("", running.text[: 2 * SHORT_TEXT], data=data)) else _NOT_KEPT
        return value

    def _without_running(self, result: CallResult) -> Any:
        if result.status is CallStatus.BLOCKED:
            code = next((each for each in ErrorCode if each == result.code), None)
            raise CallBlockedError(result.text, code=code).of_run(result.run_id)
        returns = self._wish.returns
        ways: list[Callable[[], Any]] = [lambda: rebuilt(result.data, returns)]
        if not (result.failed or result.data):  # a person has typed its result
            ways = [lambda: from_json(read_exactly(result.text), returns), lambda: from_json(result.text, returns)]
            ways += [lambda: from_json(None, returns)] * (returns is type(None))
        for way in ways[::-1] if returns is Any else ways:
            with suppress(Exception):  # the types are the user's
                return way()
        problem = "failed" if result.failed else "its result cannot be made again"
        raise CallFailedError(f"This call has already run, and {problem}: {result.text:.2000}").of_run(result.run_id)

    @contextmanager
    def _noting_errors(self, running: Running) -> Iterator[None]:
        try:
            yield
        except self._wish.pauses:
            running.text, running.data = "It paused, and needs a new approval to start again.", _PAUSED
            raise
        except BaseException as error:
            running.text = scrub(f"{type(error).__name__}: {error}", self._hidden.values)
            raise

    @contextmanager
    def _fitting(self, problem: str, arguments: Any) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            secrets = [*self._wish.secrets, *find_secrets(self._wish.signature.schema, arguments).values()]
            text = f"Not run: {problem}: {scrub(str(error), secrets)}"
            raise CallBlockedError(text, code=ErrorCode.INVALID_ARGUMENTS) from None


def _without(paths: Collection[Path], arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if (name,) not in paths}


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except InterlockError as error:
        raise CallBlockedError(f"Not run ({error.code}): {error}", code=error.code) from None
