"""`/mcp/NAME` and `interlock connect`, with the official Python client."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from mcp import MCPError

from interlock import Approve, Context, Policy, Reject, ToolResponse, tool
from interlock.gateway.mcp import server
from tests.channels.web.served import PLAIN_HTTP
from tests.gateway.kit import parked
from tests.gateway.mcp.kit import NEW, OLD, calling, text_of
from tests.support import files
from tests.support.kit import PATIENCE, ended
from tests.support.waiting import until

every_way = pytest.mark.parametrize(("way", "mode"), [(w, m) for w in ("over_http", "over_stdio") for m in (OLD, NEW)])


@every_way
def test_a_call_is_approved_edited_rejected_or_approved_after_its_client_gave_up(site, refund, refunds, way, mode):
    site = site(refund)
    caller = getattr(site, way)(mode)
    assert caller.client.protocol_version == {OLD: "2025-11-25", NEW: "2026-07-28"}[mode]
    assert caller.tools()["refund"].description == "Refund an order."

    def decided(decision):
        waiting = caller.start("refund", order="A 🎁")
        site.decide(decision)
        return waiting.result(PATIENCE)

    approved, edited, rejected = map(decided, (True, Approve({"order": "B"}), Reject("too much")))
    assert (approved.is_error, text_of(approved)) == (False, "refunded A 🎁")
    assert text_of(edited) == 'refunded B\n[An approver edited this call. It ran with these arguments: {"order":"B"}]'
    assert rejected.is_error and "too much" in text_of(rejected)

    caller.progress.clear()
    waiting, request = caller.start("refund", order="late"), site.request()
    until(lambda: any(request.id in message for _, message in caller.progress))
    waiting.cancel()
    caller.turn()
    site.decide(True)
    parked(site.client, request.run_id)
    assert refunds == ["A 🎁", "B"]
    assert text_of(caller.call("refund", order="late")) == "refunded late"
    assert refunds == ["A 🎁", "B", "late"]


def test_a_held_call_has_rising_progress_and_is_then_pending(site, refund, refunds, monkeypatch):
    monkeypatch.setattr(server, "TICK", 0.01)
    site = site(refund, hold=0.5)
    caller = site.over_http()
    result, request = caller.call("refund", order="A"), site.request()
    assert result.is_error and text_of(result).startswith("Pending.")
    counts = [count for count, _ in caller.progress]
    assert len(counts) > 1 and counts == sorted(set(counts))
    site.decide(True)
    parked(site.client, request.run_id)
    elsewhere = site.over_http(OLD, url=site.another_server()[0])
    until(lambda: text_of(elsewhere.call("refund", order="A")) == "refunded A")
    assert refunds == ["A"]


def test_a_cancellation_reaches_its_own_call_through_another_server(site, refund, refunds):
    site = site(refund)
    cancel, other = {"method": "notifications/cancelled", "params": {"requestId": 1}}, site.another_server()[0]
    with ThreadPoolExecutor() as pool:
        for order, session, expected in (("A", "another", "refunded A"), ("B", "B", "Pending.")):
            waiting = pool.submit(site.post, calling("refund", order=order), mcp_session_id=order)
            site.request()
            assert site.post(cancel, url=other, mcp_session_id=session).status_code == 202
            site.decide(True)
            assert expected in waiting.result().text
    assert refunds == ["A"]


def test_an_identical_call_that_follows_at_once_is_new_on_any_server(site, monkeypatch):
    counted, delivered = [], server._delivered

    async def once_the_next_call_is_in(*what):
        await asyncio.sleep(0.05)
        await delivered(*what)

    monkeypatch.setattr(server, "_delivered", once_the_next_call_is_in)

    @tool(effect="read")
    def count():
        counted.append(1)
        return len(counted)

    site = site(count)
    callers = [site.over_http(), site.over_http(OLD, url=site.another_server()[0])]
    assert [text_of(each.call("count")) for each in callers * 2] == ["1", "2", "3", "4"]


@pytest.mark.parametrize("mode", [OLD, NEW])
@pytest.mark.parametrize("effect", [None, "read"])
def test_a_result_whose_caller_left_is_given_to_the_next_identical_call_unless_it_is_a_read(site, mode, effect):
    started, release = [], threading.Event()

    @tool(effect=effect, requires_confirmation=lambda _: False)
    def slow(ctx: Context):
        started.append(ctx.run_id)
        return release.wait(PATIENCE) and len(started)

    site = site(slow)
    caller = site.over_http(mode)
    waiting = caller.start("slow")
    until(lambda: started)
    waiting.cancel()
    caller.turn()
    release.set()
    ended(site.client, started[0])
    assert [text_of(caller.call("slow")) for _ in range(2)] == (["2", "3"] if effect else ["1", "2"])


def test_a_stopping_server_answers_its_held_calls_with_pending(site, refund):
    site = site(refund)
    waiting = site.over_http().start("refund", order="A")
    site.request()
    site.stop()
    assert text_of(waiting.result(PATIENCE)).startswith("Pending. The server is restarting.")
    assert len(site.client.pending()) == 1


def test_a_function_gives_data_and_files_and_a_policy_hides_tools(site, refund):
    @tool(effect="read")
    def report():
        return ToolResponse("sales", data={"total": 3}, files=[files.PNG, files.PDF])

    caller = site(
        refund, report, policy=lambda scope: Policy(deny_tools=["refund"] * (scope.user == "eve"))
    ).over_http()
    assert {name: each.annotations.read_only_hint for name, each in caller.tools().items()} == {"report": True}
    result = caller.call("report")
    assert [block.type for block in result.content] == ["text", "image", "resource"]
    assert result.structured_content == {"total": 3}
    assert "policy does not allow" in text_of(caller.call("refund", order="A"))


def test_bad_input_blocks_the_call_with_a_reason(site, refund):
    site = site(refund)
    call, reader = calling("refund", order="A"), site.client.tokens.create("bob", rights=["read"]).secret
    twice = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":{"a":1,"a":2}}}'
    for response, status, reason in (
        (site.post(call, authorization="Bearer wrong"), 401, "valid token"),
        (site.post(call, authorization=f"Bearer {reader}"), 403, "lacks the call right"),
        (site.post(call, name="nope"), 404, "it reaches: gate"),
        (site.post(call, name="other"), 404, "it reaches: gate"),
        (site.post(call, origin="https://example.com"), 403, "web page"),
        (site.post(call, origin="http://localhost.example.com"), 403, "web page"),
        (site.post(call, content_type="text/plain"), 415, "application/json"),
        (site.post(call, mcp_protocol_version="2026-07-28"), 400, "_meta"),
        (site.post(twice), 200, "given twice"),
        (site.post("{"), 400, "not usable JSON"),
        (site.post("[]"), 400, "one JSON-RPC request"),
        (site.post(" " * 9_000_000), 413, "the limit is"),
        (site.post(calling("refund", order="x" * 2_000_000)), 200, "the limit is"),
        (site.post(calling("refund", order=[])), 200, "order"),
        (site.post(calling("refnud")), 200, "refnud"),
        (site.post(calling("")), 200, "Not run"),
    ):
        reply = response.json()
        assert (response.status_code, reason in response.text) == (status, True), reply
        assert "error" in reply or reply["result"]["isError"]
    assert not site.client.pending()
    assert site.post({"id": 1, "method": "ping"}, origin="http://localhost:6274").json()["result"] == {}
    assert httpx.delete(f"{site.url}/mcp/gate", headers=bearer(site), **PLAIN_HTTP).status_code == 405


@pytest.mark.parametrize("mode", [OLD, NEW])
def test_the_official_client_shows_why_it_was_refused(site, mode):
    site = site()
    for how, reason in (({"token": "wrong"}, "valid token"), ({"name": "nope"}, "no gateway named")):
        with pytest.RaisesGroup(pytest.RaisesExc(MCPError, match=reason), flatten_subgroups=True, allow_unwrapped=True):
            site.over_http(mode, **how)


def bearer(site):
    return {"Authorization": f"Bearer {site.token}"}


def test_connect_tells_the_agent_of_a_server_that_is_down_and_of_a_wrong_token(site, refund):
    site = site(refund)
    command = [sys.executable, "-m", "interlock.cli", "connect", "gate", "--url", site.url, "--token", "wrong"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:

        def told(line):
            print(line, file=program.stdin, flush=True)
            return json.loads(program.stdout.readline())

        call = json.dumps({"jsonrpc": "2.0"} | calling("refund", order="A"))
        assert "valid token" in told(call)["result"]["content"][0]["text"]
        assert told("{")["error"]["code"] == -32700
        site.stop()
        result = told(call)["result"]
        assert result["isError"] and "Not run: cannot reach" in result["content"][0]["text"]
    assert program.returncode == 0


def test_only_an_app_with_a_gateway_loads_the_sdk_and_without_it_the_other_routes_work(redis_url, namespace):
    program = """
import sys, httpx
from interlock import App, Gateway
from interlock.cli.process.web_server import WebServer

WebServer(App(policies={"p": __import__("interlock").ApprovalPolicy()}), "127.0.0.1", 0)
assert "mcp" not in sys.modules
sys.modules["mcp"] = None
server = WebServer(App(gateways=[Gateway("gate")]), "127.0.0.1", 0)
with server.running():
    for path in ("/mcp/gate", "/v1/gateways/gate/calls"):
        response = httpx.post(server.url + path, trust_env=False)
        print(response.status_code, response.text)
"""
    env = os.environ | {"REDIS_URL": redis_url, "INTERLOCK_NAMESPACE": namespace}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    door, route = done.stdout.splitlines()
    assert door.startswith("501") and "[mcp]" in door and route.startswith("401")
