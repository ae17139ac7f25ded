"""What a token reaches over HTTP and in the inbox, and the routes for calls themselves."""

import asyncio
import hashlib
import json
import socket
import time
from urllib.parse import urlsplit

import mcp
import pytest

from interlock import Answer, Approve, Grant, Reject, Scope
from interlock.broker.transport.loop_thread import client_loop
from interlock.schemas.tokens import Right
from tests.channels.inbox.conftest import Visitor
from tests.channels.web.served import PLAIN_HTTP
from tests.channels.web.test_api import refusal
from tests.gateway.kit import head_of, parked
from tests.sdk.cli.shell import SCRIPTS, Shell
from tests.support.files import PNG
from tests.support.kit import ended
from tests.support.waiting import until

CALL = {"tool": "shell", "ticket": "t", "runner": "caller"}
CALLS = "/v1/gateways/support/calls"
BODIES = {
    "submit_run": {"agent": "vault-agent", "input": "go"},
    "ask": {"policy": "vault-policy", "action": "Open"},
    "ask_question": {"policy": "vault-policy", "question": "Which?"},
    "decide": {"verdict": "approve"},
    "make_call": CALL,
    "keep_call_alive": {"ticket": "t"},
    "report_call": {"ticket": "t"},
}
LISTS = {"list_runs", "list_pending", "list_grants", "list_policies"}


def every_route(caller, **ids):
    """From the server's own document, so that a new route is tried too."""
    for path, methods in caller.get("/v1/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            name = operation["operationId"]
            body = BODIES.get(name)
            if name == "decide_many":
                body = {"verdict": "approve", "requests": {ids["request_id"]: ids["request_digest"]}}
            yield name, caller.request(method, path.format(agent="vault-agent", **ids), params={"wait": 0}, json=body)


@pytest.fixture
def vault(desk):
    """The ids of a waiting run, call and ask, and of a grant, that are Ann's own or hers to decide."""
    client, ann = desk.client, desk.caller("ann", "call")
    bob, granted = desk.caller("bob", "call"), CALL | {"tool": "granted", "runner": "host"}
    desk.deciding(lambda: bob.post("/v1/gateways/vault-gateway/calls", json=granted), Approve(grant=Grant(600)))
    client.submit("vault-agent", "go", files=[PNG], scope=Scope(desk.tenant, "bob"))
    ann.post("/v1/gateways/vault-gateway/calls?wait=0", json=CALL)
    ann.post("/v1/asks", json=BODIES["ask"])
    until(lambda: len(client.pending()) == 3)
    shared = {"grant_id": client.grants.list()[0].id, "digest": hashlib.sha256(PNG.data).hexdigest()}
    return [
        shared | {"run_id": each.run_id, "request_id": each.id, "request_digest": each.digest}
        for each in sorted(client.pending(), key=lambda each: each.agent != "vault-agent")
    ]


def assert_untouched(desk):
    assert (len(desk.client.pending()), len(desk.client.grants.list()), len(desk.client.runs())) == (3, 1, 4)


def test_only_keeps_every_right_from_everything_else(desk, vault):
    rights = set(Right) - {Right.METRICS, Right.CHAT}
    ann = desk.caller("ann", *rights, only=["support", "helper", "deploys"])
    for ids in vault:
        for name, response in every_route(ann, gateway="vault-gateway", **ids):
            if name in LISTS:
                assert response.json() == (["deploys"] if name == "list_policies" else []), name
            elif name in ("get_usage", "export_usage"):
                assert (response.status_code, "vault" in response.text) == (200, False), name
            elif name == "decide_many":
                assert [each["outcome"] for each in response.json().values()] == ["unknown_request"]
            else:
                assert response.status_code in (404, 422), name
                assert response.json()["code"].startswith("unknown_"), name
                assert "vault" not in response.json()["message"].partition(";")[2], name
        assert ann.delete(f"{CALLS}/{ids['run_id']}").status_code == 404
    for query in ("runs?agent=vault-agent", "runs?user=bob", "runs?status=interrupted", "requests?tool=deploy"):
        assert ann.get(f"/v1/{query}").json() == []
    assert ann.get("/metrics").status_code == 403
    assert_untouched(desk)

    file = "/v1/runs/{run_id}/files/{digest}".format(**vault[0])
    assert desk.caller("ann", "read", only=["vault-agent"]).get(file).content == PNG.data
    run_id, request_id = desk.served.paused(desk.caller("bob", "submit", only=["helper"]), "helper")
    assert [each["run_id"] for each in ann.get("/v1/runs").json()] == [run_id]
    assert ann.post(f"/v1/requests/{request_id}/decision", json=BODIES["decide"]).json()["outcome"] == "accepted"


def test_only_holds_in_the_inbox(desk, vault):
    token = desk.caller("root", "read", "decide", "operator", "audit", only=["support"]).issued.secret
    with Visitor(base_url=desk.url, follow_redirects=True, **PLAIN_HTTP) as visitor:
        assert visitor.sign_in(desk.token).status_code == 403
        home = visitor.sign_in(token)
        assert home.url.path == "/"
        for ids in vault:
            request, digest = ids["request_id"], ids["request_digest"]
            pages = [visitor.get(path) for path in ("/", "/runs", "/grants", f"/selection?request={request}")]
            pages.append(visitor.submit(home, "/selection", verdict="approve", **{request: digest}))
            assert [(page.status_code, "vault" in page.text) for page in pages] == [(200, False)] * 5
            refused = [
                *(visitor.get(path) for path in (f"/runs/{ids['run_id']}", f"/requests/{request}")),
                visitor.get(f"/requests/{request}/edit"),
                visitor.submit(home, f"/requests/{request}", verdict="approve", digest=digest),
                visitor.submit(home, f"/requests/{request}/edit", digest=digest),
                visitor.submit(home, "/grants", grant=ids["grant_id"]),
            ]
            assert [(page.status_code, "vault" in page.text) for page in refused] == [(404, False)] * 6
        assert "vault" in visitor.sign_in(desk.caller("root", "read").issued.secret).text
    assert_untouched(desk)


def test_the_call_right_can_only_call_ask_and_withdraw_its_own(desk, vault):
    root = desk.caller("root", "call")  # an approver of all of these
    for ids in vault:
        answers = {name: each.status_code for name, each in every_route(root, gateway="vault-gateway", **ids)}
        assert {name: status for name, status in answers.items() if status != 403} == {
            **dict.fromkeys(["ask", "ask_question", "make_call"], 202),
            **dict.fromkeys(["get_ask", "withdraw_ask", "keep_call_alive", "report_call", "withdraw_call"], 404),
            "list_policies": 200,
        }
    assert all(desk.client.request(ids["request_id"]).settlement is None for ids in vault)

    call = desk.eve.post(f"{CALLS}?wait=0", json=CALL).json()["run_id"]
    ask = desk.eve.post("/v1/asks", json={"policy": "deploys", "action": "Go"}).json()["run_id"]
    assert desk.eve.delete(f"{CALLS}/{call}").status_code == 204
    assert desk.eve.post(f"/v1/asks/{ask}/withdraw").is_success
    assert [ended(desk.client, run_id).status for run_id in (call, ask)] == ["cancelled"] * 2
    assert refusal(desk.caller("eve", "submit").post(CALLS, json=CALL)) == (403, "forbidden")


def test_bad_bodies_make_no_call(desk):
    changes = [
        {"tool": ""},
        {"tool": "a b"},
        {"ticket": ""},
        {"runner": "me"},
        {"arguments": []},
        {"key": ""},
        {"x": 1},
    ]
    bodies = [json.dumps(CALL | change) for change in [*changes, {"arguments": {"n": float("nan")}}]]
    for body in [*bodies, "", "[]", "{", b"\xff", '{"tool": "a", "tool": "b", "ticket": "t"}']:
        assert refusal(desk.eve.post(CALLS, content=body)) == (400, "bad_request"), body
    assert refusal(desk.eve.post(f"{CALLS}?wait=61", json=CALL)) == (400, "bad_request")
    assert refusal(desk.eve.post(CALLS, json=CALL | {"arguments": {"a": "x" * 2**21}})) == (413, "too_large")
    assert desk.client.runs() == []


def test_an_outcome_is_taken_only_from_the_ticket_that_ran_it(desk):
    allowed = desk.deciding(lambda: desk.eve.post(CALLS, json=CALL).json(), True)
    path = f"{CALLS}/{allowed['run_id']}"
    assert refusal(desk.eve.delete(path)) == (409, "invalid_state")
    assert refusal(desk.eve.post(f"{path}/outcome", json={"ticket": "other"})) == (409, "invalid_state")
    assert refusal(desk.eve.post(f"{path}/outcome", json={"ticket": "t", "text": "x" * 2**21})) == (413, "too_large")
    assert desk.eve.post(f"{path}/outcome", json={"ticket": "t", "text": "ran"}).status_code == 204
    assert ended(desk.client, allowed["run_id"]).final_output == "ran"


def test_nothing_starts_for_a_caller_that_has_disconnected(desk):
    call = {"tool": "deploy", "arguments": {"service": desk.tenant}, "ticket": "t"}
    body, address = json.dumps(call), urlsplit(desk.url)
    head = (
        f"POST {CALLS}?wait=60 HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {desk.token}\r\nContent-Length: {len(body)}"
    )
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        [request] = until(desk.client.pending)
    present_until = client_loop().run(head_of(desk.client, request.run_id)).caller.until / 1000
    until(lambda: time.time() > present_until)
    desk.decide(True)
    parked(desk.client, request.run_id)
    assert desk.eve.get("/v1/policies").is_success
    assert f"deploy {desk.tenant}" not in desk.served.fleet.effects()
    assert desk.eve.post(CALLS, json=call | {"ticket": "again"}).json()["status"] == "done"
    assert desk.served.fleet.effects().count(f"deploy {desk.tenant}") == 1


@pytest.fixture
def shell(desk, tmp_path):
    """The Redis address leads nowhere, so it is the token that is used."""
    with Shell(tmp_path) as shell:
        shell.env |= desk.env | {"REDIS_URL": f"unix://{tmp_path}/none"}
        yield shell


def test_ask_works_with_a_token(desk, shell):
    done = desk.deciding(
        lambda: shell.in_a_process("ask", "deploys", "Deploy 🚀", "--detail", "v=2", "--idempotency-key", "é"), True
    )
    assert (done.returncode, desk.asked[0].scope.user, desk.asked[0].question.details) == (0, "eve", {"v": "2"})
    no = desk.deciding(lambda: shell.in_a_process("ask", "deploys", "Deploy"), Reject("not today"))
    assert (no.returncode, "rejected by ann: not today" in no.stderr) == (1, True)
    assert shell.json("ask", "deploys", "Deploy", "--timeout", "0.1", status=1)["status"] == "timed_out"
    until(lambda: not desk.client.pending())

    step = shell.start("ask", "deploys", "Deploy")
    [request] = until(desk.client.pending)
    step.process.terminate()
    assert (step.process.wait(30), ended(desk.client, request.run_id).status) == (143, "cancelled")
    assert "use one of: deploys\n" in shell("mcp", "--policy", "vault-policy").stderr
    assert shell("ask", "deploys", "Deploy", "--user", "ann").returncode == 2


def test_mcp_works_with_a_token(desk, shell):
    flags = ["mcp", "--policy", "deploys"]
    server = mcp.StdioServerParameters(command=str(SCRIPTS / "interlock"), args=flags, cwd=shell.folder, env=shell.env)

    async def converse():
        async with mcp.Client(server) as client:
            return [
                (await client.call_tool(tool, arguments)).structured_content[field]
                for tool, arguments, field in [
                    ("request_authorization", {"action": "Deploy"}, "approved"),
                    ("ask_human", {"question": "Where?", "options": ["eu", "us"]}, "answer"),
                    ("ask_human", {"question": "Why?"}, "answer"),
                ]
            ]

    assert desk.deciding(lambda: asyncio.run(converse()), True, Answer("eu"), Answer("so")) == [True, "eu", "so"]
    assert [option.id for option in desk.asked[1].question.options] == ["eu", "us"]
