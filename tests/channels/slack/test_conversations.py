"""Mentions, direct messages and the slash command."""

import json

from tests.channels.slack.conftest import ACME, ALICE, DANA, HOME, OUTSIDER
from tests.support.block_kit import live_parts
from tests.support.slack_server import words
from tests.support.waiting import until


def test_a_mention_is_answered_in_its_thread_which_is_its_session(either):
    first = either.mention("a &lt; b &amp; <http://api.example|api.example> &lt;!channel&gt;")
    ts = first["event"]["ts"]
    assert either.slack.deliver(first)
    either.thread(ts, 1)
    assert either.slack.deliver(either.mention("again", thread_ts=ts))
    answer = either.thread(ts, 2)[1]
    assert (words(answer), live_parts(answer)) == ("a < b & api.example <!channel> / again", [])
    assert [run.scope.user for run in either.runs_in(ts)] == ["dana", "dana"]


def test_a_held_run_says_so_in_its_thread(office):
    event = office.mention("hello")
    ts = event["event"]["ts"]
    office.client.tenants.set("default", cost_per_month=0)
    try:
        office.slack.deliver(event)
        assert words(office.thread(ts, 1)[0]).startswith(
            "Held: the tenant has used this month's budget; work goes on at"
        )
    finally:
        office.client.tenants.reset("default")
    assert [words(each) for each in office.thread(ts, 2)[1:]] == ["hello"]


def test_a_retried_run_answers_in_its_thread(office):
    event = office.mention(json.dumps(["hurry", {"service": "api"}]))
    ts = event["event"]["ts"]
    office.slack.deliver(event)
    assert "ended without an answer" in words(office.thread(ts, 2)[1])
    (run,) = office.runs_in(ts)
    asked = office.client.wait(office.client.retry(run.run_id), timeout=20).interrupt.pending
    assert office.client.decide(asked.id, True, by="alice").taken
    until(lambda: words(office.thread(ts, 3)[-1]) == "deployed")


def test_one_event_sent_four_times_starts_one_run_and_so_does_a_lone_retry(either):
    repeated, lone = either.mention("hello"), either.mention("hello")
    assert all(either.slack.deliver(repeated, [attempt]) for attempt in range(4))
    assert either.slack.deliver(lone, [2])
    assert [len(either.runs_in(event["event"]["ts"])) for event in (repeated, lone)] == [1, 1]


def test_an_edited_message_starts_no_second_run_and_leaves_no_digest(office):
    event = office.mention("hello")
    assert office.slack.deliver(event)
    event["event"]["text"] += " again"
    assert office.slack.deliver(event)
    (run,) = office.runs_in(event["event"]["ts"])
    assert b"digest" not in office.redis.redis.hkeys(f"interlock:{{0}}:{run.run_id}")


def test_a_question_comes_back_to_the_direct_message_that_led_to_it(office):
    event = office.slack.event(DANA, json.dumps(["ask", {"form": "yes or no"}]), "DDANA1", HOME)
    office.slack.deliver(event)
    (card,) = office.thread(event["event"]["ts"], 1)
    assert office.press(card, "Yes", DANA) == "Done: answered."
    assert words(office.thread(event["event"]["ts"], 2)[1]) == "True"


def test_a_sub_agents_card_goes_to_the_approvers_and_only_the_root_answers_the_thread(office):
    event = office.mention(json.dumps(["deputy", {"input": json.dumps(["deploy", {"service": "api"}])}]))
    ts = event["event"]["ts"]
    office.slack.deliver(event)
    assert words(office.thread(ts, 1)[0]) == "Waiting for a decision in <#COPS1>."
    request = office.runs_in(ts)[0].interrupt.pending
    card = office.card(request.id, "Agent: deputy")
    office.press(card, "Approve", ALICE)
    assert words(office.thread(ts, 2)[1]) == "deployed"
    assert words(office.thread(card["ts"], 1)[0]) == "rolling out <!here>"

    fork = office.client.fork(request.root_run_id, office.client.history(request.root_run_id)[0])
    forked = office.client.wait(fork, timeout=30).interrupt.pending
    office.card(forked.id)
    office.client.cancel(fork)
    office.closed_card(forked.id, "Closed")
    assert len(office.thread(ts, 2)) == 2


def test_a_long_answer_arrives_whole_and_once_although_its_second_message_is_throttled(office):
    text = "".join(f"{n:05}." for n in range(3000))
    event = office.mention(text)
    office.slack.faults["chat.postMessage"] += [None, 429]
    office.slack.deliver(event)
    assert "".join(map(words, office.thread(event["event"]["ts"], 3))).replace("\n", "") == text


def test_outsiders_bots_and_empty_mentions_start_nothing(office):
    outsider, empty, bot = office.mention("hi", OUTSIDER), office.mention(" "), office.mention("hi", bot_id="B1")
    assert office.told(OUTSIDER, lambda: office.slack.deliver(outsider)).startswith("Refused")
    assert office.told(DANA, lambda: office.slack.deliver(empty)).startswith("Say what ops should do")
    assert office.slack.deliver(bot)
    assert not any(office.runs_in(event["event"]["ts"]) for event in (outsider, empty, bot))


def test_the_slash_command_lists_what_waits_in_this_workspace_to_its_members(either):
    for action in either.client.pending():
        either.client.cancel(action.root_run_id)
    assert words(either.slack.command(ALICE, HOME)) == "Nothing is waiting."
    ours, theirs = either.call("release", service="api"), either.call("deploy", tenant="acme", service="api")
    listed = words(either.slack.command(ALICE, HOME))
    assert ours.id in listed and "<#CPROD1>, 0 of 2 votes" in listed and theirs.id not in listed
    assert theirs.id in words(either.slack.command(OUTSIDER, ACME))
    assert words(either.slack.command(OUTSIDER, HOME)).startswith("Refused")
    until(lambda: either.cards(ours.id) and either.cards(theirs.id))


def test_progress_goes_under_its_own_calls_card(office):
    calls = json.dumps([["release", {"service": "a"}], ["deploy", {"service": "b"}]])
    release, deploy = office.client.wait(office.client.submit("ops", calls), timeout=30).interrupt.pendings
    cards = office.card(release.id), office.card(deploy.id)
    for request, by in ((release, "alice"), (release, "bob"), (deploy, "bob")):
        office.client.decide(request.id, True, by=by)
    office.end(release)
    assert [[reply["channel"] for reply in office.thread(card["ts"], 1)] for card in cards] == [["CPROD1"], ["COPS1"]]


def test_a_routed_tool_with_no_card_reports_in_its_channel_and_not_in_the_thread(office):
    event = office.mention(json.dumps(["payroll", {"month": "May"}]))
    office.slack.deliver(event)
    assert words(office.thread(event["event"]["ts"], 1)[0]) == "paid"
    assert [each["channel"] for each in office.slack.messages if words(each) == "paying May"] == ["CPROD1"]
