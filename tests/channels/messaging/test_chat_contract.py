"""What every chat does. Each test runs once in Slack and once in Teams."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.channels.inbox.conftest import Visitor
from tests.channels.web.served import PLAIN_HTTP
from tests.support.waiting import until


def test_a_card_shows_the_call_and_a_click_runs_it_once(office, chat):
    request = office.call("deploy", service="api")
    card = chat.card(request)
    for fact in ("Agent: ops", "Requested by: dana", "Tool: deploy", 'service = "api"\nreplicas = 1'):
        assert fact in chat.words(card)
    assert (card["channel"], chat.buttons(card)) == (chat.conversation("ops"), ["Approve", "Reject", "Edit"])
    assert chat.press(card, "Approve", "alice") == "Done: approved."
    assert chat.press(card, "Approve", "bob") == "Too late: already approved by alice."
    assert office.end(request).final_output == "deployed"
    assert office.effects(request) == [["api", 1]]
    assert [chat.closed_card(request, f"Approved by alice through {chat.name}")] == chat.cards(request)
    chat.reply(chat.thread_of(card), "rolling out")


def test_the_model_reads_the_reason_for_a_rejection(office, chat):
    request = office.call("deploy", service="api")
    assert chat.fill(chat.card(request), "Reject", "bob", {"Reason": "It is Friday"}) == "Done: rejected."
    assert "It is Friday" in office.end(request).final_output
    chat.closed_card(request, f"Rejected by bob through {chat.name}: It is Friday")
    assert office.effects(request) == []


def test_a_bad_edit_is_explained_and_a_good_one_changes_only_what_was_typed(office, chat):
    request = office.call("deploy", service=" api ❤️\n")
    card = chat.card(request)
    assert "takes JSON" in chat.fill(card, "Edit", "alice", {"replicas": "three"})
    assert "invalid_arguments" in chat.fill(card, "Edit", "alice", {"replicas": "[3]"})
    assert chat.fill(card, "Edit", "alice", {"replicas": " 3 "}) == "Done: approved."
    office.end(request)
    assert office.effects(request) == [[" api ❤️\n", 3]]
    chat.closed_card(request, "replicas = 3")


def test_an_argument_that_is_emptied_arrives_empty(office, chat):
    request = office.call("deploy", service="api")
    chat.fill(chat.card(request), "Edit", "alice", {"service": ""})
    assert until(lambda: office.effects(request)) == [["", 1]]


def test_a_quorum_is_tallied_and_one_person_in_two_chats_has_one_vote(office, chat, slack, teams):
    request, other = office.call("release", service="api"), teams if chat is slack else slack
    assert chat.card(request)["channel"] == chat.conversation("prod")
    assert chat.press(chat.card(request), "Approve", "alice") == "Counted: 1 of 2 approvals."
    assert "still 1 of 2" in other.press(other.card(request), "Approve", "alice")
    assert chat.press(chat.card(request, "Votes: 1 of 2 (alice)"), "Approve", "bob") == "Done: approved."
    chat.closed_card(request, "Approved by alice, bob")


@pytest.mark.parametrize(
    ("tool", "user", "why"),
    [
        ("deploy", "dana", "not an approver"),
        ("deploy", "bob", "started this run"),
        ("anyone", "far", "not a member"),
        ("anyone", "guest", "not a member"),
        ("anyone", "olga", "not a member"),
    ],
)
def test_someone_who_may_not_decide_is_refused_in_private_and_audited(office, chat, tool, user, why):
    request = office.call(tool, user="bob", service="api")
    card = chat.card(request)
    told = chat.press(card, "Approve", user)
    assert told.startswith("Refused") and why in told
    name = f"{chat.name}:{chat.id_of(user).lower()}" if user in ("far", "guest") else user
    assert office.decisions(request) == [(name, chat.name, "forbidden")]
    assert office.client.request(request.id).settlement is None and chat.replies(chat.thread_of(card)) == []


def test_a_decision_counts_only_for_the_digest_that_was_shown(office, chat):
    request = office.call("deploy", service="api")
    other = json.loads(json.dumps(chat.card(request)).replace(request.digest, "0" * len(request.digest)))
    assert chat.press(other, "Approve", "alice").startswith("Not accepted")
    assert office.client.request(request.id).settlement is None


def test_a_tenants_request_goes_to_its_own_conversation_and_can_be_approved_always(office, chat):
    request = office.call("anyone", tenant="acme", service="api")
    assert chat.press(chat.card(request), "Approve always", "olga") == "Done: approved always."
    chat.closed_card(request, "and always for this tool in this session")
    assert [card["channel"] for card in chat.cards(request)] == [chat.conversation("acme")]


def test_a_required_note_is_asked_for_and_kept(office, chat):
    request = office.call("noted", service="api")
    assert chat.fill(chat.card(request), "Approve", "alice", {"Note": "CHG-7"}) == "Done: approved."
    chat.closed_card(request, ": CHG-7")


def test_an_override_is_announced_to_those_who_were_passed_over(office, chat):
    request = office.call("guarded", user="bob", service="api")
    card = chat.card(request)
    assert chat.fill(card, "Override", "dana", {"Note": "the site is down"}).startswith("Done")
    chat.closed_card(request, "overriding the policy")
    assert chat.mention_of("alice") in chat.live_parts(chat.reply(chat.thread_of(card), "the site is down"))


def test_a_grant_frees_what_is_unticked_until_it_is_revoked(office, chat):
    request = office.call("granted", service="api")
    typed = {"For how long": "30m", "Arguments that must stay the same": ['service = "api"']}
    assert "up to 2h" in chat.fill(chat.card(request), "Approve and grant", "alice", typed | {"For how long": "3h"})
    assert chat.fill(chat.card(request), "Approve and grant", "alice", typed).startswith("Done")
    card = chat.card(request, 'for 30m, calls where args.service == "api"')
    assert chat.press(card, "Revoke the grant", "sam").startswith("Refused")
    assert chat.press(card, "Revoke the grant", "bob").startswith("Done: no more calls")
    assert office.client.grants.list() == []


@pytest.mark.parametrize(
    ("question", "label", "typed", "answer"),
    [
        ({"form": "number"}, "Answer", {"Your answer": " 7"}, "7"),
        ({"form": "yes or no"}, "No", None, "False"),
        ({"form": "select", "options": 3}, "option 2", None, "option 2"),
        ({"form": "select", "options": 9}, "Answer", {"Your choice": "option 8"}, "option 8"),
        ({"form": "review"}, "Edit", {"Your version": "better ❤️"}, "better ❤️"),
    ],
)
def test_a_question_is_answered(office, chat, question, label, typed, answer):
    request = office.call("ask", **question)
    card = chat.card(request)
    assert (chat.fill(card, label, "alice", typed) if typed else chat.press(card, label, "alice")).startswith("Done")
    assert answer in office.end(request).final_output


def test_no_credential_is_shown_or_asked_for(office, chat):
    assert chat.buttons(chat.card(office.call("ask", form="secret"), "Never type a credential")) == ["Decline"]
    card = chat.card(office.call("rotate", key="hunter2-hunter2"), 'key = "[secret]"')
    assert chat.buttons(card) == ["Approve", "Reject"] and "hunter2" not in repr(chat.server.calls)


def test_a_call_in_doubt_warns_and_takes_its_result(office, chat):
    request = office.call("flaky")
    card = chat.card(request, "may already have happened")
    assert chat.buttons(card) == ["Run it again", "Record its result", "Give it up"]
    chat.fill(card, "Record its result", "alice", {"What the call returned": "it went through"})
    assert "it went through" in office.end(request).final_output


def test_another_channel_a_timer_and_a_cancellation_each_close_the_card(office, slack, teams):
    expired, decided, cancelled = (office.call(tool, service="a") for tool in ("hurry", "deploy", "deploy"))
    teams.card(cancelled), slack.card(cancelled)
    office.client.decide(decided.id, True, by="bob")
    office.client.cancel(cancelled.run_id)
    for chat in (slack, teams):
        chat.closed_card(decided, "Approved by bob through client")
        chat.closed_card(cancelled, "Closed: the run ended")
        chat.closed_card(expired, "Expired: nobody decided in time")


def test_escalations_and_reminders_mention_the_approvers_under_the_card(office, slack, teams):
    request = office.call("nag", service="api")
    for chat in (slack, teams):
        thread = chat.thread_of(chat.card(request, "Approvers (escalated): alice, group:sre"))
        for news in ("Escalated", "Still waiting"):
            assert chat.live_parts(chat.reply(thread, news)) == [chat.mention_of("alice")]
    office.client.cancel(request.run_id)


def test_arguments_stay_text(office, chat):
    text = "**a** [docs](https://other.example) <!channel> <at>alice</at> {{DATE(2027-01-01T00:00:00Z)}}"
    request = office.call("deploy", service=text + "\u202e")
    card = chat.card(request, f'service = "{text}\\u202e"')
    live = [part for part in chat.live_parts(card) if "DATE(2027-01-01T00:00:00Z" in part or "{{" not in part]
    assert len(live) == 1 and f"https://inbox.example/requests/{request.id}" in live[0]


def test_a_mention_starts_one_run_however_often_it_comes_and_its_thread_is_the_session(office, chat):
    thread = chat.say("first", times=3)
    chat.reply(thread, "first")
    chat.say("second", thread=thread)
    chat.reply(thread, "second")
    assert [chat.words(each) for each in chat.replies(thread)] == ["first", "first / second"]
    assert [(run.scope.user, run.scope.app) for run in office.runs_in(thread)] == [("dana", chat.name)] * 2


def test_a_question_comes_to_the_thread_and_an_approval_to_the_approvers(office, chat):
    asking, deploying = (
        chat.say(json.dumps(call)) for call in (["ask", {"form": "number"}], ["deploy", {"service": "a"}])
    )
    assert chat.fill(chat.reply(asking, "How many?"), "Answer", "dana", {"Your answer": "4"}).startswith("Done")
    chat.reply(deploying, "Waiting for a decision")
    card = chat.card(office.runs_in(deploying)[0].interrupt.pending)
    assert card["channel"] == chat.conversation("ops")
    chat.press(card, "Approve", "alice")
    chat.reply(deploying, "deployed")


def test_a_denial_is_told_in_the_thread(chat):
    chat.reply(chat.say(json.dumps(["forbidden", {"service": "api"}])), "forbidden: ")


def test_a_429_is_waited_out(office, chat):
    chat.throttle()
    request = office.call("deploy", service="api")
    assert [chat.card(request)] == chat.cards(request) and not any(chat.server.faults.values())


@pytest.mark.parametrize(("rejecting", "first"), [(None, None), ("slack", None), ("inbox", None), ("teams", "teams")])
def test_decisions_racing_from_slack_teams_and_the_inbox_give_one_outcome_shown_on_all_three(
    office, slack, teams, rejecting, first
):
    request, start = office.call("anyone", user="olga", service="api"), threading.Barrier(3, timeout=30)
    people = {"slack": "alice", "teams": "bob", "inbox": "dana"}

    def go(channel):
        """Teams has its roster to ask, so it needs a head start to win."""
        start.wait()
        until(lambda: first in (None, channel) or office.client.request(request.id).settlement)

    def in_chat(chat):
        card, user = chat.card(request), people[chat.name]
        if (chat.name, rejecting) == ("slack", "slack"):
            user = chat.id_of(user)
            form = chat.server.click(card, "Reject", user)
            go("slack")
            told = office.told(user, lambda: chat.server.submit(form, user, {}))
        else:
            go(chat.name)
            told = chat.press(card, "Reject" if chat.name == rejecting else "Approve", user)
        return {"Done": True, "Too late": False}[told.partition(":")[0]]

    def in_inbox():
        page = browser.get(f"/requests/{request.id}")
        go("inbox")
        answer = browser.submit(page, verdict="reject" if rejecting == "inbox" else "approve")
        return "Your decision settled it" in answer.text

    with Visitor(base_url=office.url, follow_redirects=True, **PLAIN_HTTP) as browser, ThreadPoolExecutor(3) as pool:
        browser.sign_in(office.client.tokens.create("dana", rights=["read", "decide"]).secret)
        racing = [pool.submit(in_chat, slack), pool.submit(in_chat, teams), pool.submit(in_inbox)]
        (winner,) = [channel for channel, won in zip(people, racing, strict=True) if won.result()]
        outcome = f"{'Rejected' if winner == rejecting else 'Approved'} by {people[winner]} through {winner}"
        assert outcome.replace("through", "via") in " ".join(
            re.sub("<.*?>", "", browser.get(f"/requests/{request.id}").text).split()
        )
    slack.closed_card(request, outcome), teams.closed_card(request, outcome)
    office.end(request)
    assert len(office.effects(request)) == (winner != rejecting)
    assert sorted(each[2] for each in office.decisions(request)) == ["accepted", "already_decided", "already_decided"]
