"""Messages that Slack throttles, refuses, or takes without saying so."""

import json
from itertools import pairwise

import pytest

from interlock import Scope
from tests.channels.slack.conftest import ALICE, BOB, DANA, TEAMS, USERS, Chat, new_dead_letters
from tests.support.slack_server import LOST, SlackServer, accessories, buttons, words
from tests.support.waiting import until


def calls_to(slack, channel, since):
    return [
        (method, at)
        for method, sent, at in slack.calls[since:]
        if method != "download" and sent.get("channel") == channel
    ]


@pytest.mark.parametrize("trouble", ["a rate limit", "an outage"])
def test_the_cards_of_a_channel_share_one_wait_and_other_channels_go_on(office, monkeypatch, trouble):
    slack, client, since = office.slack, office.client, len(office.slack.calls)
    with monkeypatch.context() as patch:
        patch.setattr(slack, *(("down", {"CPROD1"}) if trouble == "an outage" else ("posts_per_second", {"CPROD1": 0})))
        call = json.dumps(["release", {"service": "api"}])
        runs = [client.submit("ops", call, scope=Scope(user="dana")) for _ in range(40)]
        requests = [client.wait(run_id, timeout=30).interrupt.pending for run_id in runs]
        office.card(office.call("deploy", service="api").id)
        refused = until(lambda: calls_to(slack, "CPROD1", since))
    assert all(later - earlier >= 0.99 for (_, earlier), (_, later) in pairwise(refused))
    assert [len(until(lambda each=each: office.cards(each.id))) for each in requests] == [1] * 40
    posts = [method for method, _ in calls_to(slack, "CPROD1", since) if method == "chat.postMessage"]
    assert len(posts) <= 40 + len(refused) + 1


def test_a_card_whose_reply_is_lost_is_found_and_kept_up_to_date(office):
    office.slack.faults["chat.postMessage"].append(LOST)
    request = office.call("release", service="api")
    card = office.card(request.id)
    office.client.decide(request.id, False, by="bob")
    assert [office.closed_card(request.id, "Rejected by bob")] == office.cards(request.id) == [card]


def test_an_answer_whose_reply_is_lost_is_not_repeated(office, monkeypatch):
    monkeypatch.setattr(office.slack, "longest_page", 1)
    office.slack.faults["chat.postMessage"] += [None, LOST]
    event = office.mention(" ".join(letter * 5000 for letter in "abc"))
    office.slack.deliver(event)
    thread = until(lambda: "c" in words((found := office.thread(event["event"]["ts"], 2))[-1]) and found)
    assert [words(each).strip() for each in thread] == [letter * 5000 for letter in "abc"]


def test_an_app_that_may_not_read_the_channel_still_gets_its_card_and_the_log_names_the_scope(office, monkeypatch):
    monkeypatch.setattr(office.slack, "has_history_scope", False)
    office.slack.faults["chat.postMessage"].append(500)
    office.card(office.call("release", service="api").id)
    assert "channels:history" in office.fleet.logs()


def test_a_card_that_is_refused_for_size_links_to_the_inbox_and_cannot_approve(office, monkeypatch):
    monkeypatch.setattr(office.slack, "most_characters", 1500)
    before, request = office.client.dead_letters.list(), office.call("deploy", service="x" * 2000)
    card = office.card(request.id, "too large")
    assert f"<https://inbox.example/requests/{request.id}|" in words(card)
    assert buttons(card).keys() == {"Reject", "Show all"}
    office.fill(card, "Reject", ALICE, {"Reason": "y" * 2000})
    assert [office.closed_card(request.id, "Rejected by alice")] == office.cards(request.id)
    assert new_dead_letters(office, before) == []


def test_so_does_a_turns_card(office, monkeypatch):
    monkeypatch.setattr(office.slack, "most_characters", 1500)
    requests = office.turn(*(["deploy", {"service": letter * 1000}] for letter in "ab"))
    card = office.card(requests[0].id, "too large")
    assert all(f"<https://inbox.example/requests/{each.id}|" in words(card) for each in requests)
    assert (buttons(card).keys(), accessories(card)) == ({"Reject all"}, {})


def test_a_card_that_outgrows_the_limit_as_it_closes_loses_its_buttons(office, monkeypatch):
    monkeypatch.setattr(office.slack, "most_characters", 1000)
    request = office.call("deploy", service="api")
    office.fill(office.card(request.id), "Reject", ALICE, {"Reason": "y" * 2000})
    office.closed_card(request.id, "Rejected by alice")


def test_an_answer_that_is_refused_says_where_to_read_it(office, monkeypatch):
    monkeypatch.setattr(office.slack, "most_characters", 1000)
    event = office.mention("x" * 2000)
    office.slack.deliver(event)
    assert "<https://inbox.example/runs/run" in words(office.thread(event["event"]["ts"], 1)[0])


@pytest.mark.parametrize("where", ["alone", "with replies", "in a thread and its channel", "in a thread"])
def test_a_refusal_is_shown_wherever_its_card_is(office, where):
    slack = office.slack
    if where.startswith("in a thread"):
        call = ["ask", {"form": "yes or no"}] if where == "in a thread" else ["deploy", {"service": "api"}]
        event = office.mention(json.dumps(call), BOB, "COPS1")
        slack.deliver(event)
        thread = event["event"]["ts"]
        card = office.thread(thread, 1)[0]
    else:
        card = office.card(office.call("deploy", service="api").id)
        thread = card["ts"]
    if where == "with replies":
        slack.messages.append(card | {"ts": slack.stamp(), "thread_ts": thread, "blocks": card["blocks"][1:2]})
    expected, before = {"alone": [None], "in a thread": [thread]}.get(where, [None, thread]), len(slack.whispers)
    slack.users["UPASSING1"] = {"team_id": "TELSE1"}
    slack.click(card, next(iter(buttons(card))), "UPASSING1")
    told = until(lambda: len(slack.whispers) >= before + len(expected) and slack.whispers[before:], timeout=10)
    assert [(each.get("thread_ts"), words(each)[:7]) for each in told] == [(each, "Refused") for each in expected]


def test_a_request_that_needs_a_fresh_sign_in_has_a_link_and_no_deciding_button(office):
    request = office.call("wire", service="api")
    card = office.card(request.id)
    assert not buttons(card) and f"sign-in, so decide it in <https://inbox.example/requests/{request.id}|" in words(
        card
    )

    wire, deploy = office.turn(["wire", {"service": "a"}], ["deploy", {"service": "b"}])
    card = office.card(wire.id)
    assert f"<https://inbox.example/requests/{wire.id}|" in words(card)
    assert accessories(card).keys() == {"Show 1", "Decide 2"}
    assert [json.loads(each["value"])["calls"] for each in buttons(card).values()] == [{deploy.id: 2}] * 2
    assert not buttons(office.slack.click(card, "Show 1", DANA))
    office.client.decide(deploy.id, True, by="alice")
    assert not buttons(office.card(wire.id, "Approved by alice"))


def test_a_worker_that_dies_as_slack_takes_its_card_leaves_one_card(fleet, monkeypatch):
    with SlackServer(TEAMS, USERS) as slack:
        fleet.env |= {"SLACK_API_URL": slack.api_url, "SLACK_BOT_TOKEN": "xoxb-home", "INTERLOCK_SECRET_KEY": "k" * 40}
        fleet.start("chatops", lease=1)
        chat, doomed, take = Chat(slack), fleet.workers[-1], slack._chat

        def take_and_kill(*message):
            doomed.kill()
            return take(*message)

        monkeypatch.setattr(slack, "_chat", take_and_kill)
        run_id = fleet.client.submit("ops", json.dumps(["deploy", {"service": "api"}]))
        doomed.wait(30)
        fleet.start("chatops", lease=1)
        request = fleet.client.wait(run_id, timeout=30).interrupt.pending
        fleet.client.decide(request.id, False, by="bob")
        assert [chat.closed_card(request.id, "Rejected")] == chat.cards(request.id)
