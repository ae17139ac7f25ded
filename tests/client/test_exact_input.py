"""What enters through the client is stored as it was given, or refused with the cause."""

import math

import pytest

from interlock import Answer, Approve, Message, Scope, ToolCall
from tests.support.kit import mailer, pause, xadd

INEXACT = {"an infinity": ({"n": [math.inf]}, "infinity"), "colliding keys": ({1: "a", "1": "b"}, "given twice")}


@pytest.fixture
def client(serve_real):
    return serve_real(mailer("a")[0])


@pytest.mark.parametrize(("value", "cause"), INEXACT.values(), ids=INEXACT)
def test_a_value_that_json_would_change_is_refused(client, value, cause):
    request, chat = pause(client), Scope(session="chat")
    for decision in (Approve({"to": "b", "more": value}), Answer(value)):
        receipt = client.decide(request.id, decision, by="alice")
        assert receipt.outcome == "invalid" and cause in receipt.message
    turn = [Message("assistant", tool_calls=(ToolCall("c", "mail", value),)), Message("tool", "ok", tool_call_id="c")]
    for store in (
        lambda: client.submit("ops", "go", metadata=value),
        lambda: client.ask("deploys", "Deploy", details=value),
        lambda: client.sessions.append_many(turn, scope=chat),
        lambda: client.fork(request.run_id, client.history(request.run_id)[0], edit=lambda old: [*old, *turn]),
    ):
        with pytest.raises(ValueError, match=cause):
            store()
    assert (len(client.runs()), client.sessions.load(scope=chat), client.pending()) == (1, [], [request])


def test_an_inbox_entry_with_ambiguous_json_decides_nothing(client, serve_real):
    request = pause(client)
    for fields, cause in (
        ({"verdict": "approve", "arguments": '{"to": "a", "to": "b"}'}, "'to' is given twice"),
        ({"verdict": "answer", "value": "[1e999]"}, "too large"),
    ):
        receipt = xadd(serve_real, {"request": request.id, "by": "alice"} | fields)
        assert receipt["outcome"] == "invalid" and cause in receipt["message"]
    assert client.pending() == [request]
