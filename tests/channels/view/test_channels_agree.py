"""Slack, the inbox and the terminal say and offer the same."""

import re
from types import SimpleNamespace

import pytest

from interlock import Approve
from interlock.channels.slack import modals
from interlock.channels.slack.cards import card
from interlock.channels.slack.presses import Press, Verb
from interlock.channels.slack.routing import Place
from interlock.channels.view.fields import FieldError
from interlock.channels.web.inbox.rendering import page
from interlock.cli.output.run_views import print_requests
from interlock.schemas.requests import RequestState
from tests.channels.view.requests import KINDS, question, request, review
from tests.support.block_kit import check_view
from tests.support.slack_server import buttons, words


def slack_card(action):
    return {"text": "", "blocks": card(RequestState(action), SimpleNamespace(agents={}))[1]}


def inbox_page(action):
    visitor = SimpleNamespace(person="alice", tenant="default", rights=["decide"])
    return page("request", action=action, settlement=None, receipt=None, visitor=visitor, csrf="", path="/").content


@pytest.mark.parametrize("kind", KINDS)
def test_each_channel_has_the_same_title_and_actions(kind, capsys):
    action, title, labels = KINDS[kind]

    message = slack_card(action)
    assert message["blocks"][0]["text"]["text"] == title
    assert set(buttons(message)) == (labels - {"Answer"} if kind == "secret" else labels)  # Slack takes no credential

    html = inbox_page(action)
    assert f"<title>{title}" in html
    assert set(re.findall(r'(?:name="verdict"|/edit")[^>]*>([^<]+)<', html)) == labels

    print_requests([action])
    printed = capsys.readouterr().out
    assert f" {title} " in printed.splitlines()[0]
    assert set(re.findall(r"^(\w.*): +interlock ", printed, re.MULTILINE)) == labels


def test_each_channel_warns_of_a_call_in_doubt(capsys):
    action = KINDS["in doubt"][0]
    print_requests([action])
    for shown in (words(slack_card(action)), inbox_page(action), capsys.readouterr().out):
        assert "may already have happened" in shown


def test_each_channel_lists_an_enums_values(capsys):
    action = question(schema={"enum": ["small", "large"]})
    print_requests([action])
    assert list(buttons(slack_card(action))) == ["small", "large", "Decline"]
    assert inbox_page(action).count('type="radio"') == 2
    assert "small, large" in capsys.readouterr().out


@pytest.mark.parametrize(("properties", "inputs"), [(2, 2), (99, 99), (100, 1)])
def test_slack_has_a_field_for_each_property_that_fits_in_a_form(properties, inputs):
    parts = {f"p{n}": {"type": "boolean" if n % 2 else "string"} for n in range(properties)}
    action = question(schema={"type": "object", "properties": parts})
    view = modals.modal(modals.Opened(Press(Verb.ANSWER, action.id, ""), Place("C1")), RequestState(action))
    check_view(view)
    assert [block["type"] for block in view["blocks"]] == ["rich_text", *["input"] * inputs]


def test_slack_keeps_a_field_that_it_could_not_show_or_that_its_client_trimmed():
    action = request(arguments={"long": "x" * 4000, "padded": " a ", "n": 1})
    edit = modals.read(Verb.EDIT, [action], {"argument-1": "a", "argument-2": "2"})
    assert edit == Approve(action.arguments | {"n": 2})


def test_a_slack_form_with_an_unknown_input_approves_nothing():
    with pytest.raises(FieldError, match="out of date"):
        modals.read(Verb.ANSWER, [review("draft")], {"value": "better"})
