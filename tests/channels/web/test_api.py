"""The JSON API, through a server process and a worker process."""

import base64
import hashlib
import json
import subprocess
import sys
import uuid
from contextlib import closing

import pytest

from interlock import verify_audit
from tests.channels.web.served import RIGHTS, Served, is_ready
from tests.support.files import PDF, PNG
from tests.support.fleet import Fleet
from tests.support.servers import RedisServer
from tests.support.waiting import until

APPROVE = {"verdict": "approve"}
HELLO = {"agent": "echo", "input": "hi"}


@pytest.fixture(scope="module")
def served(redis_server, tmp_path_factory):
    with closing(Fleet(redis_server.url, f"api-{uuid.uuid4().hex}", tmp_path_factory.mktemp("api"))) as fleet:
        fleet.start("api_desk", lease=10)
        served = Served(fleet)
        yield served
        assert "Traceback" not in served.log.read_text()


def refusal(response):
    return response.status_code, response.json()["code"]


def events_in(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))


def routes(run_id, request_id):
    return [
        ("GET", f"/v1/runs/{run_id}", None, "read"),
        ("GET", f"/v1/runs/{run_id}/events", None, "read"),
        ("GET", f"/v1/runs/{run_id}/audit", None, "audit"),
        ("POST", f"/v1/runs/{run_id}/cancel", None, "cancel"),
        ("POST", f"/v1/runs/{run_id}/retry", None, "submit"),
        ("GET", f"/v1/requests/{request_id}", None, "read"),
        ("POST", f"/v1/requests/{request_id}/decision", APPROVE, "decide"),
    ]


def test_lists_take_filters_and_go_on_after_an_id(served):
    ann = served.caller("ann", tenant="pages")
    ids = [ann.post("/v1/runs", json=HELLO).json()["run_id"] for _ in range(3)]
    everything = [each["run_id"] for each in ann.get("/v1/runs?user=ANN&agent=echo").json()]
    assert sorted(everything) == sorted(ids)
    assert [each["run_id"] for each in ann.get(f"/v1/runs?after={everything[0]}&limit=1").json()] == everything[1:2]
    assert ann.get("/v1/runs?user=bob").json() == ann.get("/v1/requests?agent=echo&tool=x").json() == []
    assert refusal(ann.get("/v1/requests?after=nothing")) == (404, "unknown_request")


def test_two_others_approve_a_run_and_the_audit_names_them(served):
    alice, bob, carol, dan = (served.caller(name, tenant="pairs") for name in ("Alice", "bob", "carol", "dan"))
    run_id, request_id = served.paused(alice, "pair")
    (waiting,) = bob.get("/v1/requests").json()
    assert (waiting["id"], waiting["arguments"], waiting["scope"]["user"]) == (request_id, {"service": "api"}, "alice")

    replies = [each.post(f"/v1/requests/{request_id}/decision", json=APPROVE) for each in (alice, bob, carol, dan)]
    assert [(reply.status_code, reply.json()["outcome"]) for reply in replies] == [
        (403, "forbidden"),
        (200, "counted"),
        (200, "accepted"),
        (409, "already_decided"),
    ]
    until(lambda: alice.get(f"/v1/runs/{run_id}").json()["final_output"] == "done")
    settlement = bob.get(f"/v1/requests/{request_id}").json()["settlement"]
    assert (settlement["by"], settlement["channel"]) == (["bob", "carol"], "http")
    assert verify_audit(alice.get(f"/v1/runs/{run_id}/audit").json()) == []
    assert [run["run_id"] for run in alice.get("/v1/runs?status=completed&agent=pair").json()] == [run_id]
    assert alice.get("/v1/runs?status=failed").json() == []


def test_only_an_operator_decides_where_no_approvers_are_listed(served):
    alice, operator = served.caller(), served.caller("olive", "decide", "operator")
    path = f"/v1/requests/{served.paused(alice)[1]}/decision"
    assert refusal(served.caller("bob").post(path, json=APPROVE)) == (403, "forbidden")
    assert refusal(operator.post(path, json=APPROVE | {"arguments": {"service": 5}})) == (422, "invalid")
    assert refusal(operator.post(path, json=APPROVE | {"digest": "other"})) == (422, "invalid")
    assert refusal(operator.post(path, json={"verdict": "reject", "arguments": {}})) == (400, "bad_request")
    edit = {"json": APPROVE | {"arguments": {"service": "edited"}}, "headers": {"Idempotency-Key": "k"}}
    assert [operator.post(path, **edit).json()["outcome"] for _ in range(2)] == ["accepted", "accepted"]
    until(lambda: "deploy edited" in served.fleet.effects())


def test_a_decision_with_a_repeated_key_decides_nothing(served):
    operator = served.caller("olive", *RIGHTS, "operator")
    run_id, request_id = served.paused(operator)
    for body in (
        '{"verdict": "reject", "verdict": "approve"}',
        '{"verdict": "approve", "arguments": {"service": "a", "service": "b"}}',
    ):
        response = operator.post(f"/v1/requests/{request_id}/decision", content=body)
        assert refusal(response) == (400, "bad_request")
        assert "is given twice" in response.json()["message"]
    assert served.fleet.client.get(run_id).interrupted


def test_a_late_decision_is_gone(served):
    operator = served.caller("olive", *RIGHTS, "operator")
    run_id = operator.post("/v1/runs", json={"agent": "hasty", "input": "go"}).json()["run_id"]
    events = events_in(operator.get(f"/v1/runs/{run_id}/events").iter_lines())
    (request,) = (event["request"] for event in events if event["request"])
    assert refusal(operator.post(f"/v1/requests/{request['id']}/decision", json=APPROVE)) == (410, "expired")


def test_each_route_needs_a_token_with_its_right(served):
    run_id, request_id = served.paused(served.caller())
    lists = [("GET", "/v1/runs", None, "read"), ("GET", "/v1/requests", None, "read")]
    for method, path, body, right in [*routes(run_id, request_id), *lists, ("POST", "/v1/runs", HELLO, "submit")]:
        assert refusal(served.anonymous.request(method, path, json=body)) == (401, "unauthenticated")
        other_rights = served.caller("bob", *set(RIGHTS) - {right})
        assert refusal(other_rights.request(method, path, json=body)) == (403, "forbidden")
    assert served.anonymous.get("/v1/openapi.json").headers["WWW-Authenticate"] == "Bearer"
    assert refusal(served.anonymous.get("/schema")) == (404, "unknown_route")
    assert served.fleet.client.get(run_id).interrupted


def test_an_id_of_another_tenant_is_like_one_that_does_not_exist(served):
    real = served.paused(served.caller(tenant="acme"))
    outsider = served.caller("alice", *RIGHTS, "operator", tenant="globex")
    for (method, path, body, _), (_, unknown, *_) in zip(routes(*real), routes("none", "none"), strict=True):
        theirs, nobodys = outsider.request(method, path, json=body), outsider.request(method, unknown, json=body)
        assert (theirs.status_code, theirs.text) == (404, nobodys.text)
    assert outsider.get("/v1/runs").json() == outsider.get("/v1/requests").json() == []
    assert served.fleet.client.get(real[0]).interrupted


def test_an_idempotency_key_gives_each_person_one_run(served):
    alice, bob = served.caller(), served.caller("bob")
    first, again, other = (
        caller.post("/v1/runs", json=HELLO, headers={"Idempotency-Key": "k"}) for caller in (alice, alice, bob)
    )
    assert first.status_code == 202
    assert first.json() == again.json() != other.json()
    assert alice.get(first.headers["Location"]).json()["scope"]["tenant"] == "default"


def test_an_idempotency_key_with_another_body_is_a_conflict(served):
    operator, key = served.caller("olive", *RIGHTS, "operator"), {"Idempotency-Key": "reused"}
    decision = f"/v1/requests/{served.paused(operator)[1]}/decision"
    for path, first, other in (
        ("/v1/runs", HELLO, HELLO | {"input": "bye"}),
        (decision, APPROVE, {"verdict": "reject"}),
    ):
        assert operator.post(path, json=first, headers=key).is_success
        assert refusal(operator.post(path, json=other, headers=key)) == (409, "idempotency_conflict")


def test_a_stored_token_with_an_invisible_name_decides_nothing(served, redis_server):
    operator = served.caller("ghost", *RIGHTS, "operator")
    _, request_id = served.paused(operator)
    tokens, token_id = f"{served.fleet.namespace}:{{directory}}:tokens", operator.issued.token.id
    redis_server.redis.hset(tokens, token_id, redis_server.redis.hget(tokens, token_id).replace(b"ghost", rb"\u200b"))
    assert refusal(operator.post(f"/v1/requests/{request_id}/decision", json=APPROVE)) == (403, "forbidden")


def test_a_failed_run_is_retried_by_its_user_or_by_whoever_may_also_cancel(served):
    ann, bob = served.caller("ann", "submit"), served.caller("bob", "submit")
    client = served.fleet.client
    run_id = ann.post("/v1/runs", json={"agent": "hasty", "input": "go"}).json()["run_id"]
    for caller in (ann, served.caller("olga", "submit", "cancel")):
        until(lambda: client.get(run_id).status == "failed")
        assert refusal(bob.post(f"/v1/runs/{run_id}/retry")) == (403, "forbidden")
        response = caller.post(f"/v1/runs/{run_id}/retry")
        assert (response.status_code, response.json()) == (202, {"run_id": run_id})
    until(lambda: client.get(run_id).status == "failed")
    asked = [(each.facts["by"], each.facts["channel"]) for each in client.journal(run_id) if each.kind == "run_retried"]
    assert asked == [("ann", "http"), ("olga", "http")]
    fine = ann.post("/v1/runs", json=HELLO).json()["run_id"]
    assert refusal(ann.post(f"/v1/runs/{fine}/retry")) == (409, "invalid_state")


def test_a_busy_session_is_a_conflict_until_its_run_is_cancelled(served):
    alice, again = served.caller(), {"agent": "ops", "input": "more", "session": "s"}
    run_id, _ = served.paused(alice, session="s")
    assert refusal(alice.post("/v1/runs", json=again)) == (409, "session_busy")
    assert alice.post(f"/v1/runs/{run_id}/cancel").json() == {"run_id": run_id, "status": "cancelled"}
    assert alice.post("/v1/runs", json=again).status_code == 202


@pytest.mark.parametrize(
    ("body", "status", "code", "cause"),
    [
        (b"", 400, "bad_request", "agent"),
        (b"null", 400, "bad_request", "data"),
        (b"{", 400, "bad_request", "JSON"),
        (b"\xff", 400, "bad_request", "JSON"),
        (b"[" * 100_000, 400, "bad_request", "JSON"),
        (b'{"agent": "echo"}', 400, "bad_request", "input"),
        (b'{"agent": "echo", "input": "", "user": "bob"}', 400, "bad_request", "user"),
        (b'{"agent": "echo", "input": "", "session": ""}', 400, "bad_request", "session"),
        (b'{"agent": "echo", "input": "", "session": "slack:C1:1.0"}', 400, "bad_request", "Slack"),
        (b'{"agent": "echo", "input": "", "files": [{"data": "?", "media_type": ""}]}', 400, "bad_request", "Base64"),
        (b'{"agent": "echo", "input": "", "files": [{"data": "", "media_type": "a/b"}]}', 400, "bad_request", "a/b"),
        (b'{"agent": "nobody", "input": ""}', 422, "unknown_agent", "echo"),
        (b'{"agent": "echo", "input": "%s"}' % (b"x" * 5_000_000), 413, "too_large", "the input"),
        (b" " * 38_000_000, 413, "too_large", "Large"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_submission_is_refused_with_its_cause(served, body, status, code, cause):
    caller = served.caller(tenant="careless")
    response = caller.post("/v1/runs", content=body)
    assert refusal(response) == (status, code)
    assert cause in response.json()["message"]
    assert caller.get("/v1/runs").json() == []


def test_files_go_in_as_base64_however_it_is_written_and_come_back_to_their_tenant_only(served):
    caller, large = served.caller(tenant="pictures"), PDF.data + bytes(9_000_000)
    spellings = [
        base64.encodebytes(PNG.data).decode(),
        base64.urlsafe_b64encode(PNG.data).decode().rstrip("="),
        "data:image/png;base64," + base64.b64encode(PNG.data).decode(),
    ]
    files = [{"data": data, "media_type": "image/png", "name": "a.png"} for data in spellings]
    files.append({"data": base64.b64encode(large).decode(), "media_type": "application/pdf"})
    run_id = caller.post("/v1/runs", json={"agent": "echo", "input": "", "files": files}).json()["run_id"]
    for data, media_type in ((PNG.data, "image/png"), (large, "application/pdf")):
        path = f"/v1/runs/{run_id}/files/{hashlib.sha256(data).hexdigest()}"
        got = caller.get(path)
        assert (got.content, got.headers["content-type"]) == (data, media_type)
    assert refusal(served.caller(tenant="other").get(path)) == (404, "unknown_run")
    assert refusal(caller.get(f"/v1/runs/{run_id}/files/00")) == (404, "unknown_file")


def test_a_body_saved_with_a_byte_order_mark_works(served):
    assert served.caller().post("/v1/runs", content=json.dumps(HELLO).encode("utf-8-sig")).status_code == 202


def test_events_resume_after_the_last_id(served):
    operator = served.caller("olive", *RIGHTS, "operator")
    run_id, request_id = served.paused(operator)
    path = f"/v1/runs/{run_id}/events"
    with operator.stream("GET", path) as stream:
        assert stream.headers["Content-Type"].startswith("text/event-stream")
        opened = next(event for event in events_in(stream.iter_lines()) if event["request"])
    with operator.stream("GET", path, headers={"Last-Event-ID": str(opened["id"])}) as stream:
        operator.post(f"/v1/requests/{request_id}/decision", json=APPROVE)
        rest = [event["id"] for event in events_in(stream.iter_lines()) if event["kind"] != "delta"]
    assert rest == [record.seq for record in served.fleet.client.journal(run_id) if record.seq > opened["id"]]
    assert f"id: {rest[-1]}" in operator.get(path).text.splitlines()
    assert refusal(operator.get(path, headers={"Last-Event-ID": "soon"})) == (400, "bad_request")


def test_revoking_a_token_ends_its_stream(served):
    alice = served.caller()
    run_id, _ = served.paused(alice)
    with alice.stream("GET", f"/v1/runs/{run_id}/events") as stream:
        served.fleet.client.tokens.revoke(alice.issued.token.id)
        stream.read()
    assert refusal(alice.get("/v1/runs")) == (401, "unauthenticated")


def test_a_slack_request_goes_to_the_channel_that_it_is_signed_for(served):
    taken = served.anonymous.post("/slack/events", content=b'{"a": 1}', headers={"X-Signature": "second"})
    assert (taken.status_code, taken.headers["X-Taken-By"], taken.content) == (200, "second", b'{"a": 1}')
    assert taken.headers["Content-Type"] == "application/json"
    assert refusal(served.anonymous.post("/slack/events", headers={"X-Signature": "third"})) == (401, "unauthenticated")
    assert refusal(served.anonymous.post("/slack/events", content=b" " * 2_200_000)) == (413, "too_large")


def test_schemathesis_finds_no_server_error(served, tmp_path):
    caller = served.caller("fuzzer", *RIGHTS, "operator", "call", tenant="fuzzed")
    run_id, request_id = served.paused(caller)
    (tmp_path / "schemathesis.toml").write_text(
        f'[dictionaries.runs]\nvalues = ["{run_id}"]\n[dictionaries.requests]\nvalues = ["{request_id}"]\n'
        '[dictionaries.agents]\nvalues = ["echo"]\n[parameters]\n'
        '"path.run_id" = { dictionary = "runs", probability = 0.5 }\n'
        '"path.request_id" = { dictionary = "requests", probability = 0.5 }\n'
        '"body.agent" = { dictionary = "agents", probability = 0.7 }\n'
        # No text is an invalid value for an id in a path, so a search for invalid requests would find none.
        '[[operations]]\ninclude-method = "GET"\ninclude-path-regex = "_id"\ngeneration.mode = "positive"\n'
    )
    # Where CI is set, Hypothesis loads a profile whose health checks override those of the command line.
    start = "import hypothesis as h, schemathesis.cli as s; h.settings.load_profile('default'); s.schemathesis()"
    command = [
        *(sys.executable, "-c", start),
        *("run", f"{served.url}/v1/openapi.json", "--header", f"Authorization: {caller.headers['Authorization']}"),
        *("--checks", "not_a_server_error,response_schema_conformance", "--phases", "coverage,fuzzing"),
        *("--suppress-health-check", "all"),  # they judge the generator and the machine's speed, not the API
        *("--seed", "1", "--max-examples", "15", "--exclude-operation-id", "follow_run"),  # it would wait for a person
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 25" in done.stdout, done.stdout


def test_the_server_rides_out_a_redis_outage_and_stops_cleanly(tmp_path, namespace):
    with RedisServer(tmp_path / "redis") as redis, closing(Fleet(redis.url, namespace, tmp_path)) as fleet:
        served = Served(fleet)
        alice = served.caller()
        run_id = alice.post("/v1/runs", json=HELLO).json()["run_id"]
        redis.kill()
        refused = alice.post("/v1/runs", json=HELLO)
        assert refusal(refused) == refusal(served.anonymous.get("/readyz")) == (503, "redis_unavailable")
        assert "Retry-After" in refused.headers
        assert str(redis.port) not in refused.text
        assert served.anonymous.get("/healthz").status_code == 200

        redis.start()
        until(lambda: is_ready(served.url))
        with alice.stream("GET", f"/v1/runs/{run_id}/events") as stream:
            served.process.terminate()
            stream.read()
        assert served.process.wait(30) == 0
        assert sorted(fleet.effects()) == ["closed first", "closed second"]
        assert "Traceback" not in served.log.read_text()
