"""`interlock exec`: one command, run once, after its approval."""

import math
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from interlock.gateway.hooks.answering import STOPPING
from interlock.gateway.remote import Remote
from interlock.gateway.wire import TOKEN_VARIABLE, new_ticket
from interlock.schemas.calls import CallResult, CallStatus, OutsideCall, Runner
from interlock.schemas.errors import ErrorCode

# As `env` and `timeout` use them.
NOT_RUN, CANNOT_START, NOT_FOUND, SIGNALLED = 125, 126, 127, 128


def execute(
    remote: Remote, argv: list[str], *, key: str | None, timeout: float | None, tell: Callable[[str], None]
) -> int:
    """Gives the exit status. If it raises, the command has not run here."""
    call, relay = _call_of(argv, key), _Relay()
    tell = cache(tell)  # each thing is said once
    with relay.listening():
        result = remote.make(call, timeout=timeout, on_pending=lambda pending: tell(_waiting(pending)))
        if result.status is CallStatus.PENDING:
            if remote.withdraw(result.run_id):
                tell("Not run: it was not allowed to start in time, and is withdrawn.")
                return NOT_RUN
            result = remote.make(call, timeout=0)  # it has started, perhaps for this process and just now
        relay.is_waiting = False
        if result.status is CallStatus.ALLOWED:
            if result.edited:
                tell(f"An approver changed the command to {result.arguments.get('argv')}.")
            with remote.running(call, result) as running:
                status, running.text = _run(result.arguments, remote.server.token, relay, tell)
                running.failed, running.data = status != 0, {"exit_status": status}
            return status
    if result.code == ErrorCode.INVALID_STATE:  # retention has kept only whether it failed
        tell(result.text)
        return int(result.failed)
    if result.status is not CallStatus.DONE:
        tell(result.text)
        return NOT_RUN
    tell(f"Not run again: {result.run_id} has run it. {result.text}")
    recorded = result.data.get("exit_status") if isinstance(result.data, dict) else None
    if isinstance(recorded, int):
        return recorded
    if (typed := result.text.strip()).isdecimal() and int(typed) < 256:  # by a person, for a call in doubt
        return int(typed)
    tell("Its exit status is not known, so it counts as failed.")
    return 1


def _call_of(argv: list[str], key: str | None) -> OutsideCall:
    """The place is part of what makes two calls one. A CI step may be run again anywhere, so a keyed call has none."""
    where = {"host": socket.gethostname(), "cwd": os.getcwd()} if key is None else {}
    return OutsideCall(
        tool="exec",
        arguments={"argv": argv},
        ticket=new_ticket(),
        runner=Runner.CALLER,
        key=key,
        place=":".join(where.values()),
        metadata=where,
    )


def _waiting(pending: CallResult) -> str:
    return f"Waiting for a person ({pending.request_id})." if pending.request_id else f"Waiting for {pending.run_id}."


def _run(arguments: dict[str, Any], token: str, relay: "_Relay", tell: Callable[[str], None]) -> tuple[int, str]:
    argv, status = arguments.get("argv"), NOT_RUN
    environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE and token not in value}
    try:
        if len(arguments) != 1 or not (isinstance(argv, list) and argv and all(isinstance(each, str) for each in argv)):
            raise ValueError("the approved arguments must be only argv, a list of text")
        if relay.missed:
            raise ValueError("it was stopped just as it was approved")
        child = subprocess.Popen(argv, env=environment, close_fds=False)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError):
            status = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_START
        tell(text := f"Not run: {error}.")
        return status, text
    relay.pass_to(child)
    # With a timeout it polls. A blocking wait would sleep through a signal that the kernel gave to another thread.
    if (status := child.wait(math.inf)) < 0:
        return SIGNALLED - status, f"It was ended by signal {-status}."
    return status, f"It exited with {status}."


class _Relay:
    """A signal ends the wait for an approval. After that it is the command's."""

    def __init__(self) -> None:
        self.is_waiting = True
        self.missed: list[int] = []
        self._child: subprocess.Popen[bytes] | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        heard = (*STOPPING, signal.SIGUSR1, signal.SIGUSR2)
        # What is ignored, as under nohup, stays so for the command too.
        before = {each: signal.signal(each, self._hear) for each in heard if signal.getsignal(each) != signal.SIG_IGN}
        try:
            yield
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)

    def pass_to(self, child: subprocess.Popen[bytes]) -> None:
        self._child = child
        for number in self.missed:
            child.send_signal(number)

    def _hear(self, number: int, _: object) -> None:
        if self.is_waiting:
            self.is_waiting = False  # so that a second signal does not cut the withdrawal short
            raise SystemExit(f"stopped by {signal.Signals(number).name}")
        if self._child is None:
            self.missed.append(number)
        elif not (number in (signal.SIGINT, signal.SIGQUIT) and _has_the_keyboard()):
            self._child.send_signal(number)


def _has_the_keyboard() -> bool:
    """Then the command got the Ctrl-C too, and many take a second one as an order to skip their clean-up."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
