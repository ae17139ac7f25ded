"""One card for the calls of a turn."""

import copy
import json

from interlock import Approve
from interlock.broker.transport.loop_thread import client_loop
from interlock.schemas.limits import MAX_CALLS_PER_TURN
from tests.channels.slack.conftest import ALICE, BOB, DANA, OUTSIDER, SAM, bot_removed_from, new_dead_letters
from tests.support.block_kit import live_parts
from tests.support.slack_server import accessories, buttons, words
from tests.support.waiting import until


def calls(tool, *services):
    return [[tool, {"service": service}] for service in services]


def edits_of(office, card):
    return [sent for method, sent, _ in office.slack.calls if method == "chat.update" and sent["ts"] == card["ts"]]


def test_twenty_calls_are_one_card_one_click_and_twenty_receipts(either):
    services = [f"web-{n}" for n in range(20)]
    requests = either.turn(*calls("deploy", *services))
    card = either.card(requests[0].id)
    assert all(either.cards(each.id) == [card] for each in requests)
    assert '20. deploy\nservice = "web-19"\nreplicas = 1' in words(card)
    assert words(card).count("Asked because of: the tool's requires_confirmation") == 1
    told = either.press(card, "Approve all", ALICE)
    assert told.splitlines() == [f"{n}. deploy: Done: approved." for n in range(1, 21)]
    either.end(requests[0])
    assert sorted(service for service, _ in either.effects(requests[0])) == sorted(services)
    until(lambda: words(card).count("Approved by alice") == 20)
    assert (buttons(card), list(accessories(card))[-1]) == ({}, "Show 20")
    until(lambda: words(either.thread(card["ts"], 1)[0]).count("deploy: rolling out") == 20)
    assert len(either.thread(card["ts"], 1)) == 1


async def delivering(client, run_id):
    return await client.connection.outboxes.delivering(run_id)


def test_the_most_calls_that_a_turn_may_have_fill_seven_cards_and_close_with_an_edit_each(office):
    requests = office.turn(*calls("deploy", *map(str, range(MAX_CALLS_PER_TURN))))
    office.card(requests[-1].id)
    cards = [each for each in office.slack.messages if requests[0].run_id[4:] in words(each)]
    assert [len(accessories(card)) for card in cards] == [20] * 6 + [8]
    until(lambda: not client_loop().run(delivering(office.client.aio, requests[0].run_id)))
    office.client.cancel(requests[0].run_id)
    office.closed_card(requests[-1].id, "Closed")
    assert [(len(edits_of(office, card)), buttons(card)) for card in cards] == [(1, {})] * 7


def test_each_call_can_be_decided_by_itself_and_the_card_follows(either):
    first, second, third = either.turn(*calls("deploy", "a", "b", "c"))
    card, slack = either.card(first.id), either.slack
    assert either.press(card, "Decide 1", OUTSIDER).startswith("Refused")
    view = slack.click(card, "Decide 1", ALICE)
    assert list(buttons(view)) == ["Approve", "Reject", "Edit"]
    assert either.press(view, "Approve", ALICE) == words(slack.views[view["id"]]) == "Done: approved."
    assert either.fill(slack.click(card, "Decide 2", BOB), "Reject", BOB, {"Reason": "not b"}) == "Done: rejected."
    either.card(second.id, "Rejected by bob through slack: not b")
    assert list(accessories(card)) == ["Show 1", "Show 2", "Decide 3"]
    either.fill(slack.click(card, "Decide 3", BOB), "Edit", BOB, {"service": "d"})
    either.closed_card(third.id, '3. deploy, as edited\nservice = "d"')
    either.end(first)
    assert sorted(either.effects(first)) == [["a", 1], ["d", 1]]


def test_a_click_covers_what_the_card_showed_and_not_what_took_its_place(office):
    first, second, third = office.turn(*calls("release", "a", "b", "c"))
    shown = copy.deepcopy(office.card(first.id))
    successor = office.client.decide(second.id, Approve({"service": "evil"}), by="bob").successor
    office.client.decide(third.id, False, by="bob")
    assert office.press(shown, "Approve all", SAM).splitlines() == [
        "1. release: Counted: 1 of 2 approvals.",
        f"2. release: Too late: bob edited the call; decide {successor} instead.",
        "3. release: Too late: already rejected by bob.",
    ]
    assert office.client.request(successor).action.votes == ("bob",)
    assert "Approve" in buttons(office.card(successor, "evil"))
    card = office.card(first.id, "Votes: 1 of 2 (slack:usam1)")
    assert office.press(card, "Approve all", ALICE) == "1. release: Done: approved."


def test_a_button_whose_digests_are_not_the_requests_decides_nothing(office):
    first, _ = office.turn(*calls("deploy", "a", "b"))
    card = copy.deepcopy(office.card(first.id))
    button = buttons(card)["Approve all"]
    button["value"] = json.dumps(json.loads(button["value"]) | {"digest": "0" * 32})
    assert "no such request" in office.press(card, "Approve all", ALICE)
    assert office.decisions(first) == []


def test_a_call_that_is_cut_is_not_approved_with_the_rest(office):
    first, long, _ = office.turn(*calls("deploy", "<!channel>", "x" * 3000 + "; rm -rf", "y" * 2000))
    card = office.card(first.id, "Too long for this card")
    assert "y" * 2000 in words(card) and live_parts(card) == []
    told = office.press(card, "Approve the 2 shown in full", ALICE)
    assert told == "1. deploy: Done: approved.\n3. deploy: Done: approved."
    until(lambda: list(buttons(card)) == ["Reject all"])
    assert office.client.request(long.id).settlement is None
    assert "; rm -rf" in words(office.slack.click(office.slack.click(card, "Decide 2", BOB), "Show all", BOB))


def test_each_call_is_judged_under_its_own_policy(office):
    first, _ = office.turn(*calls("deploy", "a"), *calls("anyone", "b"))
    card = office.card(first.id, "Approvers: any member")
    office.slack.users["UANY1"] = office.slack.users[DANA]
    refused, done = office.press(card, "Approve all", "UANY1").splitlines()
    assert refused.startswith("1. deploy: Refused") and done == "2. anyone: Done: approved."


def test_reject_all_asks_for_one_reason_and_approve_all_for_a_note_that_any_call_requires(office):
    first, _ = office.turn(*calls("deploy", "a", "b"))
    assert office.fill(office.card(first.id), "Reject all", BOB, {"Reason": "Friday"}).count("Done: rejected.") == 2
    assert "Friday" in office.end(first).final_output and office.effects(first) == []
    first, second = office.turn(*calls("deploy", "a"), *calls("noted", "b"))
    assert office.fill(office.card(first.id), "Approve all", BOB, {"Note": "CHG-7"}).count("Done: approved.") == 2
    assert office.client.request(second.id).settlement.note == "CHG-7"


def test_a_shared_card_is_pointed_to_and_escalated_once(office):
    event = office.mention(json.dumps(calls("nag", "a", "b", "c")))
    ts = event["event"]["ts"]
    office.slack.deliver(event)
    office.thread(ts, 1)
    first = office.runs_in(ts)[0].interrupt.pending
    card = office.card(first.id)
    until(lambda: any("Still waiting" in words(reply) for reply in office.thread(card["ts"], 1)))
    office.client.cancel(first.run_id)
    assert [words(reply).split()[0] for reply in office.thread(ts, 2)] == ["Waiting", "The"]
    assert sum("Escalated" in words(reply) for reply in office.thread(card["ts"], 2)) == 1


def test_a_shared_card_outlasts_being_shut_out_deleted_and_throttled(office):
    before = office.client.dead_letters.list()
    with bot_removed_from(office, "CPROD1"):
        first, second, other = office.turn(*calls("release", "a", "b"), *calls("deploy", "c"))
        office.card(other.id)
    (letter,) = new_dead_letters(office, before)
    office.client.dead_letters.retry(letter.id)
    office.slack.messages.remove(office.card(second.id))
    office.slack.faults["chat.update"].append(429)
    office.client.decide(first.id, False, by="bob")
    assert list(accessories(office.card(second.id))) == ["Show 1", "Decide 2"]
    office.client.cancel(first.run_id)
    assert [office.closed_card(second.id, "Closed")] == office.cards(first.id)
