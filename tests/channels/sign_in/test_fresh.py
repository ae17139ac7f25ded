"""A policy that demands a fresh sign-in."""

import html
import json
import re
import time

import pytest

from interlock import ApprovalPolicy, Approve, Grant, Reject
from interlock.channels import Voter
from tests.channels.sign_in.conftest import send_kept

FRESH = {"approvers": ["*"], "break_glass": ["*"], "fresh_sign_in": "5m"}


def signed_in(ago):
    return Voter("ann", "inbox", "member", signed_in_at=time.time() - ago)


@pytest.fixture
def ann(company):
    """She signed in at the provider an hour ago."""
    company.rule(approval=FRESH)
    company.provider.signed_in_ago = 3600
    return company.member("ann")


@pytest.mark.parametrize("decision", [Approve(), Approve({"service": "db"}), Approve(override=True, note="now")])
def test_the_worker_refuses_all_but_a_fresh_sign_in(company, decision):
    company.rule(approval=FRESH)
    action = company.migrate()
    for by in ("ann", Voter("ann", "slack", "member"), signed_in(301)):
        receipt = company.client.decide(action.id, decision, by=by)
        assert receipt.outcome == "forbidden" and f"{company.url}/requests/{action.id}" in receipt.message
    assert company.client.decide(action.id, decision, by=signed_in(200)).outcome == "accepted"


def test_deciding_many_is_no_way_round_but_a_rejection_needs_none(company):
    company.rule(approval=FRESH)
    actions = [company.migrate(), company.open(service="api", replicas=2)]
    assert [each.outcome for each in company.client.decide_many(actions, True, by="ann")] == ["forbidden", "accepted"]
    assert company.client.decide(actions[0].id, Reject(), by="ann").outcome == "accepted"


@pytest.mark.parametrize("rights", [["decide"], ["chat"]])
def test_a_token_is_told_where_to_decide(company, rights):
    action = company.open("confirm_payment")
    body = {"verdict": "answer", "value": "123456"}
    refused = company.api("carol", rights).post(f"/requests/{action.id}/decision", json=body)
    assert (refused.status_code, f"{company.url}/requests/{action.id}" in refused.text) == (403, True)


def test_an_edit_into_stricter_terms_carries_no_vote(company):
    rules = [
        {"name": "any", "when": "true", "approval": {"approvers": ["*"]}},
        {"name": "prod", "when": "args.env == 'prod'", "approval": FRESH},
    ]
    company.client.rules.apply(json.dumps({"rules": rules}), by="security", tenant=company.tenant)
    receipt = company.client.decide(company.migrate().id, Approve({"service": "api", "env": "prod"}), by="ann")
    successor = company.client.request(receipt.successor)
    assert (successor.settlement, successor.action.votes, successor.action.fresh_sign_in) == (None, (), 300)


@pytest.mark.parametrize("decision", [Approve(always=True), Approve(grant=Grant(600))])
@pytest.mark.parametrize("laxer", [{}, {"fresh_sign_in": "1h"}])
def test_what_was_given_under_laxer_terms_does_not_count(company, decision, laxer):
    ahead = {"approvers": ["*"], "allow_always": True, "max_grant": "1h"}
    for terms in (laxer, {"fresh_sign_in": "5m"}):
        company.rule(approval=ahead | terms)
        action = company.requested_by("carol", "s")
        assert company.client.decide(action.id, decision, by=signed_in(0)).taken
        company.output(action)
        assert company.requested_by("carol", "s") is None


@pytest.mark.parametrize("approvers", [None, ["ann"]])
def test_an_approval_counts_under_terms_that_are_no_stricter(approvers):
    terms = [ApprovalPolicy(approvers, fresh_sign_in=within).terms for within in (None, 600, 60)]
    for given, approved in enumerate(terms):
        assert [each.are_met_by(approved.authority()) for each in terms] == [place <= given for place in range(3)]


def test_the_inbox_has_one_sign_in_again_and_keeps_a_secret_answer_unseen(company, ann):
    action = company.open("confirm_payment")
    [field] = re.findall(r'class="code masked" name="(.*?)"', ann.get(f"/requests/{action.id}").text)
    asked = ann.decide(action, "answer", **{field: "97531x"})
    assert "within the last 5m" in asked.text
    back = company.sign_in("ann", asked, ann).landed
    assert (back.url.path, "97531x" in back.text, company.is_open(action)) == (f"/requests/{action.id}", False, True)
    assert "Send it" not in company.member("bob").get(back.url).text
    assert send_kept(ann, back).status_code == 200
    assert company.output(action) == "x13579"


def test_a_kept_edit_is_shown_on_its_own_page_alone_until_it_is_sent(company, ann):
    action, other = company.migrate("api"), company.migrate("web")
    form = ann.get(f"/requests/{action.id}/edit?whole=1")
    [field] = re.findall(r'<textarea[^>]* name="(.*?)"', form.text)
    confirm = ann.submit(form, **{field: '{"service": "ledger", "env": "staging"}'})
    asked = ann.submit(confirm, f"/requests/{action.id}", verdict="edit", note="the right one")
    back = company.sign_in("ann", asked, ann).landed
    assert [each in back.text for each in ("ledger", "the right one", 'name="verdict"')] == [True, True, False]
    assert "Send it" not in ann.get(f"/requests/{other.id}?{back.url.query.decode()}").text
    assert send_kept(ann, back).status_code == 200
    assert company.output(action).endswith("ledger migrated on staging")


def test_a_kept_vote_that_was_sent_is_not_called_unsent(company, ann):
    company.rule(approval=FRESH | {"quorum": 2})
    back = company.sign_in("ann", ann.decide(company.migrate(), "approve"), ann).landed
    assert "1 of 2" in send_kept(ann, back).text
    assert "not sent yet" not in ann.get(back.url).text


def test_a_selection_waits_for_the_sign_in_and_a_rejection_does_not(company, ann):
    first, second, third = (company.migrate(service) for service in "abc")
    assert ann.decide(third, "reject").status_code == 200 and not company.is_open(third)
    page = ann.get("/selection", params={"request": [first.id, second.id]})
    asked = ann.submit(page, verdict="approve", note="Sorry ❤️", **{each.id: each.digest for each in (first, second)})
    assert "2 of 2 taken" in send_kept(ann, company.sign_in("ann", asked, ann).landed).text
    assert company.settlement(second).note == "Sorry ❤️"


@pytest.mark.parametrize(("fault", "why"), [("ignores", "did not have you sign in again"), ("silent", "auth_time")])
def test_a_provider_that_proves_no_fresh_sign_in_gives_none(company, ann, fault, why):
    company.provider.obeys_max_age = fault != "ignores"
    company.provider.in_id_token = {"auth_time": ...} if fault == "silent" else {}
    action = company.migrate()
    assert why in html.unescape(company.sign_in("ann", ann.decide(action, "approve"), ann).landed.text)
    assert company.sign_in("ann").decide(action, "approve").url.path == "/sign-in"


def test_beside_a_provider_a_pasted_token_is_never_fresh(company):
    company.configure(allow_tokens=True)
    company.rule(approval=FRESH)
    (browser := company.browser()).sign_in(company.token().secret)
    assert browser.decide(company.migrate(), "approve").url.path == "/sign-in"
