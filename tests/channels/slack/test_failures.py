"""Bad requests, and Slack or Redis failing."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.channels.slack.conftest import ALICE, APP, BOB, HOME, bot_removed_from, new_dead_letters
from tests.support.slack_server import buttons, signed, words
from tests.support.waiting import until


def test_a_wrong_stale_or_missing_signature_is_refused_and_changes_nothing(over_http):
    slack, request = over_http.slack, over_http.call("release", service="api")
    body = slack.body("interactive", slack.click_payload(over_http.card(request.id), "Approve", ALICE))
    good = signed(body)
    for headers in (
        {},
        signed(body, secret="another"),
        signed(body, age=400),
        signed(body, age=-400),
        signed(body + b"x"),
        good | {"X-Slack-Signature": "v0=é"},
        good | {"X-Slack-Request-Timestamp": "9" * 400},
    ):
        status, answer = slack.post(body, headers)
        assert status == 401 and request.id.encode() not in answer
    assert over_http.decisions(request) == []
    for _ in range(2):
        assert over_http.told(ALICE, lambda: slack.post(body, good)) == "Counted: 1 of 2 approvals."
    assert over_http.decisions(request) == [("alice", "slack", "counted")]


def test_set_up_is_answered_and_signed_nonsense_or_a_strange_workspace_is_refused(over_http):
    slack = over_http.slack
    assert slack.send("events_api", {"type": "url_verification", "challenge": "abc"}) == {"challenge": "abc"}
    stranger = json.dumps(slack.event(ALICE, "hi", "COPS1", "TOTHER1")).encode()
    for body, status in ((b"{", 400), (b"payload=[]", 400), (b'{"type":"block_actions"}', 400), (stranger, 401)):
        assert slack.post(body, signed(body))[0] == status


def test_throttling_and_an_outage_delay_a_card_and_its_update(office):
    office.slack.faults["chat.postMessage"] += [500, 429]
    request = office.call("deploy", service="api")
    card = office.card(request.id)
    tries = [
        at for method, sent, at in office.slack.calls if method == "chat.postMessage" and request.id in words(sent)
    ]
    assert len(tries) == 3 and tries[2] - tries[1] >= 0.99
    office.slack.faults["chat.update"].append(429)
    office.slack.faults["chat.postEphemeral"].append(429)
    assert office.press(card, "Approve", ALICE) == "Done: approved."
    assert office.cards(request.id) == [office.closed_card(request.id, "Approved by alice")]


def test_a_channel_that_shuts_the_bot_out_holds_up_no_other_card_and_no_answer(office):
    event = office.mention(json.dumps([["release", {"service": "a"}], ["deploy", {"service": "b"}]]))
    ts, before = event["event"]["ts"], office.client.dead_letters.list()
    with bot_removed_from(office, "CPROD1"):
        office.slack.deliver(event)
        office.thread(ts, 1)
        release, deploy = office.runs_in(ts)[0].interrupt.pendings
        office.client.decide(release.id, True, by="alice")
        office.press(office.card(deploy.id), "Approve", ALICE)
        office.closed_card(deploy.id, "Approved")
        office.client.decide(release.id, False, by="bob")
        assert words(office.thread(ts, 2)[1]) == "deployed"
    assert (len(new_dead_letters(office, before)), office.cards(release.id)) == (1, [])
    assert "/invite the bot" in office.fleet.logs()


@pytest.mark.parametrize("prompted_by", ["a retry", "a vote"])
def test_a_card_that_was_shut_out_is_posted_once_the_bot_is_invited(office, prompted_by):
    before = office.client.dead_letters.list()
    with bot_removed_from(office, "CPROD1"):
        request = office.call("release", service="api")
        (letter,) = until(lambda: new_dead_letters(office, before))
    if prompted_by == "a retry":
        office.client.dead_letters.retry(letter.id)
        office.card(request.id)
    office.client.decide(request.id, True, by="alice")
    office.press(office.card(request.id, "Votes: 1 of 2"), "Approve", BOB)
    assert [office.closed_card(request.id, "Approved")] == office.cards(request.id)


def test_a_card_comes_back_if_it_is_deleted(office):
    request = office.call("release", service="api")
    office.slack.messages.remove(office.card(request.id))
    office.client.decide(request.id, True, by="bob")
    assert "Approve" in buttons(office.card(request.id, "Votes: 1 of 2"))


def test_when_slack_cannot_say_who_someone_is_a_click_does_not_count_and_an_event_is_retried(over_http):
    slack, request = over_http.slack, over_http.call("anyone", service="api")
    slack.users["UNEW1"] = {"team_id": "TELSE1", "enterprise_user": {"teams": [HOME]}}
    slack.faults["users.info"] += [429, 500]
    assert "could not confirm" in over_http.press(over_http.card(request.id), "Approve", "UNEW1")
    assert over_http.decisions(request) == []
    event = over_http.mention("hello", "UNEW1")
    assert not slack.deliver(event, [0]) and slack.deliver(event, [1])
    assert words(over_http.thread(event["event"]["ts"], 1)[0]) == "hello"


def test_a_failing_people_lookup_still_gets_a_click_and_a_command_an_answer(either):
    either.slack.users["UBROKEN1"] = {"team_id": HOME}
    card = either.card(either.call("anyone", service="api").id)
    assert "could not confirm" in either.press(card, "Reject", "UBROKEN1")
    assert "Try again" in words(either.slack.command("UBROKEN1", HOME))


def test_with_redis_down_nothing_shows_success_and_the_retried_event_starts_its_run(office):
    slack, request, event = office.slack, office.call("deploy", service="api"), office.mention("hello")
    card = office.card(request.id)
    view = slack.click(card, "Reject", BOB)
    office.redis.kill()
    try:
        for slack.transport in ("http", "socket"):
            with ThreadPoolExecutor() as pool:  # each waits out Slack's deadline
                pressed = pool.submit(office.press, card, "Approve", ALICE)
                submitted = pool.submit(slack.submit, view, BOB, {"Reason": "no"})
                assert not slack.deliver(event, [0])
            assert "could not confirm" in pressed.result()
            assert "could not confirm" in submitted.result()[0]
    finally:
        office.redis.start()
    assert slack.deliver(event, [1, 2, 3])
    assert words(office.thread(event["event"]["ts"], 1)[0]) == "hello"
    assert office.press(office.card(request.id), "Approve", ALICE) == "Done: approved."


def test_socket_mode_reconnects_when_slack_asks(office):
    request, before = office.call("deploy", service="api"), len(office.slack.sockets)
    office.slack.ask_to_reconnect()
    until(lambda: len(office.slack.sockets) > before)
    assert office.press(office.card(request.id), "Approve", ALICE) == "Done: approved."


@pytest.mark.parametrize(
    ("app", "env", "said"),
    [
        (APP, {"SLACK_APP_TOKEN": "xapp-revoked"}, "invalid_auth"),
        (APP, {"SLACK_APP_TOKEN": ""}, "SLACK_APP_TOKEN is not set"),
        ("tests.apps.deploys:app", {}, "has no Slack channel"),
    ],
)
def test_the_command_says_why_it_cannot_serve(office, app, env, said):
    assert office.launch("slack", app, **env).wait(30) == 1
    assert said in office.fleet.logs()


@pytest.mark.parametrize("fault", ["internal_error", "fatal_error", "service_unavailable"])
def test_a_clicks_answer_outlasts_a_passing_fault(office, fault):
    card = office.card(office.call("deploy", service="api").id)
    office.slack.faults["chat.postEphemeral"].append(fault)
    assert office.press(card, "Approve", ALICE) == "Done: approved."
