"""One decision for several requests: in the inbox, over HTTP and on the command line."""

import json

import pytest
from msgspec import structs

from interlock import Approve
from interlock.cli import deciding
from tests.sdk.cli.shell import error_line


def review(visitor, *actions):
    return visitor.get("/selection", params={"request": [action.id for action in actions]})


def outcomes(site, actions):
    settlements = (site.client.request(action.id).settlement for action in actions)
    return [each and each.outcome for each in settlements]


def test_the_client_gives_receipts_in_order_and_binds_each_request_to_its_digest(site):
    shown, named, stale, _ = actions = site.open_turn("api", "web", "db", "cache")
    decide_many = site.client.decide_many
    with pytest.raises(TypeError, match="for one, use decide"):
        decide_many(shown.id, True, by="bob")
    with pytest.raises(ValueError, match="an edit is of one call"):
        decide_many(actions, Approve({"service": "all"}), by="bob")
    assert decide_many([], True, by="bob") == []
    receipts = decide_many(iter([shown, "nonsense", named.id, structs.replace(stale, digest="0")]), True, by="bob")
    assert [each.outcome for each in receipts] == ["accepted", "unknown_request", "accepted", "invalid"]
    receipts = decide_many({stale.id: stale.digest, shown.id: shown.digest}, False, by="bob")
    assert [each.outcome for each in receipts] == ["accepted", "already_decided"]
    assert outcomes(site, actions) == ["approved", "approved", "rejected", None]


def test_the_inbox_shows_each_in_full_and_gives_each_a_receipt(site, alice):
    long = "x" * 900 + "<img>\u202e🙂"
    actions = [*site.open_turn(long, "web"), site.open("deploy", service="api", version="2", regions=[])]
    page = review(alice, *actions, actions[0])
    assert "x" * 900 + "&lt;img&gt;<mark>\\u202e</mark>🙂" in page.text and "12 pods restart" in page.text
    site.client.decide(actions[1].id, False, by="bob")
    later = site.open(service="later", replicas=1)
    for _ in range(2):  # a double click
        receipts = alice.submit(page, verdict="approve", note="checked").text
        assert "2 of 3 taken" in receipts and "already rejected by bob" in receipts and "1 of 2 approvals" in receipts
    assert outcomes(site, [*actions, later]) == ["approved", "rejected", None, None]
    assert site.client.request(actions[0].id).settlement.note == "checked"


def test_questions_calls_in_doubt_and_closed_requests_are_left_out(site, alice):
    closed, kept = site.open_turn("api", "web")
    alone = [site.open("ask", form="select"), site.open("charge")]
    assert [f"pick-{each.id}" in alice.get("/").text for each in (kept, *alone)] == [True, False, False]
    site.client.decide(closed.id, False, by="bob")
    page = review(alice, closed, kept, *alone)
    assert "3 left out" in page.text
    assert "1 of 1 taken" in alice.submit(page, verdict="approve").text
    assert "Nothing is selected" in review(alice).text

    done = site.command("approve", "--run", alone[1].run_id, "--yes")
    assert (done.returncode, f"left out {alone[1].id} (Call in doubt" in done.stderr) == (1, True)
    assert outcomes(site, alone) == [None, None]


def test_a_selection_needs_its_form_its_digests_its_tenant_and_the_right(site, alice):
    first, second = actions = site.open_turn("api", "web")
    page = review(alice, *actions)
    assert alice.submit(page, verdict="approve", csrf="").status_code == 403
    assert alice.submit(page, verdict="always").status_code == 400
    assert "0 of 2 taken" in alice.submit(page, verdict="approve", **{first.id: "", second.id: first.digest}).text
    digests = {action.id: action.digest for action in actions}
    inbox = alice.sign_in(site.token(tenant="other").secret)
    assert "Nothing is selected" in review(alice, *actions).text
    assert "Run scale?" not in alice.submit(inbox, "/selection", verdict="approve", **digests).text
    inbox = alice.sign_in(site.token(rights=["read"]).secret)
    assert "Review" not in inbox.text
    assert alice.submit(inbox, "/selection", verdict="approve", **digests).status_code == 403
    assert outcomes(site, actions) == [None, None]


def test_over_http_each_digest_is_checked_and_a_retry_gets_the_first_receipts(site):
    good, stale, unnamed = actions = site.open_turn("api", "web", "db")
    body = {"verdict": "reject", "reason": "no", "requests": {good.id: good.digest, stale.id: "", "nonsense": ""}}
    assert site.api(rights=["read"]).post("/decisions", json=body).status_code == 403
    assert site.api(tenant="other").post("/decisions", json=body).json()[good.id]["outcome"] == "unknown_request"
    api, key = site.api(), {"Idempotency-Key": "k"}
    for _ in range(2):
        receipts = api.post("/decisions", json=body, headers=key).json()
        assert [receipts[each]["outcome"] for each in body["requests"]] == ["accepted", "invalid", "unknown_request"]
    changed = {"verdict": "approve", "requests": {good.id: good.digest}}
    assert api.post("/decisions", json=changed, headers=key).json()[good.id]["outcome"] == "already_decided"
    for unbound in ([unnamed.id], {unnamed.id: None}, {}):
        assert api.post("/decisions", json=body | {"requests": unbound}).status_code == 400
    assert api.post("/decisions", json=body | {"requests": dict.fromkeys(range(1001), "")}).status_code == 413
    assert outcomes(site, actions) == ["rejected", None, None]


@pytest.mark.parametrize("typed", ["n\n", ""])
def test_the_command_decides_nothing_without_a_yes(site, typed):
    actions = site.open_turn("api", "web")
    done = site.command("approve", "--run", actions[0].run_id, stdin=typed)
    assert done.returncode == 1
    assert done.stderr.index('service = "web"') < done.stderr.index("Approve the 2 shown?")
    assert outcomes(site, actions) == [None, None]


def test_the_command_does_not_cover_what_opens_while_it_asks(site, monkeypatch):
    edited = site.open("deploy", service="api", version="2", regions=[])

    def edit_meanwhile(*_):
        site.command("approve", edited.id, "--arguments", json.dumps(edited.arguments | {"version": "3"}), by="bob")
        return True

    monkeypatch.setattr(deciding, "ask_yes_no", edit_meanwhile)
    assert f"error: {edited.id} already_decided" in site.command("reject", "--run", edited.run_id).stderr
    assert site.client.get(edited.run_id).interrupt.pending.arguments["version"] == "3"


def test_the_command_takes_several_ids_or_a_run(site):
    first, second, third = actions = site.open_turn("api", "web", "db")
    assert "nonsense" in error_line(site.command("approve", first.id, "nonsense", "--yes"))
    for misuse in ([], [first.id, "--run", first.run_id], [first.id, second.id, "--arguments", "{}"]):
        assert site.command("approve", *misuse, "--yes").returncode == 2
    done = site.command("approve", first.id, f" {second.id.upper()}", first.id, stdin="y\n")
    assert done.stdout.splitlines() == [f"{each.id} accepted: approved" for each in (first, second)]
    done = site.command("reject", "--run", first.run_id, "--yes", "--json", "--reason", "not the database")
    assert [(each["request"], each["outcome"]) for each in json.loads(done.stdout)] == [(third.id, "accepted")]
    assert outcomes(site, actions) == ["approved", "approved", "rejected"]
    assert "not the database" in site.output(third)
