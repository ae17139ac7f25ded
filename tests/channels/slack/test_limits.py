"""The largest cards stay inside Slack's limits."""

import json
from types import SimpleNamespace

import pytest
from msgspec import structs

from interlock import Grant, Scope
from interlock.channels.slack import modals
from interlock.channels.slack.cards import card
from interlock.channels.slack.presses import Press, Verb
from interlock.channels.slack.routing import Place
from interlock.channels.slack.turn_cards import Row, for_one_card, turn_card
from interlock.schemas import ids
from interlock.schemas.limits import MAX_CALLS_PER_TURN
from interlock.schemas.requests import RequestState, Settled, Settlement
from interlock.schemas.rules import Cause
from interlock.schemas.terms import Terms
from tests.channels.view.requests import request
from tests.support.block_kit import check_message
from tests.support.slack_server import buttons, words


def test_the_fullest_card_fits_in_a_message_and_show_all_has_what_is_cut():
    long, causes = "x" * 5000, tuple(Cause("approval", f"rule {n}", 1) for n in range(40))
    terms = Terms(approvers=(long,), quorum=2, break_glass=(long,), max_grant=60)
    action = request(arguments={"a": long}, prompt=long, preview=long, terms=terms, causes=causes)
    action = structs.replace(action, scope=Scope("t" * 60, "u" * 200), proposed_grant=Grant(1, 1, long[:2000]))
    edited = Settlement(outcome=Settled.APPROVED, at=0, by=(long,), note=long, arguments={"a": long})
    opened = modals.Opened(Press.on(action, Verb.SHOW), Place("C1"))
    for state in (RequestState(action), RequestState(action, edited)):
        check_message(card(state, SimpleNamespace(agents={}))[1])
        assert "the rule rule 39 (version 1)" in words(modals.reader(opened, state, None))


@pytest.mark.parametrize("length", [1, 300, 1000, 2850, 10_000])
@pytest.mark.parametrize("count", [1, 2, 20, MAX_CALLS_PER_TURN])
def test_cards_stay_inside_slacks_limits_whatever_becomes_of_their_calls(count, length):
    run_id, long = ids.new_run_id(1023), "n" * 3000
    call = request(arguments={"text": "x" * length}, causes=(Cause("approval", "r" * 80, 1),) * 9, digest="d" * 64)
    call = structs.replace(call, approvers=(long,), break_glass=(long,), scope=Scope("t" * 60, "u" * 200), quorum=2)
    left = {id: structs.replace(call, id=id) for id in (ids.request_id(run_id, 10_000 + n) for n in range(count))}
    edited = Settlement(outcome=Settled.APPROVED, at=0, by=(long,), note=long, arguments={"text": long})
    while left:
        actions = [left.pop(id) for id in for_one_card(left.values())]
        for settled in (0, len(actions) - 1, len(actions)):
            rows = [Row.of(RequestState(each, edited if n < settled else None)) for n, each in enumerate(actions)]
            message = {"blocks": turn_card("ops", rows)[1]}
            check_message(message["blocks"])
            in_full = words(message).count(json.dumps("x" * length))
            approves = [json.loads(each["value"]) for label, each in buttons(message).items() if "Approve" in label]
            assert sum(len(press["calls"]) for press in approves) == in_full
