"""The client of a gateway's routes, when a server or a caller goes away."""

import asyncio
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from interlock import Answer, ConfigurationError
from interlock.gateway import remote_async
from interlock.gateway.remote import Remote
from interlock.gateway.wire import Server, new_ticket
from interlock.schemas.calls import OutsideCall, Runner
from tests.channels.web.served import Served
from tests.gate.conftest import Desk
from tests.support.kit import ended
from tests.support.servers import unused_port
from tests.support.waiting import until


def shell_call():
    return OutsideCall(tool="shell", ticket=new_ticket(), runner=Runner.CALLER)


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("", "t", "set INTERLOCK_URL"),
        ("localhost", ' "" ', "set INTERLOCK_TOKEN"),
        ("localhost", "dummy\nHeader: x", "character"),
        ("redis://localhost", "t", "must be like"),
        ("http://eve:dummy@localhost", "t", "must be like"),
        ("localhost:port", "t", "must be like"),
    ],
)
def test_a_wrong_setting_is_named_and_not_repeated(url, token, cause):
    with pytest.raises(ConfigurationError, match=cause) as raised:
        Server.at(url, token)
    assert "dummy" not in str(raised.value)


def test_a_redirect_is_not_followed():
    paths = []

    class Redirecting(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path.partition("?")[0])
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Redirecting) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        remote = Remote("support", url=f"127.0.0.1:{server.server_port}/base/", token="t")
        for make in (remote.make, lambda call: asyncio.run(remote_async.make(remote, call))):
            with pytest.raises(ConfigurationError, match="redirects"):
                make(shell_call())
        server.shutdown()
    assert paths == ["/base/v1/gateways/support/calls"] * 2


def test_a_deadline_leaves_the_request_open_and_an_interruption_withdraws_it(desk):
    def interrupt(_):
        raise KeyboardInterrupt

    remote = Remote("support", url=desk.url, token=desk.token)
    pending = remote.make(shell_call(), timeout=0.05)
    assert (pending.status, until(desk.client.pending)[0].run_id) == ("pending", pending.run_id)
    with pytest.raises(KeyboardInterrupt):
        remote.make(shell_call(), timeout=0.05, on_pending=interrupt)
    assert ended(desk.client, pending.run_id).status == "cancelled"


def test_a_wait_and_a_report_ride_out_a_restart_of_the_server(fleet):
    fleet.start("gate_desk", lease=10)
    port, accepted = unused_port(), threading.Event()
    servers = [Served(fleet, "gate_desk", port)]

    def kill():
        servers[-1].process.kill()
        servers[-1].process.wait()

    def work():
        remote, call = Remote("support", url=desk.url, token=desk.token), shell_call()
        with remote.running(call, remote.make(call, on_pending=lambda _: accepted.set())) as running:
            kill()
            running.text = "it ran"

    with closing(Desk(servers[0])) as desk:
        working = desk.pool.submit(work)
        assert accepted.wait(30)
        kill()
        servers.append(Served(fleet, "gate_desk", port))
        run_id = desk.decide(True).run_id
        servers[-1].process.wait(30)
        Served(fleet, "gate_desk", port)
        working.result(30)
        assert ended(desk.client, run_id).final_output == "it ran"


DYING = """
import os, signal
from interlock.gate import Gate

@Gate("support").guard
def refund(order: str) -> str:
    print("refunding", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

print(refund("A"))
"""


def test_a_killed_caller_is_in_doubt_and_a_slow_one_is_not(fleet, monkeypatch):
    monkeypatch.setattr("interlock.gateway.wire.ALIVE_EVERY", 0.05)
    fleet.start("gate_desk", lease=10, TEST_CALLERS_LEASE_MS="2000")
    finish = threading.Event()

    def program():
        return subprocess.run([sys.executable, "-c", DYING], env=desk.env, capture_output=True, text=True).stdout

    with closing(Desk(Served(fleet, "gate_desk"))) as desk:
        slow = desk.pool.submit(desk.gate.guard(lambda: finish.wait(60), name="slow"))
        desk.decide(True)
        assert desk.deciding(program, True) == "refunding\n"
        again = desk.pool.submit(program)
        [doubt] = until(desk.client.pending)
        assert (doubt.kind, doubt.tool_name) == ("in_doubt", "refund")
        finish.set()
        assert slow.result(30) is True
        desk.decide(Answer("it went through"))
        assert again.result(30) == "it went through\n"
