"""Causes, required notes and overrides: in the inbox, over HTTP and on the command line."""

import json

import pytest

from tests.support.waiting import until

GUARDED = {"approvers": ["alice", "bob"], "quorum": 2, "break_glass": ["olive"]}
CARE = "the tenant's rule care (version 1)"
MEMBER = ("read", "decide")


def texts(visitor, *paths):
    return [visitor.get(path).text.replace("&#39;", "'") for path in paths]


def test_a_request_names_its_rule_or_its_gate_everywhere(site, alice):
    site.rule(approval=GUARDED)
    ruled, gated = site.migrate(), site.open(service="api", replicas=2)
    for action, cause in ((ruled, CARE), (gated, "the tool's requires_confirmation")):
        pages = ("/", f"/requests/{action.id}", f"/runs/{action.run_id}", f"/selection?request={action.id}")
        commands = [site.command("pending").stdout, site.command("show", action.run_id).stdout]
        assert [text for text in texts(alice, *pages) + commands if cause not in text] == []
    cause = {"gate": "approval", "rule": "care", "version": 1, "tenant": site.tenant}
    assert site.api().get(f"/requests/{ruled.id}").json()["action"]["causes"] == [cause]
    assert json.loads(site.command("pending", "--json").stdout)[0]["causes"] == [cause]


def test_a_request_that_new_rules_replace_or_deny_says_so(site, alice):
    site.rule(approval=GUARDED)
    first = site.migrate()
    site.rule(approval={"approvers": ["bob"]})
    second = site.client.request(until(lambda: site.settlement(first)).successor).action
    assert "The rules changed." in alice.get(f"/requests/{first.id}").text
    site.rule("freeze", deny="Not <now>. " + "It is the sale. " * 30)
    until(lambda: site.client.get(second.run_id).final_output)
    freeze = "the tenant's rule freeze (version 3)"
    (page,) = texts(alice, f"/requests/{second.id}")
    assert "Denied: Not &lt;now&gt;." in page and freeze in page
    assert freeze in site.api().get(f"/requests/{second.id}").json()["settlement"]["note"]
    assert '"rule":"freeze"' in site.api().get(f"/runs/{second.run_id}/events").text
    assert f"migrate, by {freeze}" in site.command("show", second.run_id).stdout


def test_a_required_note_is_asked_for_and_kept(site, alice):
    site.rule(approval={"approvers": ["alice"], "require_note": True})
    clicked, edited, posted, typed, prompted = actions = [site.migrate() for _ in range(5)]
    assert "requires a note" in alice.decide(clicked, "approve", note=" ").text
    alice.decide(clicked, "approve", note=" CHG-1 🙂 ")
    diff = alice.submit(alice.get(f"/requests/{edited.id}/edit"), **{"argument-0": "db", "argument-1": "staging"})
    assert 'autocomplete="off" required' in diff.text
    alice.submit(diff, f"/requests/{edited.id}", verdict="edit", note="CHG-1 🙂")
    path = f"/requests/{posted.id}/decision"
    assert site.api().post(path, json={"verdict": "approve"}).status_code == 422
    site.api().post(path, json={"verdict": "approve", "note": "CHG-1 🙂"})
    assert "interlock approve REQUEST --note TEXT" in site.command("pending").stdout
    site.command("approve", typed.id, "--note", "CHG-1 🙂")
    assert site.is_open(prompted)
    assert "say why" in site.command("pending", "--decide", stdin="Y\r\n\nCHG-1 🙂\r\n").stderr
    assert [site.settlement(each).note for each in actions] == ["CHG-1 🙂"] * 5


def in_the_inbox(site, visitor, action, by, note):
    visitor.sign_in(site.token(by, MEMBER).secret)
    return visitor.decide(action, "override", note=note).status_code == 200


def in_a_selection(site, visitor, action, by, note):
    visitor.sign_in(site.token(by, MEMBER).secret)
    page = visitor.get("/selection", params={"request": action.id})
    assert ("Override 1" in page.text) == (by == "olive")
    return "1 of 1 taken" in visitor.submit(page, verdict="override", note=note, **{action.id: action.digest}).text


def over_http(site, _, action, by, note):
    api = site.api(by, MEMBER)
    assert api.get("/requests").json()[0]["break_glass"] == ["olive", "carol"]
    body = {"verdict": "approve", "override": True, "note": note}
    return api.post(f"/requests/{action.id}/decision", json=body).status_code == 200


def over_http_for_several(site, _, action, by, note):
    body = {"verdict": "approve", "override": True, "note": note, "requests": {action.id: action.digest}}
    return site.api(by, MEMBER).post("/decisions", json=body).json()[action.id]["outcome"] == "accepted"


def with_a_flag(site, _, action, by, note):
    return site.command("approve", "--run", action.run_id, "--yes", "--override", "--note", note, by=by).returncode == 0


def at_the_prompt(site, _, action, by, note):
    return "accepted" in site.command("pending", "--decide", stdin=f"o\n{note}\n", by=by).stdout


@pytest.mark.parametrize(
    "overrides", [in_the_inbox, in_a_selection, over_http, over_http_for_several, with_a_flag, at_the_prompt]
)
def test_only_a_listed_person_overrides_and_only_with_a_note(site, stranger, overrides):
    site.rule(approval=GUARDED | {"break_glass": ["olive", "carol"]})
    action = site.migrate()
    for by, note in (("alice", "an approver"), ("carol", "the requester"), ("olive", " ")):
        assert not overrides(site, stranger, action, by, note)
    assert site.is_open(action)
    assert overrides(site, stranger, action, "olive", "the site is down")
    settlement = site.settlement(action)
    assert (settlement.override, settlement.by, settlement.note) == (True, ("olive",), "the site is down")
    assert site.output(action) == "api migrated on staging"


def test_the_prompt_skips_rejects_and_leaves_the_rest_open_at_the_end_of_input(site):
    question = site.open("ask", form="select")
    skipped, rejected, unreached = (site.open(service=name, replicas=1) for name in "abc")
    done = site.command("pending", "--decide", stdin="\noverride\nNo\nnot today\nn\n")
    assert (done.returncode, done.stdout) == (0, f"{rejected.id} accepted: rejected\n")
    assert f"interlock answer {question.id}" in done.stderr and "type one of: yes, always, no" in done.stderr
    assert site.client.pending(tenant=site.tenant) == [question, skipped, unreached]
    assert "not today" in site.output(rejected)
