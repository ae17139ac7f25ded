"""Required notes, overrides and approvals from several groups."""

import pytest

from tests.channels.slack.conftest import ALICE, BOB, DANA, OUTSIDER, PAGED, SAM
from tests.support.block_kit import live_parts
from tests.support.slack_server import words
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("label", "typed", "told"),
    [("Approve", {}, "approved"), ("Approve always", {}, "approved always"), ("Edit", {"replicas": "2"}, "approved")],
)
def test_a_required_note_is_asked_for_in_a_form(office, label, typed, told):
    request = office.call("noted", service="api")
    card = office.card(request.id)
    view = office.slack.click(card, label, ALICE)
    with pytest.raises(AssertionError, match="Note must be filled in"):
        office.slack.submit(view, ALICE, typed)
    assert office.decisions(request) == []
    assert office.fill(card, label, ALICE, typed | {"Note": "CHG-7 🚀"}) == f"Done: {told}."
    office.closed_card(request.id, ": CHG-7 🚀")


def test_a_member_of_a_listed_user_group_overrides_and_it_is_announced(either):
    request = either.call("guarded", service="api")
    card = either.card(request.id, "May override: dana, group:oncall")
    assert either.fill(card, "Override", PAGED, {"Note": "It is down <!channel>"}) == "Done: approved by override."
    announcement = either.thread(card["ts"], 1)[0]
    assert "slack:upaged1 approved guarded alone: It is down <!channel>" in words(announcement)
    assert announcement["reply_broadcast"] and live_parts(announcement) == [
        "<@UALICE1>",
        "<@UBOB1>",
        "<!subteam^SSRE1>",
    ]
    assert until(lambda: either.effects(request)) == [["api", 1]]
    assert either.cards(request.id) == [either.closed_card(request.id, "overriding the policy")]


def test_an_approver_the_requester_and_an_outsider_cannot_override(office):
    request = office.call("guarded", service="api")
    card = office.card(request.id)
    assert "not on this request's break_glass list" in office.fill(card, "Override", BOB, {"Note": "now"})
    assert "started this run" in office.fill(card, "Override", DANA, {"Note": "now"})
    assert "not a member" in office.press(card, "Override", OUTSIDER)
    assert "not an approver" in office.press(card, "Approve", PAGED)
    assert [outcome for *_, outcome in office.decisions(request)] == ["forbidden"] * 4


def test_each_part_of_all_of_is_looked_up_in_slacks_user_groups(office):
    request = office.call("joint", service="api")
    assert office.press(office.card(request.id), "Approve", SAM).startswith("Counted")
    card = office.card(request.id, "1 of 1 from group:sre (slack:usam1); 0 of 1 from group:oncall")
    assert office.press(card, "Approve", ALICE).startswith("Refused")
    assert office.press(card, "Approve", PAGED) == "Done: approved."
