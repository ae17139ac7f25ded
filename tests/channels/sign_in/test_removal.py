"""What the provider takes away."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.channels.sign_in.conftest import is_signed_in
from tests.support.waiting import until


@pytest.fixture(params=["dismissed", "out of the group"])
def remove(request, company):
    def remove(who, group):
        if request.param == "dismissed":
            company.dismiss(who)
        else:
            company.hire(who)["groups"].remove(group)
        company.let_recheck_pass()

    return remove


@pytest.mark.parametrize("refresh_tokens", [True, False])
def test_the_inbox_is_lost(company, remove, refresh_tokens):
    company.provider.gives_refresh_tokens = refresh_tokens
    ann, bob = company.member("ann"), company.member("bob")
    remove("ann", "staff")
    assert (is_signed_in(ann), is_signed_in(bob)) == (False, True)


def test_the_provider_is_not_asked_before_it_is_due(company):
    assert is_signed_in(company.member("ann")) and company.provider.refreshes == 0


def test_a_standing_vote_is_lost_without_any_visit(company, remove):
    company.rule(approval={"approvers": ["group:sre"], "quorum": 2})
    action, bob = company.migrate(), company.member("bob", "sre")
    company.member("ann", "sre").decide(action, "approve")
    remove("ann", "sre")
    assert "no longer counts" in bob.decide(action, "approve").text and company.is_open(action)


@pytest.mark.parametrize("verdict", ["grant", "always"])
@pytest.mark.parametrize(("group", "who"), [("sre", {"approvers": ["group:sre"]}), ("admins", {})])
def test_what_was_approved_ahead_is_lost(company, remove, verdict, group, who):
    company.rule(approval=who | {"max_grant": "1h", "allow_always": True})
    action = company.requested_by("carol", "s")
    company.member("ann", group).decide(action, verdict, duration="1h", **{"same-0": "on", "same-1": "on"})
    company.output(action)
    assert company.requested_by("carol", "s") is None
    remove("ann", group)
    assert company.requested_by("carol", "s") is not None


def test_their_token_decides_nothing_until_they_are_back(company):
    company.rule(approval={"approvers": [company.address("ann")]})
    path, api = f"/requests/{company.migrate().id}/decision", company.api(company.address("ann"))
    before = company.member("ann")
    company.dismiss("ann")
    company.let_recheck_pass()
    assert "no longer vouches" in api.post(path, json={"verdict": "approve"}).text
    company.member("ann")
    assert api.post(path, json={"verdict": "approve"}).status_code == 200 and not is_signed_in(before)


@pytest.mark.parametrize("part", ["token", "userinfo"])
def test_an_outage_lets_nobody_in_and_removes_nobody(company, part):
    company.rule(approval={"approvers": ["group:sre"], "max_grant": "1h"})
    ann = company.member("ann", "sre")
    ann.decide(company.migrate(), "grant", duration="1h", **{"same-0": "on", "same-1": "on"})
    company.provider.down = {part}
    company.let_recheck_pass()
    page = ann.get("/")
    assert (page.status_code, 'data-outage="The identity provider' in page.text) == (503, True)
    refused = company.client.decide(company.migrate().id, True, by=company.address("ann"))
    assert "the identity provider is not answering" in refused.message
    company.provider.down = set()
    until(lambda: ann.get("/").status_code == 200)
    assert is_signed_in(ann) and company.migrate() is None


def test_simultaneous_checks_do_not_reuse_a_refresh_token(company):
    ann = company.member("ann")
    company.let_recheck_pass()
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_signed_in, [ann] * 6))
    assert is_signed_in(ann)
