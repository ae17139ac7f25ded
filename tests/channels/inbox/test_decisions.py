"""Every kind of request, decided without scripts."""

import json

import pytest

from interlock import Scope
from tests.support.servers import stored_values


@pytest.mark.parametrize(
    ("form", "verdict", "fields", "result"),
    [
        ("input", "answer", {"answer-0": "1", "answer-1": " 3 "}, "Window(day='sunday', hours=3, notify=False)"),
        ("select", "answer", {"answer": "1"}, "'us'"),
        ("review", "approve", {}, "approved=True"),
        ("authorize", "approve", {}, "True"),
        ("authorize", "reject", {}, "False"),
        ("interrupt", "reject", {"reason": " "}, "declined to answer"),
        ("interrupt", "answer", {"answer": "[1, 2]"}, "[1, 2]"),
    ],
)
def test_a_question_is_answered(site, alice, form, verdict, fields, result):
    action = site.open("ask", form=form)
    assert alice.decide(action, verdict, **fields).status_code == 200
    assert result in site.output(action)


def test_an_answer_that_does_not_fit_keeps_what_was_typed(site, alice):
    action = site.open("ask", form="input")
    page = alice.decide(action, "answer", **{"answer-0": "0", "answer-1": "three"})
    assert "hours: this question takes a whole number" in page.text
    assert 'value="three"' in page.text
    assert site.is_open(action)


def test_a_credential_is_neither_echoed_nor_stored(site, alice, redis_server):
    action = site.open("ask", form="secret")
    assert "hunter2" not in alice.decide(action, "answer", answer="hunter2", digest="stale").text
    assert alice.decide(action, "answer", answer="hunter2").status_code == 200
    assert site.output(action) == "'[secret]'"
    assert site.client.request(action.id).settlement.value == "[secret]"
    assert "hunter2" not in str(stored_values(redis_server.redis, site.fleet.namespace))


def test_a_breakpoint_is_continued(site, alice):
    action = site.open("ask", agent="careful", form="select")
    assert "<title>Breakpoint: careful" in alice.get(f"/requests/{action.id}").text
    alice.decide(action, "approve")
    assert site.client.wait(action.run_id, timeout=30).interrupt.pending.kind == "question"


def test_a_call_in_doubt_is_given_its_result(site, alice):
    action = site.open("charge")
    assert "Run it again" in alice.get(f"/requests/{action.id}").text
    alice.decide(action, "answer", answer="charged once")
    assert site.output(action) == "charged once"
    page = alice.get(f"/requests/{action.id}").text
    assert "Recorded result" in page and "charged once</pre>" in page
    bearer = {"Authorization": f"Bearer {site.token().secret}"}
    assert alice.get(f"/v1/requests/{action.id}", headers=bearer).json()["settlement"]["value"] == "charged once"


def test_a_double_click_is_one_decision_and_a_change_of_mind_is_too_late(site, alice):
    action = site.open(service="api", replicas=2)
    page = alice.get(f"/requests/{action.id}")
    for _ in range(2):
        assert "Your decision settled it" in alice.submit(page, verdict="reject", reason="not today").text
    late = alice.submit(page, verdict="always")
    assert (late.status_code, "already rejected by alice" in late.text) == (409, True)
    assert "not today" in site.output(action)
    assert site.client.request(action.id).settlement.channel == "inbox"


def test_approving_always_covers_the_sessions_next_call(site, alice):
    scope = Scope(site.tenant, session="night")
    call = json.dumps(["scale", {"service": "api", "replicas": 2}])
    action = site.client.wait(site.client.submit("ops", call, scope=scope), timeout=30).interrupt.pending
    assert "for the whole session" in alice.get(f"/requests/{action.id}").text
    page = alice.decide(action, "always").text
    assert "settled it:</strong> approved always" in page and "Approved always." in page
    timeline = alice.get(f"/runs/{action.run_id}").text
    assert "alice says approve always" in timeline and "always for this tool in this session" in timeline
    assert site.output(action) == '["api", 2, ""]'
    assert site.client.wait(site.client.submit("ops", call, scope=scope), timeout=30).status == "completed"


def test_one_vote_of_two_is_not_shown_as_approval(site, alice):
    action = site.open("deploy", service="api", version="2", regions=[])
    assert "not settled yet:</strong> 1 of 2 approvals" in alice.decide(action, "approve").text
    assert site.is_open(action)


@pytest.mark.parametrize("text", ["one\ntwo", "one\r\ntwo"])
def test_line_ends_are_no_edit_and_survive_one(site, alice, text):
    action = site.open("ask", form="review", text=text)
    form = alice.get(f"/requests/{action.id}/edit")
    assert "nothing was changed" in alice.submit(form, content="one\r\ntwo").text
    alice.submit(alice.submit(form, content="one\r\nthree"), f"/requests/{action.id}", verdict="edit")
    assert repr(text.replace("two", "three")) in site.output(action)


def test_a_refused_edit_can_be_mended(site, alice):
    action = site.open(service="api", replicas=2)
    form, path = alice.get(f"/requests/{action.id}/edit?whole=1"), f"/requests/{action.id}"
    assert alice.submit(form, arguments="{").status_code == 422
    refused = alice.submit(alice.submit(form, arguments='{"service": "web"}'), path, verdict="edit")
    assert "Your edit was refused" in refused.text and "web" in refused.text
    mended = alice.submit(refused, f"{path}/edit", arguments='{"service": "web", "replicas": 1, "note": "new"}')
    assert site.is_open(action)
    alice.submit(mended, path, verdict="edit")
    assert site.output(action).endswith(json.dumps(["web", 1, "new"]))


def test_a_repeated_field_or_key_decides_nothing(site, alice):
    action = site.open(service="api", replicas=2)
    twice = alice.decide(action, ["reject", "approve"])
    assert (twice.status_code, "is given twice" in twice.text) == (400, True)
    form = alice.get(f"/requests/{action.id}/edit?whole=1")
    edit = alice.submit(form, arguments='{"service": "api", "replicas": 1, "replicas": 99}')
    assert (edit.status_code, "is given twice" in edit.text) == (422, True)
    assert site.is_open(action)


def test_an_altered_journal_does_not_show_as_intact(site, alice, redis_server):
    action = site.open(service="api", replicas=2)
    assert "Intact" in alice.get(f"/runs/{action.run_id}").text
    redis = redis_server.redis
    (journal,) = redis.scan_iter(f"*{action.run_id}*", _type="stream")
    redis.xdel(journal, redis.xrange(journal)[1][0])
    assert "Does not verify" in alice.get(f"/runs/{action.run_id}").text


def test_a_star_among_the_approvers_reads_as_any_member(site, alice):
    assert "<dd>any member</dd>" in alice.get(f"/requests/{site.open('ping').id}").text
