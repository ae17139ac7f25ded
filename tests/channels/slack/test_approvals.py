"""Cards, clicks and who may decide."""

import json

import pytest

from tests.channels.slack.conftest import ACME, ALICE, BOB, DANA, GUEST, OLGA, OUTSIDER, SAM
from tests.support.block_kit import live_parts
from tests.support.slack_server import buttons, words
from tests.support.waiting import until


def test_a_card_shows_the_call_and_a_click_runs_it_once(either):
    request = either.call("deploy", service="api")
    card = either.card(request.id)
    for fact in ("Agent: ops", "Requested by: dana", "Tool: deploy", 'service = "api"\nreplicas = 1'):
        assert fact in words(card)
    assert "Asked because of: the tool's requires_confirmation" in words(card)
    assert "Votes" not in words(card)  # one is enough
    assert (card["channel"], list(buttons(card))) == ("COPS1", ["Approve", "Reject", "Edit"])
    stale = dict(card)
    assert either.press(card, "Approve", ALICE) == "Done: approved."
    assert either.press(stale, "Approve", BOB) == "Too late: already approved by alice."
    assert either.press(stale, "Reject", BOB) == "Too late. Approved by alice through slack"
    assert either.end(request).final_output == "deployed"
    assert either.effects(request) == [["api", 1]]
    assert either.cards(request.id) == [either.closed_card(request.id, "Approved by alice")]
    assert words(either.thread(card["ts"], 1)[0]) == "rolling out <!here>"


def test_the_model_reads_the_reason_for_a_rejection(either):
    request = either.call("deploy", service="api")
    assert either.fill(either.card(request.id), "Reject", BOB, {"Reason": "It is Friday"}) == "Done: rejected."
    assert "It is Friday" in either.end(request).final_output
    either.closed_card(request.id, "Rejected by bob through slack: It is Friday")
    assert either.effects(request) == []


def test_a_bad_edit_stays_in_its_form_and_a_good_one_changes_only_what_was_typed(either):
    request = either.call("deploy", service=" api\n")
    view = either.slack.click(either.card(request.id), "Edit", ALICE)
    assert "takes JSON" in either.slack.submit(view, ALICE, {"replicas": "three"})[0]
    assert "invalid_arguments" in either.slack.submit(view, ALICE, {"replicas": "[3]"})[0]
    assert either.told(ALICE, lambda: either.slack.submit(view, ALICE, {"replicas": " 3 "})) == "Done: approved."
    either.end(request)
    assert either.effects(request) == [[" api\n", 3]]
    either.closed_card(request.id, "replicas = 3")


def test_an_edit_with_a_repeated_key_stays_in_its_form(office):
    view = office.slack.click(office.card(office.call("deploy", service="api").id), "Edit", ALICE)
    assert "is given twice" in office.slack.submit(view, ALICE, {"replicas": '{"n": 1, "n": 2}'})[0]


def test_one_person_on_two_channels_is_one_vote_and_a_user_group_gives_the_second(office):
    request = office.call("release", service="api")
    card = office.card(request.id)
    assert card["channel"] == "CPROD1"
    assert office.press(card, "Approve", ALICE) == "Counted: 1 of 2 approvals."
    assert "still 1 of 2" in office.client.decide(request.id, True, by="Alice").message
    assert office.press(office.card(request.id, "Votes: 1 of 2 (alice)"), "Approve", SAM) == "Done: approved."
    office.closed_card(request.id, "Approved by alice, slack:usam1")


def test_an_edit_closes_the_card_and_drops_its_votes(office):
    request = office.call("release", service="api")
    office.press(office.card(request.id), "Approve", ALICE)
    assert "has 1 of 2" in office.fill(office.card(request.id), "Edit", BOB, {"service": "web"})
    office.closed_card(request.id, "Edited by bob")
    successor = office.card(office.client.request(request.id).settlement.successor, "Votes: 1 of 2 (bob)")
    office.press(successor, "Approve", ALICE)
    office.end(request)
    assert office.effects(request) == [["web", 1]]


@pytest.mark.parametrize(
    ("tool", "label", "user", "name", "why"),
    [
        ("deploy", "Approve", DANA, "dana", "not an approver"),
        ("deploy", "Approve", BOB, "bob", "started this run"),
        ("deploy", "Approve", OUTSIDER, "slack:ufar1", "not a member"),
        ("anyone", "Approve", GUEST, "slack:uguest1", "not a member"),
        ("anyone", "Approve", OLGA, "olga", "not a member"),
        ("anyone", "Edit", OUTSIDER, "slack:ufar1", "not a member"),
        ("anyone", "Reject", OLGA, "olga", "not a member"),
    ],
)
def test_someone_who_may_not_decide_is_refused_told_and_audited(office, tool, label, user, name, why):
    request = office.call(tool, user="bob", service="api")
    told = office.press(office.card(request.id), label, user)
    assert told.startswith("Refused") and why in told
    assert office.decisions(request) == [(name, "slack", "forbidden")]
    assert office.client.request(request.id).settlement is None


def test_a_click_counts_only_in_the_workspace_that_serves_the_tenant(either):
    ours, theirs = either.call("anyone", service="api"), either.call("anyone", tenant="acme", service="api")
    forwarded = either.card(ours.id) | {"channel": "CACME1"}
    assert either.press(forwarded, "Approve", OUTSIDER, ACME) == "There is no such request in this workspace."
    assert either.decisions(ours) == []
    assert either.press(either.card(theirs.id), "Approve always", OUTSIDER) == "Done: approved always."
    either.closed_card(theirs.id, "and always for this tool in this session")
    assert [card["team"] for card in either.cards(theirs.id)] == [ACME]


def test_another_channel_a_timer_and_a_cancellation_each_close_the_card(office):
    decided, cancelled = office.call("deploy", service="a"), office.call("deploy", service="b")
    office.card(decided.id), office.card(cancelled.id)
    office.client.decide(decided.id, True, by="bob")
    office.client.cancel(cancelled.run_id)
    expired = office.call("hurry", service="c")
    office.closed_card(decided.id, "Approved by bob through client")
    office.closed_card(cancelled.id, "Closed: the run ended")
    office.closed_card(expired.id, "Expired: nobody decided in time")


def test_escalations_and_reminders_mention_the_approvers_under_the_card(office):
    request = office.call("nag", service="api")
    card = office.card(request.id, "Approvers (escalated): alice, group:sre")
    replies = office.thread(card["ts"], 2)[:2]
    office.client.cancel(request.run_id)
    assert sorted(words(reply).split()[0] for reply in replies) == ["Escalated:", "Still"]
    assert live_parts(replies[1]) == ["<@UALICE1>", "<!subteam^SSRE1>"]


def test_long_hostile_arguments_ping_nobody_and_can_be_read_in_full(office):
    hostile = "&<>``` <!channel> @here <https://evil.example|docs> \u202e" * 400 + "THE END"
    request = office.call("deploy", service=hostile, replicas=7)
    card = office.card(request.id)
    link = f"<https://inbox.example/requests/{request.id}|Open in the inbox>"
    assert all(part in words(card) for part in ("[cut]", "\\u202e", "replicas = 7")) and "\u202e" not in words(card)
    assert (live_parts(card), card["unfurl_links"], card["unfurl_media"]) == ([link], False, False)
    assert json.dumps(hostile) in words(office.slack.click(card, "Show all", BOB)).replace("\n", "")
    assert office.press(card, "Show all", OUTSIDER).startswith("Refused")
    office.fill(card, "Edit", ALICE, {"replicas": "2"})
    assert live_parts(office.closed_card(request.id, "Approved by alice")) == [link]
    office.end(request)
    assert office.effects(request) == [[hostile, 2]]


def test_a_secret_reaches_the_tool_and_never_slack(office):
    request = office.call("rotate", key="hunter2-hunter2")
    card = office.card(request.id, 'key = "[secret]"')
    assert "Edit" not in buttons(card)
    office.press(card, "Approve", ALICE)
    office.closed_card(request.id, "Approved")
    assert until(lambda: office.effects(request)) == [["hunter2-hunter2"]]
    assert "hunter2" not in repr(office.slack.calls) + office.fleet.logs()


def test_an_editors_user_group_counts_where_only_the_edited_call_asks_for_it(office):
    request = office.call("resize", replicas=1)
    assert office.fill(office.card(request.id), "Edit", SAM, {"replicas": "10"}) == "Done: approved."
    assert office.end(request).final_output.endswith("resized to 10")
