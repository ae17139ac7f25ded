"""Cards that the first release posted, with its buttons and its notes spelled out."""

import json

from tests.channels.slack.conftest import ALICE, BOB, HOME
from tests.support.waiting import until


def as_released(office, request):
    def button(label):
        verb = label.lower()
        value = json.dumps({"verb": verb, "request": request.id, "digest": request.digest})
        return {
            "type": "button",
            "action_id": f"{verb}-0",
            "text": {"type": "plain_text", "text": label},
            "value": value,
        }

    blocks = [{"type": "actions", "elements": [button("Approve"), button("Reject")]}]
    return {"channel": "COPS1", "team": HOME, "ts": office.slack.stamp(), "blocks": blocks}


def test_a_turns_separate_cards_are_still_decided_and_updated_where_they_are(office):
    first, second = requests = office.turn(["deploy", {"service": "a"}], ["deploy", {"service": "b"}])
    redis, head = office.redis.redis, f"interlock:{{0}}:{first.run_id}"
    office.slack.messages.remove(office.card(first.id))
    until(lambda: not redis.hexists(head, "due:slack"))
    cards = {each.id: as_released(office, each) for each in requests}
    office.slack.messages.extend(cards.values())
    notes = {
        id: json.dumps({"thread": {"channel": "COPS1", "thread": card["ts"]}, "ts": card["ts"], "shows": "0" * 32})
        for id, card in cards.items()
    }
    redis.hset(head, "outbox:slack", json.dumps(json.loads(redis.hget(head, "outbox:slack")) | {"notes": notes}))

    assert office.press(cards[first.id], "Approve", ALICE) == "Done: approved."
    assert office.fill(cards[second.id], "Reject", BOB, {"Reason": "no"}) == "Done: rejected."
    office.closed_card(first.id, "Approved by alice"), office.closed_card(second.id, "Rejected by bob")
    assert [office.cards(id) for id in cards] == [[card] for card in cards.values()]
