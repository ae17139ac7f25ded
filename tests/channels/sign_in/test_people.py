"""From claims to one name, to groups and to tenants."""

import asyncio

import pytest

from interlock import Person
from interlock.agents.people import People
from interlock.broker.transport.loop_thread import client_loop
from interlock.channels import Voter
from interlock.channels.email import Email
from tests.channels.sign_in.conftest import is_signed_in
from tests.support.oidc_server import DIRECTORY


def test_being_known_to_the_provider_gives_nothing(company):
    company.hire("ann", "contractors")
    ann = company.sign_in("ann")
    assert "member of no tenant" in ann.landed.text and not is_signed_in(ann)


def test_a_member_is_no_operator_and_sees_no_other_tenant(company):
    action, ann = company.open(service="api", replicas=2), company.member("ann")
    assert "only operators" in ann.decide(action, "approve").text
    assert ann.submit(ann.get("/tenants"), tenant="default").status_code == 403
    company.tenant += "-other"
    assert ann.get(f"/requests/{company.open(service='api', replicas=2).id}").status_code == 404


def test_groups_are_found_by_path_and_renamed(company):
    company.configure(groups_claim="realm.roles", group_names={"/Team/Admins": "admins"})
    company.hire("ann", realm={"roles": ["/team/admins"]})
    assert company.sign_in("ann").decide(company.open(service="api", replicas=2), "approve").status_code == 200


@pytest.mark.parametrize("name_claim", [None, "email"])
@pytest.mark.parametrize(
    "claims", [{"email_verified": False}, {"email_verified": "false"}, {"email": "\uff42@x.example"}]
)
def test_an_address_that_is_not_verified_is_no_name(company, claims, name_claim):
    company.list("boss", email=company.address("ann"))
    company.configure(name_claim=name_claim)
    company.hire("ann", "staff", **claims)
    assert "no verified" in company.sign_in("ann").landed.text


def test_too_many_groups_are_refused_in_so_many_words(company):
    company.hire("ann", _claim_names={"groups": "src1"})
    assert "more groups than the provider will list" in company.sign_in("ann").landed.text


def test_a_name_stays_with_its_subject_until_it_is_released(company):
    ann, name = company.member("ann"), company.address("ann")
    company.hire("ann")["email"] = company.address("renamed")
    assert name in company.sign_in("ann").landed.text
    company.hire("successor", "staff", email=name)
    assert "belongs to another account" in company.sign_in("successor").landed.text
    assert company.client.accounts.release(name.upper())
    assert is_signed_in(company.sign_in("successor")) and not is_signed_in(ann)


def test_erasing_a_user_leaves_only_their_name(company):
    name = company.list("ann", email=company.address("ann"))
    ann = company.member("ann")
    company.client.tenants.erase(company.tenant, user=name)
    account = company.client.accounts.get(name)
    assert (account.email, account.groups, account.credentials, is_signed_in(ann)) == (None, (), None, False)


@pytest.fixture(params=["listed", "by claims"])
def ann(request, company):
    """Her browser, and what the other channels call her."""
    slack, teams = f"U{company.tenant}".upper(), f"oid-{company.tenant}"
    if request.param == "listed":  # Entra vouches for no address
        company.list("ann", slack=slack, teams=teams, email=company.address("ann"))
    company.configure(slack_claim="slack" if request.param == "by claims" else None)
    company.hire("ann", "staff", oid=teams, tid=DIRECTORY, slack=slack, email_verified=request.param != "listed")
    company.rule(approval={"approvers": ["group:staff"], "quorum": 2})
    return company.sign_in("ann"), [f"slack:{slack}", f"teams:{teams}", company.address("ann")]


def test_one_person_has_one_vote_on_every_channel(company, ann):
    (browser, names), action = ann, company.migrate()
    assert "1 of 2" in browser.decide(action, "approve").text
    for name in names:
        assert "already approved" in company.client.decide(action.id, True, by=Voter(name, "chat", "member")).message
    by_token = company.api(company.address("ann"), ["decide"])
    assert "already approved" in by_token.post(f"/requests/{action.id}/decision", json={"verdict": "approve"}).text
    company.member("bob").decide(action, "approve")
    assert len(company.settlement(action).by) == 2


def test_a_requester_from_any_channel_cannot_approve_in_the_inbox(company, ann):
    browser, names = ann
    for name in names:
        action = company.requested_by(name)
        assert "started this run" in browser.decide(action, "approve", digest=action.digest).text


@pytest.mark.parametrize("inbox_first", [True, False])
def test_a_listed_person_with_no_address_and_an_unlisted_account_may_be_one(company, inbox_first):
    listed, ann = company.list("ann", slack="U1", groups=["staff"]), company.member("ann")
    company.rule(approval={"approvers": ["group:staff"], "quorum": 2})
    action, own = company.migrate(), company.requested_by(listed)
    ways = [
        lambda: ann.decide(action, "approve", digest=action.digest).text,
        lambda: company.client.decide(action.id, True, by=Voter(listed, "chat", "member")).message,
    ]
    first, second = (way() for way in (ways if inbox_first else ways[::-1]))
    assert ("1 of 2" in first, "cannot be told apart" in second, company.is_open(action)) == (True, True, True)
    assert "cannot be told apart" in ann.decide(own, "approve", digest=own.digest).text
    company.list("ann", slack="U1", groups=["staff"], email=company.address("another"))
    ways[inbox_first]()
    assert not company.is_open(action)


def test_a_run_under_ones_address_does_not_wait_for_oneself(company):
    company.list("ann", email=company.address("ann"))
    ann = company.member("ann")
    company.rule(approval={"approvers": ["group:staff"]})
    own, other = company.requested_by(company.address("ann")), company.migrate()
    page = ann.get("/?mine=1").text
    assert (own.id in page, other.id in page) == (False, True)


def test_mail_follows_the_providers_groups_and_removals(company):
    olga = company.list("olga", email=company.address("olga"))
    for who, group in (("olga", "staff"), ("ann", "sre"), ("bob", "sre"), ("eve", "sre-2"), ("cy", "staff")):
        company.member(who, group)
    company.rule(approval={"approvers": ["group:sre", olga, company.address("cy")]})
    action, email = company.migrate(), Email("interlock@example.com")
    email.attach(company.app.deployment)

    async def recipients():
        company.register.use(company.client.aio.connection)
        return await email._recipients(action)

    def mailed():
        return [each.partition("@")[0] for each in client_loop().run(recipients())]

    assert mailed() == ["ann", "bob", "cy", "olga"]
    company.dismiss("olga")
    company.hire("bob")["groups"] = ["staff"]
    company.let_recheck_pass()
    assert mailed() == ["ann", "cy"]


def test_an_oid_counts_only_from_entra(company):
    name = company.list("boss", teams=f"oid-{company.tenant}")
    company.hire("ann", "staff", oid=f"oid-{company.tenant}", tid="chosen")
    assert name not in company.sign_in("ann").landed.text


def test_an_address_that_several_share_names_none_of_them():
    shared, own = Person(email="ops@example.com"), Person(email="Cy@example.com")
    people = People({"ann": shared, "bob": shared, "cy": own})
    assert [asyncio.run(people.listed_name([each])) for each in ("ops@example.com", "cy@EXAMPLE.com")] == [None, "cy"]


def test_someone_in_several_tenants_chooses(company):
    action, other = company.open(service="api", replicas=2), f"{company.tenant}-other"
    company.configure(tenants_claim="orgs")
    company.hire("ann", orgs=[company.tenant, other, ""])
    assert company.sign_in("ann", f"/requests/{action.id}").landed.status_code == 200
    ann = company.sign_in("ann", "/runs")
    chosen = ann.submit(ann.landed, tenant=other)
    assert (chosen.url.path, action.run_id in chosen.text, "Change tenant" in chosen.text) == ("/runs", False, True)
    asked = ann.get(f"/requests/{action.id}")
    assert ann.submit(asked, tenant=company.tenant).url.path == f"/requests/{action.id}"
    earlier = ann.cookies["interlock_session"]
    ann.submit(ann.submit(ann.get("/tenants"), tenant=other), "/sign-out")
    ann.cookies["interlock_session"] = earlier
    assert not is_signed_in(ann)
