"""Giving, accepting and revoking grants."""

import json

import pytest

from interlock import Grant, Scope
from interlock.channels.slack import modals
from interlock.channels.slack.presses import Press, Verb
from interlock.channels.slack.routing import Place
from interlock.schemas.requests import RequestState
from interlock.schemas.terms import Terms
from tests.channels.slack.conftest import ALICE, BOB, DANA, OUTSIDER, SAM
from tests.channels.view.requests import request
from tests.support.block_kit import check_view
from tests.support.slack_server import words
from tests.support.waiting import until

GRANT, SAME = "Approve and grant", "Arguments that must stay the same"


@pytest.fixture(autouse=True)
def no_grant_is_left(deployed):
    yield
    for grant in deployed.client.grants.list():
        deployed.client.grants.revoke(grant.id, by="tidier")


def asks(office, tool="granted", **arguments):
    run_id = office.client.submit("ops", json.dumps([tool, arguments]), scope=Scope(user="dana"))
    return office.client.wait(run_id, timeout=30).interrupted


def test_the_form_as_it_opens_grants_this_call_for_an_hour(either):
    asked = either.call("granted", service="api")
    assert "with the grant" in either.fill(either.card(asked.id), GRANT, SAM, {})
    either.card(asked.id, "for 1h, calls with the same arguments")
    assert (asks(either, service="api"), asks(either, service="api", replicas=2)) == (False, True)


def test_two_more_like_this(office):
    asked = office.call("granted", service='a"pi')
    typed = {"How many more calls": "2", SAME: ['service = "a\\"pi"'], "Only when": "args.replicas < 5"}
    office.fill(office.card(asked.id), GRANT, ALICE, typed)
    later = [("web", 1), ('a"pi', 5), ('a"pi', 2), ('a"pi', 3), ('a"pi', 4)]
    assert [asks(office, service=name, replicas=n) for name, n in later] == [True, True, False, False, True]


def test_a_mistake_stays_in_the_form(office):
    asked = office.call("granted", service="api")
    view = office.slack.click(office.card(asked.id), GRANT, ALICE)
    for typed, problem in (
        ({"For how long": "3 hours"}, "up to 2h"),
        ({"How many more calls": "ten"}, "whole number"),
        ({"Only when": "arg.service == 'api'"}, "undeclared reference"),
        ({"Only when": "args.service == 'web'"}, "this call does not fit"),
    ):
        assert problem in office.slack.submit(view, ALICE, typed)[0]
    assert office.client.request(asked.id).settlement is None


@pytest.mark.parametrize(
    ("ticked", "when"),
    [(['service = "api"', "replicas = 1"], None), (["replicas = 1"], "args.replicas == 1"), ([], "true")],
)
def test_a_second_approver_sees_the_proposed_grant_and_accepts_it(office, ticked, when):
    asked = office.call("granted_by_two", service="api")
    typed = {"For how long": "90 min", "How many more calls": "10", SAME: ticked}
    assert office.fill(office.card(asked.id), GRANT, ALICE, typed).startswith("Counted")
    card = office.card(asked.id, "Grant proposed: for 90m, 10 more calls")
    assert "with the grant" in office.fill(card, "Approve with the proposed grant", SAM, {})
    assert [grant.given for grant in office.client.grants.list()] == [Grant(5400, 10, when)]
    assert not asks(office, "granted_by_two", service="api")


def test_only_those_who_may_approve_revoke_and_it_is_announced_and_audited(office):
    asked = office.call("granted", service="api")
    office.fill(office.card(asked.id), GRANT, ALICE, {})
    card = office.card(asked.id, "Revoke the grant")
    assert all(office.press(card, "Revoke the grant", user).startswith("Refused") for user in (DANA, OUTSIDER))
    (grant,) = office.client.grants.list()
    assert office.press(card, "Revoke the grant", SAM) == f"Done: no more calls start under {grant.id}."
    assert asks(office, service="api")
    assert office.press(card, "Revoke the grant", BOB).startswith("Too late")
    until(lambda: any(f"slack:usam1 revoked {grant.id}" in words(each) for each in office.slack.messages))
    (record,) = until(lambda: [each for each in office.client.journal(asked.run_id) if each.kind == "grant_revoked"])
    assert (record.facts["by"], record.facts["channel"]) == ("slack:usam1", "slack")


@pytest.mark.parametrize("count", [0, 10, 11, 101])
def test_the_form_fits_any_number_of_arguments_and_frees_none_that_it_does_not_list(count):
    action = request(arguments={f"a{n}": n for n in range(count)}, terms=Terms(max_grant=60))
    check_view(modals.modal(modals.Opened(Press.on(action, Verb.GRANT), Place("C1")), RequestState(action)))
    when = {0: None, 101: "args.a100 == 100"}.get(count, "true")
    assert modals.read(Verb.GRANT, [action], {"duration": "1m"}).grant == Grant(60, None, when)
