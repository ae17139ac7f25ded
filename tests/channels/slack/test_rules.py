"""What rules and denials look like in Slack."""

import json

import pytest

from tests.channels.slack.conftest import ALICE, BOB
from tests.support.block_kit import live_parts
from tests.support.slack_server import accessories, words
from tests.support.waiting import until


@pytest.fixture
def apply(office):
    def apply(name, service, **action):
        rule = {"name": name, "when": f'args.?service.orValue("").startsWith("{service}")'} | action
        return office.client.rules.apply(json.dumps({"rules": [rule]}), by="security").version

    yield apply
    office.client.rules.apply("rules: []", by="security")


def test_the_denials_of_a_run_are_one_message_in_its_thread(office, apply):
    version = apply("freeze", "frozen", deny="It is frozen.")
    event = office.mention(json.dumps([["deploy", {"service": "frozen"}], ["forbidden", {"service": "api"}]]))
    office.slack.deliver(event)
    denials, _ = office.thread(event["event"]["ts"], 2)
    until(lambda: "forbidden: Not run (rule_denied): Not on a Friday <!here>." in words(denials))
    assert f"deploy: Not run (rule_denied): It is frozen. (the rule freeze (version {version}))" in words(denials)
    assert live_parts(denials) == []


def test_a_freeze_closes_its_own_calls_on_each_kind_of_card(office, apply):
    alone = office.call("deploy", service="icy")
    shared, _ = office.turn(["deploy", {"service": "icy"}], ["deploy", {"service": "warm"}])
    office.card(alone.id), office.card(shared.id)
    denied = f"Denied: It is frozen. (the rule freeze (version {apply('freeze', 'icy', deny='It is frozen.')}))"
    assert "rule_denied" in words(office.thread(office.closed_card(alone.id, denied)["ts"], 1)[0])
    card = office.card(shared.id, denied)
    assert office.press(card, "Approve all", ALICE) == "2. deploy: Done: approved."


def test_requests_that_new_rules_supersede_come_back_on_a_card_that_names_the_rule(office, apply):
    first, _ = office.turn(["deploy", {"service": "db-1"}], ["deploy", {"service": "db-2"}])
    office.card(first.id)
    version = apply("databases", "db-", approval={"approvers": ["bob"]})
    office.closed_card(first.id, "The rules changed")
    card = office.card(office.client.request(first.id).settlement.successor, f"the rule databases (version {version})")
    assert list(accessories(card)) == ["Decide 1", "Decide 2"]
    assert office.press(card, "Approve all", BOB).count("Done: approved.") == 2
