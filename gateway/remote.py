"""A blocking client of a gateway's HTTP routes. A hook imports it for every call, so it imports little."""

import http.client
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from types import NoneType
from typing import TypeVar

from interlock.gateway import wire
from interlock.gateway.wire import CallRoutes, Exchange, Patience, Running, Server, ServerUnreachableError
from interlock.schemas.calls import CallResult, CallStatus, Outcome, OutsideCall, Runner
from interlock.schemas.errors import ErrorCode, InterlockError

T = TypeVar("T")


def send(server: Server, exchange: Exchange, kind: type[T]) -> T:
    """One request. `http.client` follows no redirect."""
    connect = http.client.HTTPSConnection if server.url.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(connect(server.url.netloc, timeout=wire.GRACE)) as connection:
            connection.request(exchange.method, server.url.path + exchange.path, exchange.body, server.headers)
            connection.sock.settimeout(exchange.wait + wire.GRACE)
            with connection.getresponse() as response:
                status, body = response.status, response.read()
    except (OSError, http.client.HTTPException) as error:
        raise server.unreachable(error) from None
    return server.read(status, body, kind)


class Remote:
    """One gateway. Whatever goes wrong is an `InterlockError`, whose text is for the agent to read."""

    def __init__(self, gateway: str, *, url: str | None = None, token: str | None = None) -> None:
        self.server = Server.at(url, token)
        self.routes = CallRoutes(gateway)

    def make(
        self,
        call: OutsideCall,
        *,
        timeout: float | None = None,
        on_pending: Callable[[CallResult], object] | None = None,
    ) -> CallResult:
        """Asks until the call is settled. After `timeout` seconds it is returned as pending, and its request stays.

        An interruption, such as Ctrl-C, withdraws it. Raises `ValueError` for arguments that are not JSON.
        """
        patience, result = Patience(timeout), None
        try:
            while result is None or (result.status is CallStatus.PENDING and patience.left):
                result = self._insist(lambda: self.routes.make(call, patience.wait), CallResult, patience)
                patience.accepted = True
                if on_pending and result.status is CallStatus.PENDING:
                    on_pending(result)
        except (KeyboardInterrupt, SystemExit):
            self.abandon(call, result)
            raise
        return result

    def withdraw(self, run_id: str) -> bool:
        """False if the call has started."""
        try:
            send(self.server, self.routes.withdraw(run_id), NoneType)
        except InterlockError as error:
            if error.code is not ErrorCode.INVALID_STATE:
                raise
            return False
        return True

    @contextmanager
    def running(self, call: OutsideCall, allowed: CallResult) -> Iterator[Running]:
        """Keeps an allowed call of a `Runner.CALLER` alive while the block runs it, then reports what came of it."""
        running, over, raised = Running(call.ticket), threading.Event(), None

        def keep_alive() -> None:
            while not over.wait(wire.ALIVE_EVERY):
                with suppress(InterlockError):
                    send(self.server, self.routes.keep_alive(allowed.run_id, call.ticket), NoneType)

        threading.Thread(target=keep_alive, name="interlock-keep-alive", daemon=True).start()
        try:
            yield running
        except BaseException as error:
            raised = error
            raise
        finally:
            with wire.reporting(allowed.run_id):
                try:
                    self._report(allowed.run_id, running.outcome(raised), wire.time_to_report(raised))
                finally:
                    over.set()

    def _report(self, run_id: str, outcome: Outcome, timeout: float) -> None:
        report = self.routes.report(run_id, outcome)
        self._insist(lambda: report, NoneType, Patience(timeout, accepted=True))

    def abandon(self, call: OutsideCall, known: CallResult | None) -> None:
        """Withdraws a call that is given up in mid-wait, if the server can be reached."""
        with suppress(InterlockError):
            run_id = (known or send(self.server, self.routes.make(call, 0), CallResult)).run_id
            if not self.withdraw(run_id) and call.runner is Runner.CALLER:
                self._report(run_id, wire.never_ran(call), 0)

    def _insist(self, exchange: Callable[[], Exchange], kind: type[T], patience: Patience) -> T:
        while True:
            try:
                return send(self.server, exchange(), kind)
            except ServerUnreachableError as error:
                time.sleep(patience.pause_after(error))
