"""What a chat token reaches over HTTP. `site.user` also checks every answer for what must stay inside."""

import re
from base64 import b64encode

import pytest

from interlock import Approve, Scope
from interlock.channels.web.server import create_server
from interlock.gateway.mcp.mounting import mcp_routes
from interlock.schemas.files import digest_of
from tests.channels.chat import shop
from tests.channels.chat.conftest import asking_for, data_in
from tests.support.files import PDF, PNG

APPROVE = {"verdict": "approve"}
CONFINED = {
    "POST /v1/runs",
    "GET /v1/runs",
    "GET /v1/runs/x",
    "GET /v1/runs/x/events",
    "GET /v1/runs/x/files/x",
    "POST /v1/runs/x/cancel",
    "POST /v1/requests/x/decision",
    "POST /v1/agui/x",
}
NEED_NO_TOKEN = {"GET /healthz", "GET /readyz", "GET /sign-in", "GET /static/x", "HEAD /static/x"}
NEED_NO_TOKEN |= {"GET /sign-in/start", "GET /sign-in/callback"}


def decide(user, request, body=APPROVE):
    return user.post(f"/v1/requests/{request.id}/decision", json=body)


def pendings(user, run):
    return user.get(f"/v1/runs/{run.run_id}").json()["interrupt"]["pendings"]


def events(user, run):
    return list(data_in(user.get(f"/v1/runs/{run.run_id}/events").text.splitlines()))


def test_every_route_refuses_a_chat_token_unless_it_is_listed_here(site, user):
    user.cookies["interlock_session"] = user.issued.secret
    deployment, let_in = site.app.deployment, set()
    for route in create_server(deployment, [], mcp_routes(deployment)).routes:
        path = re.sub(r"\{.*?\}", "x", route.path) + ("/gate" if route.path == "/mcp" else "")
        for method in (route.methods or {"GET", "POST"}) - {"OPTIONS"}:
            if user.request(method, path).status_code not in (401, 403):
                let_in.add(f"{method} {path}")
    assert let_in == CONFINED | NEED_NO_TOKEN


def test_the_inbox_does_not_sign_a_chat_token_in(user):
    csrf = re.search(r'name="csrf" value="(\w+)"', user.get("/sign-in").text)[1]
    answer = user.post("/sign-in", data={"csrf": csrf, "token": user.issued.secret})
    assert (answer.status_code, "needs a token with the read right" in answer.text) == (403, True)


def test_a_run_shows_its_words_and_its_tools_names_and_nothing_else(site, user):
    text = asking_for(("look_up", {"query": "x"}), ("crash", {}), ("made up", {}))
    upload = {"data": b64encode(PNG.data).decode(), "media_type": "image/png"}
    run = site.run(user, text, files=[upload], session="s")
    assert "INSIDE" in str(site.client.journal(run.run_id)) and run.usage.cost
    shown = user.get(f"/v1/runs/{run.run_id}").json()
    assert (shown["final_output"], shown["session"], "usage" in shown) == ("Done 🎉", "s", False)
    seen = events(user, run)
    assert [event["text"] for event in seen if event["text"]] == [text, "Done 🎉"]
    finished = {event["data"]["tool"]: event["data"]["status"] for event in seen if event["kind"] == "call_finished"}
    assert finished == {"look_up": "success", "crash": "error"}
    assert not re.search("query|made up", str([event for event in seen if event["kind"] != "input"]))
    assert user.get(f"/v1/runs/{run.run_id}/files/{digest_of(PNG.data)}").content == PNG.data
    assert site.client.file(run.run_id, digest_of(PDF.data))
    assert user.get(f"/v1/runs/{run.run_id}/files/{digest_of(PDF.data)}").status_code == 404


@pytest.mark.parametrize(("text", "code"), [("fail", "model_error"), ("rude", "guardrail_tripped")])
def test_an_ending_gives_its_code_and_not_its_cause(site, user, text, code):
    run = site.run(user, text)
    assert "INSIDE" in run.error.message
    assert user.get(f"/v1/runs/{run.run_id}").json()["error"]["code"] == code
    assert user.get("/v1/runs").json()[0]["error"]["code"] == events(user, run)[-1]["data"]["code"] == code


@pytest.mark.parametrize("who", ["another person", "another tenant", "another agent"])
def test_a_run_that_is_not_theirs_is_like_one_that_does_not_exist(site, user, who):
    upload = {"data": b64encode(PNG.data).decode(), "media_type": "image/png"}
    run = site.run(user, asking_for(("pay", {"amount": 1})), files=[upload])
    options = {"another tenant": {"tenant": "other"}, "another agent": {"only": ["typist"]}}.get(who)
    other = site.user(user.person, **options) if options else site.user()

    def answers(run_id):
        request_id = run.interrupt.pending.id.replace(run.run_id[3:], run_id[3:])
        got = [other.get(f"/v1/runs/{run_id}{end}") for end in ("", "/events", f"/files/{digest_of(PNG.data)}")]
        got += [
            other.post(f"/v1/runs/{run_id}/cancel"),
            other.post(f"/v1/requests/{request_id}/decision", json=APPROVE),
        ]
        return [(each.status_code, each.text) for each in got]

    assert answers(run.run_id) == answers(run.run_id[:-14] + "0" * 14)
    assert {status for status, _ in answers(run.run_id)} == {404}
    assert other.get("/v1/runs").json() == other.get("/v1/runs", params={"user": user.person}).json() == []
    assert site.client.get(run.run_id).interrupted
    assert user.post(f"/v1/runs/{run.run_id}/cancel").json()["status"] == "cancelled"


def test_their_sub_agents_and_asks_stay_hidden_but_a_sub_agents_request_is_theirs(site, user):
    first = site.run(user, "hello")
    run = site.run(user, asking_for(("clerk", {"input": "pay"})))
    request = run.interrupt.pending
    assert pendings(user, run)[0]["arguments"] == {"amount": 3}
    assert decide(user, request).json()["outcome"] == "accepted"
    assert site.rest(run.run_id).final_output == events(user, run)[-2]["text"]
    asker = site.user(user.person, rights=["call"])
    ask = asker.post("/v1/asks", json={"policy": "own", "action": "deploy"}).json()["run_id"]
    assert {user.get(f"/v1/runs/{hidden}").status_code for hidden in (request.run_id, ask)} == {404}
    assert decide(user, site.rest(ask).interrupt.pending).status_code == 404
    assert [each["run_id"] for each in user.get("/v1/runs?limit=2").json()] == [run.run_id, first.run_id]


def test_a_sub_agent_is_started_only_if_the_token_names_it(site, user):
    body = {"agent": "clerk", "input": "pay"}
    refused = user.post("/v1/runs", json=body)
    assert (refused.status_code, "shop" in refused.text) == (422, False)
    named = site.user(only=["clerk"])
    assert [named.post("/v1/runs", json=body | {"agent": name}).status_code for name in ("clerk", "shop")] == [202, 422]


def test_the_body_chooses_nothing_that_is_trusted(site, user):
    for field in ("user", "tenant", "scope", "by", "run_policy", "messages", "system_prompt"):
        assert user.post("/v1/runs", json={"agent": "shop", "input": "hi", field: "x"}).status_code == 400
    assert user.post("/v1/runs", json={"agent": "shop", "input": "hi", "metadata": {"vip": True}}).status_code == 403
    assert user.get("/v1/runs").json() == []


def test_two_people_share_no_session_and_no_idempotency_key(site, user):
    for each, text in ((user, "mine"), (site.user(), "yours")):
        each.headers["Idempotency-Key"] = "same"
        assert site.run(each, text, session="same").scope == Scope(user=each.person, session="same")
        assert [message.content for message in shop.heard if message.role != "system"] == [text]


@pytest.mark.parametrize("name", ["refund", "wipe", "anyone_else", "perk"])
def test_a_request_for_others_shows_only_that_it_waits(site, user, name):
    run = site.run(user, asking_for((name, {"amount": 5})))
    request = run.interrupt.pending
    assert pendings(user, run) == [{"id": request.id, "yours": False}]
    for body in (APPROVE, {"verdict": "reject"}, APPROVE | {"override": True, "note": "mine"}):
        assert decide(user, request, body).status_code == 403
    assert site.client.get(run.run_id).interrupted


def test_an_approvers_name_and_note_stay_inside(site, user):
    run = site.run(user, asking_for(("joint", {"amount": 5})))
    request = run.interrupt.pending
    assert decide(user, request).json()["outcome"] == "counted"
    assert pendings(user, run) == [{"id": request.id, "yours": False}]
    assert site.client.decide(request.id, Approve(note="INSIDE note"), by="inside-boss").outcome == "accepted"
    assert decide(user, request).json()["outcome"] == "already_decided"
    assert [event["data"]["outcome"] for event in events(user, run) if "outcome" in event["data"]] == ["approved"]


def test_they_approve_edit_and_answer_where_the_policy_lets_them(site):
    user = site.user("vip")
    run = site.run(user, asking_for(("perk", {"amount": 5}), ("ship", {"note": "unchecked"})))
    approval = run.interrupt.pending
    assert [(each["prompt"], each["arguments"]) for each in pendings(user, run)] == [("Run perk?", {"amount": 5})]
    assert decide(user, approval, APPROVE | {"arguments": {"amount": "x"}}).status_code == 422
    assert decide(user, approval, APPROVE | {"arguments": {"amount": 4}}).status_code == 200
    question = site.rest(run.run_id).interrupt.pending
    assert [(each["prompt"], each["arguments"]) for each in pendings(user, run)] == [("How many?", {})]
    assert "does not fit" in decide(user, question, {"verdict": "answer", "value": "two"}).json()["message"]
    assert decide(user, question, {"verdict": "answer", "value": 2}).status_code == 200
    assert (site.rest(run.run_id).status, sorted(shop.ran)) == ("completed", [("perk", 4), ("ship", 2)])


def test_a_breakpoint_is_never_theirs(site, user):
    run = site.run(user, "hello", agent="stepwise")
    assert (pendings(user, run)[0]["yours"], decide(user, run.interrupt.pending).status_code) == (False, 403)


@pytest.mark.parametrize("how", ["expires", "is revoked"])
def test_a_stream_ends_when_its_token(site, user, how):
    run = site.run(user, asking_for(("refund", {"amount": 5})))
    brief = site.user(user.person, expires_in=1 if how == "expires" else None)
    with brief.stream("GET", f"/v1/runs/{run.run_id}/events") as stream:
        assert stream.status_code == 200
        if how == "is revoked":
            site.client.tokens.revoke(brief.issued.token.id)
        list(data_in(stream.iter_lines()))
    assert (brief.get("/v1/runs").status_code, site.client.get(run.run_id).interrupted) == (401, True)


def test_ids_that_differ_only_in_case_never_become_one_user(site):
    with pytest.raises(ValueError, match="lower case"):
        site.user("user:AbC")
    theirs = site.client.submit("shop", asking_for(), scope=Scope(user="user:aBc"))
    assert site.user("user:abc").get(f"/v1/runs/{theirs}").status_code == 404
