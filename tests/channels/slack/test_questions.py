"""Each kind of request has buttons or a form that fit it."""

import pytest

from interlock import Answer
from tests.channels.slack.conftest import ALICE, DANA
from tests.support.slack_server import buttons, words


@pytest.mark.parametrize(
    ("question", "label", "typed", "result"),
    [
        ({"form": "yes or no"}, "No", None, "False"),
        ({"form": "select", "options": 3}, "option 2", None, "'option 2'"),
        ({"form": "select", "options": 100}, "Answer", {"Your choice": "option 99"}, "'option 99'"),
        ({"form": "select", "options": 400}, "Answer", {"Your choice": "Option 399"}, "'option 399'"),
        ({"form": "number"}, "Answer", {"Your answer": "+4"}, "4"),
        ({"form": "authorize"}, "Approve", None, "True"),
        ({"form": "review"}, "Edit", {"Your version": "better"}, "content='better'"),
        ({"form": "review"}, "Edit", {}, "content='a draft\\n'"),
    ],
)
def test_an_answer_reaches_the_tool(office, question, label, typed, result):
    request = office.call("ask", **question)
    card = office.card(request.id)
    told = office.press(card, label, ALICE) if typed is None else office.fill(card, label, ALICE, typed)
    assert told.startswith("Done")
    assert result in office.end(request).final_output
    office.closed_card(request.id, "by alice through slack")


def test_an_answer_that_does_not_fit_stays_in_its_form(either):
    request = either.call("ask", form="number")
    view = either.slack.click(either.card(request.id), "Answer", DANA)
    assert either.slack.submit(view, DANA, {"Your answer": "many"}) == ["this question takes a whole number"]
    assert "does not fit" in either.slack.submit(view, DANA, {"Your answer": "10"})[0]
    assert either.client.request(request.id).settlement is None


def test_a_credential_is_asked_for_in_the_inbox(office):
    request = office.call("ask", form="secret")
    card = office.card(request.id)
    assert list(buttons(card)) == ["Decline"]
    assert f"Give it in <https://inbox.example/requests/{request.id}|the inbox>" in words(card)


def test_a_call_in_doubt_can_be_run_again_given_its_result_or_given_up(office):
    request = office.call("flaky")
    assert office.press(office.card(request.id), "Run it again", ALICE) == "Done: approved."
    again = office.client.wait(request.run_id, timeout=30).interrupt.pending
    office.fill(office.card(again.id), "Record its result", ALICE, {"What the call returned": "it went through"})
    assert office.end(request).final_output == "it went through"
    other = office.call("flaky")
    office.fill(office.card(other.id), "Give it up", ALICE, {})
    assert "gave it up" in office.end(other).final_output


def test_declining_a_yes_or_no_question_is_not_the_answer_no(office):
    request = office.call("ask", form="yes or no")
    assert office.fill(office.card(request.id), "Decline", ALICE, {}) == "Done: rejected."
    assert "declined to answer" in office.end(request).final_output


@pytest.mark.parametrize(
    ("tool", "arguments", "value", "shown"),
    [
        ("ask", {"form": "yes or no"}, False, "Answer\nNo"),
        ("ask", {"form": "review"}, "<!here> better", "Edited and approved as\n<!here> better"),
        ("flaky", {}, {"ref": 7}, 'Recorded result\n{"ref": 7}'),
    ],
)
def test_a_settled_card_shows_its_answer(office, tool, arguments, value, shown):
    request = office.call(tool, **arguments)
    office.client.decide(request.id, Answer(value), by="alice")
    assert shown in words(office.closed_card(request.id, "Answered by alice"))
