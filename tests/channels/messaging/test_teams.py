"""What is particular to Teams: its tokens, its limits and its failures."""

import asyncio
import json
import os
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import pytest
from msgspec import structs

from interlock import Agent, App, ConfigurationError, Scope
from interlock.channels.teams import Route, Teams
from interlock.channels.teams.routing import Place
from interlock.channels.teams.settings import Settings
from interlock.schemas.requests import RequestState
from interlock.testing import ScriptedLLM
from tests.apps.chatops import deploy
from tests.apps.two_chats import ACME, OPS, PROD
from tests.channels.messaging.conftest import DIRECT
from tests.channels.slack.conftest import new_dead_letters
from tests.channels.view.requests import KINDS
from tests.support import adaptive_cards
from tests.support.teams_server import CARD, Refusal, new_key, object_id
from tests.support.waiting import until


def test_an_activity_counts_only_with_a_good_token_from_this_organisations_teams(office, teams):
    request, server = office.call("deploy", service="api"), office.teams
    click = server.pressing(teams.card(request), "Approve", "alice")
    tokens = [
        "",
        "not.a.token",
        server.token(new_key()),
        server.token(exp=int(time.time()) - 400),
        server.token(aud=object_id("another bot")),
        server.token(iss=server.url),
        server.token(serviceurl=f"{server.url}/elsewhere"),
    ]
    changes = [
        {"serviceUrl": f"{server.url}/elsewhere"},
        {"serviceUrl": ""},
        {"channelId": "webchat"},
        {"conversation": click["conversation"] | {"tenantId": object_id("another organisation")}},
        {"from": None},
    ]
    statuses = [server.send(click, token) for token in tokens] + [server.send(click | change) for change in changes]
    assert {status for status, _ in statuses} == {401}
    assert office.decisions(request) == [] and not any("elsewhere" in path for _, path, _ in server.calls)
    assert server.send(click | {"value": {"action": {"data": {}}}})[0] == 400
    assert [server.told(click), server.told(click)] == ["Done: approved."] * 2
    assert office.decisions(request) == [("alice", "teams", "accepted")]


@pytest.mark.parametrize("user", ["invited", "unknown"])
def test_a_guest_whom_teams_calls_a_user_and_someone_not_on_the_roster_neither_decide_nor_start_runs(
    office, teams, user
):
    assert "not a member" in teams.press(teams.card(office.call("anyone", service="api")), "Approve", user)
    thread = teams.say("hello", user)
    teams.reply(thread, "only members may start a run")
    assert office.runs_in(thread) == []


def test_an_unlisted_member_goes_by_their_object_id(office, teams):
    request = office.call("anyone", service="api")
    teams.press(teams.card(request), "Approve", "sam")
    teams.closed_card(request, f"Approved by teams:{object_id('sam')} through teams")


def test_a_click_is_not_counted_while_the_roster_cannot_be_read(office, teams):
    request = office.call("deploy", service="api")
    office.teams.faults["GET"].append((503, "ServiceUnavailable"))
    assert "could not confirm" in teams.press(teams.card(request), "Approve", "alice")
    assert office.decisions(request) == []


def test_spaces_do_not_pass_for_a_required_note(office, teams):
    card = teams.card(office.call("noted", service="api"))
    assert teams.fill(card, "Approve", "alice", {"Note": " "}) == "Not accepted: Note: a note is required."


def test_a_request_that_needs_a_fresh_sign_in_has_only_words_and_a_link(office, teams):
    request = office.call("fresh", service="api")
    card = teams.card(request, "needs a fresh sign-in")
    assert teams.buttons(card) == [] and f"https://inbox.example/requests/{request.id}" in teams.live_parts(card)


def test_a_large_card_loses_its_edit_and_a_larger_one_its_approval(office, teams):
    large, larger = (office.call("deploy", service="é" * length + "END") for length in (10_000, 30_000))
    assert teams.buttons(teams.card(large, "éEND")) == ["Approve", "Reject"]
    card = teams.card(larger, "too large for Teams")
    assert teams.buttons(card) == ["Reject"] and f"https://inbox.example/requests/{larger.id}" in teams.live_parts(card)
    office.client.decide(larger.id, True, by="bob")
    teams.closed_card(larger, "Approved by bob")


def test_a_card_that_teams_finds_too_large_is_replaced_by_a_smaller_one(office, teams):
    office.teams.most_bytes = 10_000
    assert teams.buttons(teams.card(office.call("deploy", service="x" * 5000), "too large for Teams")) == ["Reject"]


def test_lost_replies_make_no_second_card(office, teams):
    office.teams.faults |= {"POST": ["lost"], "PUT": ["lost"]}
    request = office.call("deploy", service="api")
    teams.press(teams.card(request), "Approve", "alice")
    assert [teams.closed_card(request, "Approved")] == teams.cards(request) and not any(office.teams.faults.values())


def test_a_refused_token_is_replaced_and_a_429_holds_up_its_whole_conversation(office, monkeypatch):
    from interlock.channels.teams.connector import Connector, TeamsError
    from interlock.channels.teams.elements import card_of, words

    for name, value in office.fleet.env.items():
        monkeypatch.setenv(name, value)
    connector, server = Connector(Settings.read(None, None, None)), office.teams

    def post(*place):
        return asyncio.run(connector.post(Place(*place), card_of(words("hello")), "hello"))

    with monkeypatch.context() as entra, pytest.raises(TeamsError, match="401") as refused:
        entra.setattr(server, "access_token", partial(server.access_token, exp=1))
        post(OPS)
    assert not refused.value.permanent and post(OPS)
    server.faults["POST"].append((429, "Throttled"))
    with pytest.raises(TeamsError, match="429"):
        post(OPS)
    with pytest.raises(TeamsError, match="is throttled") as held:
        post(OPS, "7")
    assert 0 < held.value.retry_after <= 1 and post(PROD)


def test_a_deleted_card_is_posted_again_when_it_changes(office, teams):
    request = office.call("release", service="api")
    office.teams.messages.remove(teams.card(request))
    office.client.decide(request.id, True, by="bob")
    teams.card(request, "Votes: 1 of 2 (bob)")


def test_a_card_for_a_channel_without_the_app_is_a_dead_letter_that_can_be_retried(office, teams):
    before = office.client.dead_letters.list()
    office.teams.conversations.remove(ACME)
    try:
        request = office.call("anyone", tenant="acme", service="api")
        (letter,) = until(lambda: new_dead_letters(office, before))
    finally:
        office.teams.conversations.add(ACME)
    assert "add the app to its team" in repr(letter)
    office.client.dead_letters.retry(letter.id)
    teams.card(request)


def test_a_route_that_names_no_tenant_takes_only_the_first_ones_requests(office, teams):
    assert teams.card(office.call("release", tenant="acme", service="api"))["channel"] == ACME


def test_a_direct_message_is_answered_in_prose_where_a_link_shows_its_address(office, teams):
    said = "⚠️ **می‌خواهم** 1 &lt; 2\r\n\r\n- `a*b` [docs](https://other.example) {{DATE(2027-01-01T00:00:00Z)}}"
    reply = teams.reply(teams.say(said, thread=DIRECT), "⚠️ می‌خواهم 1 < 2\n")
    assert "• a*b docs (https://other.example) {{DATE(" in teams.words(reply) and teams.live_parts(reply) == [
        "https://other.example"
    ]
    assert {"type": "TextRun", "text": "می‌خواهم", "weight": "Bolder"} in adaptive_cards.parts(reply["card"])


def test_a_long_answer_comes_whole_in_several_messages(teams):
    thread = teams.say("é" * 25_000 + " **a** b" * 300 + "END")
    teams.reply(thread, "END")
    assert "".join(map(teams.words, teams.replies(thread))).replace("\n", "") == "é" * 25_000 + " a b" * 300 + "END"


def test_a_message_that_does_not_mention_the_bot_starts_nothing(office):
    activity = office.teams.saying("dana", "hello", OPS) | {"entities": []}
    assert office.teams.send(activity)[0] == 200 and office.runs_in(activity["conversation"]["id"]) == []


def test_a_burst_of_progress_is_one_message_that_ends_on_the_last_line(teams):
    thread = teams.say(json.dumps(["count", {"to": 30}]))
    teams.reply(thread, "30 of 30"), teams.reply(thread, "counted")
    assert len(teams.replies(thread)) == 2


def test_a_threads_session_and_metadata_alone_do_not_make_the_bot_speak_there(office, teams):
    scope, metadata = Scope(session=f"teams:{PROD};messageid=1"), {"teams": {"channel": PROD, "thread": "1"}}
    run_id = office.client.submit("ops", json.dumps(["ask", {"form": "number"}]), scope=scope, metadata=metadata)
    assert teams.card(office.client.wait(run_id, timeout=30).interrupt.pending)["channel"] == OPS


def test_spaces_in_arguments_are_kept(office, teams):
    teams.card(office.call("deploy", service="rm a   b"), 'service = "rm a \xa0\xa0b"')


def test_labels_stay_text():
    from interlock.channels.teams.elements import label

    card = {"actions": [{"title": label("**a** _b_ [c](https://d.example) <at>e</at> {{TIME(1)}} `f`")}]}
    assert adaptive_cards.live_parts(card) == [] and label("snake_case (1 < 2)") == "snake_case (1 < 2)"


def test_every_version_of_every_kind_of_card_is_valid_and_fits():
    from interlock.channels.teams import cards, elements

    for action, _, _ in KINDS.values():
        for shown in (action, structs.replace(action, prompt="\u202e" * 4000, approvers=("a" * 99,) * 200)):
            versions = list(cards.versions(RequestState(shown), SimpleNamespace(agents={})))
            drawn = [each.model_dump(exclude_none=True) for each in versions]
            assert all(map(elements.fits, versions)) and not any(map(adaptive_cards.fault_of, drawn))
            assert adaptive_cards.buttons(drawn[-1]).keys() <= {"Reject", "Decline", "Give it up"}


def test_a_wrong_client_secret_is_named_and_not_printed(office, monkeypatch):
    from interlock.channels.teams.tokens import TokenError, Tokens

    for name, value in office.fleet.env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(TokenError, match=r"AADSTS7000215.*TEAMS_CLIENT_SECRET") as refused:
        asyncio.run(Tokens(Settings.read(None, None, "hunter2")).own())
    assert "hunter2" not in str(refused.value)


def test_the_stand_in_refuses_what_teams_does(office):
    server, good = office.teams, {"type": "AdaptiveCard", "version": "1.5"}

    def status(card=good, method="PUT", token=None):
        body = json.dumps({"type": "message", "attachments": [{"contentType": CARD, "content": card}]}).encode()
        headers = {"Authorization": f"Bearer {token or server.access_token()}"}
        with pytest.raises(Refusal) as refused:
            server.answer(method, f"/teams/v3/conversations/{OPS}/activities/1", headers, body)
        return refused.value.args[0]

    tokens = [server.access_token(exp=1), server.access_token(aud="graph"), server.token()]
    assert [status(), *(status(token=each) for each in tokens)] == [404, 401, 401, 401]
    changes = [{"version": "1.7"}, {"body": [{"type": "TextBlock"}]}, {"speak": "x" * 21_000}]
    assert [status(good | each) for each in changes] == [400, 400, 413]
    server.invalid.clear()


def test_mistakes_in_the_set_up_are_named(monkeypatch):
    link = "https://teams.microsoft.com/l/channel/19%3Aops%40thread.tacv2/General?groupId=1"
    assert Route(f" {link}\n").channel == OPS
    with pytest.raises(ValueError, match="takes a channel's link"):
        Teams("General")
    with pytest.raises(ValueError, match="no conversation for the tenant 'acme'"):
        Teams(OPS, tenants=["default", "acme"], routes=[Route(ACME, tenant="acme", tool="deploy")])
    with pytest.raises(ConfigurationError, match="nobody in Teams could decide ops's tool deploy"):
        App([Agent("ops", ScriptedLLM([]), tools=[deploy])], channels=[Teams(OPS)])
    with pytest.raises(ConfigurationError, match=r"TEAMS_CLIENT_ID .* is not set"):
        Teams(OPS).check()
    with pytest.raises(ConfigurationError, match=r"TEAMS_TENANT_ID .* is not a GUID"):
        Teams(OPS, client_id=object_id("bot"), tenant_id="example.com").check()
    monkeypatch.setenv("TEAMS_SERVICE_URL", "http://127.0.0.1")
    with pytest.raises(ConfigurationError, match="must start with https"):
        Teams(OPS, client_id=object_id("bot"), tenant_id=object_id("org"), client_secret="s").check()


def test_the_sdk_is_loaded_quietly_and_reads_no_dotenv_file(tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    code = (
        f"import os, interlock.channels.teams as t; t.Teams({OPS!r}); print(*(n for n in os.environ if 'DOTENV' in n))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "", "")
