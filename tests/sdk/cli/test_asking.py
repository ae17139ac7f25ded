"""Asking from outside Python: a shell step, HTTP, and a real MCP client, against one `interlock dev`."""

import asyncio
import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import mcp
import pytest

from interlock import Answer, Client, Reject
from tests.sdk.cli.shell import SCRIPTS, Shell, error_line
from tests.support.fleet import ROOT
from tests.support.waiting import until

APP = """
from interlock import App, ApprovalPolicy
app = App(policies={"deploys": ApprovalPolicy(["alice"])})
"""


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("asking")) as shell:
        (shell.folder / "gates.py").write_text(APP)
        dev = shell.start("dev", "gates:app", "--port", "0").wait_for("worker ready").wait_for("http://")
        shell.url = re.search(r"http://[\d.]+:\d+", dev.output)[0]
        with Client(shell.read(".interlock/redis-url").strip()) as shell.client:
            yield shell


def decide(office, decision):
    (request,) = until(office.client.pending)
    assert office.client.decide(request.id, decision, by="alice").outcome == "accepted"
    return request


@pytest.mark.parametrize(("decision", "status"), [(True, 0), (False, 1)])
def test_the_shell_example_deploys_only_on_approval(office, decision, status):
    step = office.start(ROOT / "examples/gate_shell.sh", "2.4=rc", program="/bin/sh")
    request = decide(office, decision)
    assert (request.question.details, request.scope.user) == ({"version": "2.4=rc"}, "olive")
    assert step.process.wait(30) == status
    assert "by alice" in step.output
    assert ("deploying billing 2.4=rc" in step.output) == decision


def test_a_signal_or_a_timeout_withdraws_the_request(office):
    # Tests that run in the background ignore SIGINT, and the command would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    step = office.start("ask", "deploys", "Deploy")
    signal.signal(signal.SIGINT, before)
    until(office.client.pending)
    step.process.send_signal(signal.SIGINT)
    assert step.process.wait(30) == 130
    assert office.json("ask", "deploys", "Deploy", "--timeout", "0.1", status=1)["status"] == "timed_out"
    until(lambda: not office.client.pending())


def test_a_mistake_never_exits_with_zero(office):
    assert "use one of: deploys" in error_line(office("mcp", "--policy", "deploy"))
    assert office("ask", "deploys", "--help").returncode == 2
    assert office("ask", "deploys", "Deploy", "--detail", "v=1", "--detail", "v=2").returncode == 2


def test_http_opens_a_request_and_tells_only_its_asker_the_outcome(office):
    def call(person, method, path, **options):
        secret = office.client.tokens.create(person, rights=["submit"]).secret
        headers = {"Authorization": f"Bearer {secret}", "Idempotency-Key": "k"}
        return httpx.request(method, f"{office.url}/v1/{path}", headers=headers, timeout=30, trust_env=False, **options)

    body = {"policy": "deploys", "action": "Deploy", "details": {"n": 1}}
    opened = call("ci", "POST", "asks", json=body)
    assert (opened.status_code, opened.json()["approved"]) == (202, False)
    with ThreadPoolExecutor() as pool:
        joined = pool.submit(call, "ci", "POST", "asks?wait=20", json=body)
        assert decide(office, True).scope.user == "ci"
    assert (joined.result().json()["approved"], joined.result().json()["by"]) == (True, ["alice"])
    path = f"asks/{opened.json()['run_id']}"
    assert call("ci", "GET", path).json() == joined.result().json()
    assert call("eve", "GET", path).status_code == 404
    for change, status in (({"action": "Drop"}, 409), ({"policy": "x"}, 422), ({"action": ""}, 400)):
        assert call("ci", "POST", "asks", json=body | change).status_code == status
    assert call("eve", "POST", "runs", json={"agent": "policy.deploys", "input": ""}).status_code == 422


def test_an_mcp_client_reaches_a_person_under_the_flags_policy_and_user(office):
    flags = ["mcp", "--policy", "deploys", "--user", "bot", "--tenant", "acme"]
    server = mcp.StdioServerParameters(
        command=str(SCRIPTS / "interlock"), args=flags, cwd=office.folder, env=office.env
    )

    async def converse():
        async with mcp.Client(server) as client:

            async def call(tool, decision, **arguments):
                result, request = await asyncio.gather(
                    client.call_tool(tool, arguments), asyncio.to_thread(decide, office, decision)
                )
                assert (request.agent, request.scope.tenant, request.scope.user) == ("policy.deploys", "acme", "bot")
                return result.structured_content

            offered = {tool.name: set(tool.input_schema["properties"]) for tool in (await client.list_tools()).tools}
            assert offered == {"ask_human": {"question", "options"}, "request_authorization": {"action", "details"}}
            yes = await call("request_authorization", True, action="Deploy", details={"n": 1}, user="alice")
            assert (yes["approved"], yes["by"]) == (True, ["alice"])
            no = await call("request_authorization", Reject("not today"), action="Deploy")
            assert (no["approved"], no["note"]) == (False, "not today")
            assert (await call("ask_human", Answer("EU"), question="Where?", options=["eu", "us"]))["answer"] == "eu"
            assert (await call("ask_human", Answer("Friday"), question="When?"))["answer"] == "Friday"
            blank = await client.call_tool("ask_human", {"question": " "})
            assert blank.is_error and "not blank" in blank.content[0].text

            abandoned = asyncio.create_task(client.call_tool("request_authorization", {"action": "Deploy"}))
            await asyncio.to_thread(until, office.client.pending)
            abandoned.cancel()
            await asyncio.to_thread(until, lambda: not office.client.pending())

            left_behind = asyncio.create_task(client.call_tool("request_authorization", {"action": "Deploy"}))
            await asyncio.to_thread(until, office.client.pending)
        await asyncio.gather(left_behind, return_exceptions=True)

    asyncio.run(converse())
    until(lambda: not office.client.pending(), timeout=10)


def test_an_mcp_call_with_a_repeated_key_asks_nobody(office):
    command = [SCRIPTS / "interlock", "mcp", "--policy", "deploys", "--timeout", "0.1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=office.folder, env=office.env, text=True, **pipes) as server:

        def call(method, params):
            print(f'{{"jsonrpc": "2.0", "id": 1, "method": "{method}", "params": {params}}}', file=server.stdin)
            server.stdin.flush()
            return server.stdout.readline()

        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        call("initialize", json.dumps(hello))
        twice = '{"env": "production", "env": "test"}'
        for details in (twice, json.dumps(twice)):
            arguments = f'{{"action": "Deploy", "details": {details}}}'
            assert "given twice" in call("tools/call", f'{{"name": "request_authorization", "arguments": {arguments}}}')
