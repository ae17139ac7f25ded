"""The forms of a request, in Chromium."""

import json
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from interlock import Approve
from interlock.schemas.journal import Kind
from tests.apps.forms import mark
from tests.channels.inbox.conftest import KEYS
from tests.channels.inbox.test_browser import HASTE, browser, sign_in  # noqa: F401

LINE = "Sorry ❤\ufe0f 👩\u200d👧 می\u200cشود C:\\new \\u200b\t<&amp;>"
TEXT = f"\n\n{LINE}\n end "
KEY = "-----BEGIN KEY-----\nb3BlbnNzaC1r\nZXktdjEAAAAA\n-----END KEY-----\n"


@pytest.fixture(scope="module")
def tab(browser):  # noqa: F811
    with browser.new_page(java_script_enabled=False, viewport={"width": 320, "height": 740}) as page:
        yield page


@pytest.fixture
def visit(site, tab):
    def visit(action, person="alice", path=""):
        tab.context.clear_cookies()
        tab.goto(f"{site.url}/sign-in?next=/requests/{action.id}{path}")
        tab.get_by_label("Token").fill(site.token(person).secret)
        press(tab, "Sign in")
        return tab

    return visit


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).click()


def fill(page, typed):
    for label, text in typed.items():
        page.get_by_label(label).fill(text)


def offered(page):
    return page.locator("main button, main .button").all_text_contents()


def test_what_is_typed_in_an_edit_outlasts_every_round_trip(site, visit):
    action = site.open(service="a\u200bb", replicas=2, note="")
    page = visit(action, path="/edit")
    service = page.get_by_label("service").input_value()
    assert "\\u200b" in service and "\u200b" not in service
    fill(page, {"service": f"{service} \\u200b\n", "note": TEXT, "replicas": "1,000"})
    press(page, "Review changes")
    expect(page.get_by_label("note")).to_have_value(TEXT)
    expect(page.get_by_role("alert")).to_contain_text("comma")
    fill(page, {"replicas": ".5"})
    press(page, "Review changes")
    fill(page, {"Note": LINE})
    press(page, "Approve with these changes")
    expect(page.get_by_role("alert")).to_contain_text("Your edit was refused")
    fill(page, {"replicas": " +5 "})
    for button in ("Review changes", "Keep editing", "Review changes", "Approve with these changes"):
        press(page, button)
    assert site.output(action).endswith(json.dumps(["a\u200bb \\u200b", 5, TEXT]))
    assert site.settlement(action).note == LINE
    expect(page.locator("#status")).to_contain_text("replicas: 2 → 5")


def test_a_refused_grant_keeps_its_condition_and_note(site, visit):
    site.rule(approval={"approvers": ["alice"], "max_grant": "2h"})
    action, when = site.migrate(), 'args.service != "❤\ufe0f"'
    page = visit(action)
    page.get_by_text("Also approve later calls").click()
    fill(page.locator("#granting"), {"How many": "ten", "Only where": when, "Note": LINE})
    press(page, "Approve and grant")
    fill(page, {"How many": "10"})
    press(page, "Approve and grant")
    assert site.settlement(action).note == LINE
    assert when in site.settlement(action).grant.given.when


@pytest.mark.parametrize(
    ("kind", "label", "typed", "given"),
    [
        ("key", "Private key", KEY, KEY),
        ("text", "Your answer", "eu-west\n", "eu-west"),
        ("text", "Your answer", TEXT, TEXT),
        ("moment", "YYYY-MM-DD HH:MM", "2030-01-31 14:30", "2030-01-31T14:30:00"),
    ],
    ids=["key", "one line", "several lines", "datetime"],
)
def test_an_answer_arrives_whole_and_spaces_are_none(site, visit, kind, label, typed, given):
    action = site.open("fill_in", "clerk", kind=kind)
    page = visit(action)
    fill(page, {label: "   "})
    press(page, "Answer")
    assert site.is_open(action)
    expect(page.get_by_role("alert")).to_contain_text("needs an answer")
    fill(page, {label: typed})
    press(page, "Answer")
    assert site.output(action) == mark(given)


def test_a_questions_secrets_are_masked_and_never_printed_back(site, visit):
    action = site.open("fill_in", "clerk", kind="database")
    page = visit(action)
    secrets = {"password": KEY, "spare_keys": "hunter2\nhunter3"}
    for label in secrets:
        assert page.get_by_label(label).evaluate("field => getComputedStyle(field).webkitTextSecurity") == "disc"
    fill(page, {"user": TEXT})
    for port in ("many", "70000", "5432"):  # refused by the form, then by the worker
        assert site.is_open(action)
        fill(page, secrets | {"port": port})
        press(page, "Answer")
        assert "hunter" not in page.content() and "b3Blbn" not in page.content()
    given = {"port": 5432, "login": {"user": TEXT, "password": KEY}, "spare_keys": ["hunter2", "hunter3"]}
    assert site.output(action) == mark(given)


def test_a_new_secret_reaches_the_tool_and_no_page(site, visit):
    action = site.open("connect", "clerk", port=1, token="old token", login={"user": "u", "password": "old word"})
    page = visit(action, path="/edit")

    def go(*buttons):
        for button in buttons:
            press(page, button)
            assert "hunter2" not in page.content() and "b3Blbn" not in page.content()

    fill(page, {"token": KEY, "login": '{"user": "u", "password": "hunter2"'})
    go("Review changes")
    expect(page.get_by_role("alert")).to_contain_text("may hold a secret")
    fill(page, {"login": '{"user": "u", "password": "hunter2"}', "port": "x"})
    go("Review changes")
    fill(page, {"port": "2"})
    go("as JSON", "as fields", "Review changes", "Keep editing", "Review changes")
    expect(page.locator(".added", has_text="new secret")).to_have_count(2)
    go("Approve with these changes")
    assert site.output(action).endswith(mark([2, KEY, "hunter2"]))


def test_a_change_moves_between_fields_and_json_or_is_told_why_not(site, visit):
    action = site.open(service="api", replicas=2, note="")
    page = visit(action, path="/edit")
    fill(page, {"note": TEXT})
    press(page, "as JSON")
    arguments = json.loads(page.get_by_label("Arguments").input_value())
    assert arguments["note"] == TEXT
    fill(page, {"Arguments": json.dumps(arguments | {"extra": 1})})
    press(page, "as fields")
    expect(page.get_by_role("alert")).to_contain_text("extra is added or removed")
    fill(page, {"Arguments": json.dumps(arguments | {"replicas": 7})})
    press(page, "as fields")
    expect(page.get_by_label("replicas")).to_have_value("7")
    expect(page.get_by_label("note")).to_have_value(TEXT)


def test_a_models_fields_are_asked_for_in_words(site, visit):
    action = site.open("fill_in", "clerk", kind="plan")
    page = visit(action)
    words = page.locator("main").inner_text()
    assert "anyOf" not in words and "$ref" not in words and "JSON" not in words
    assert "above 0 and at most 5" in words and "YYYY-MM-DD" in words and "default: 3" in words
    assert page.locator("main").evaluate("main => main.scrollWidth") == 320
    fill(page, {"share": ".5", "start": " 2027-03-01 ", "owner / name": LINE, "ports": "80\n+443\n"})
    page.get_by_role("radio", name="paid").check()
    page.get_by_role("checkbox", name="free").check()
    press(page, "More rows")
    fill(page, {"guests / 3 / name": "Gus", "deputy / phone": "112"})
    press(page, "Answer")
    expect(page.get_by_role("alert")).to_contain_text("deputy / name: this needs an answer")
    fill(page, {"deputy / phone": ""})
    press(page, "Answer")
    assert json.loads(site.output(action)) == {
        "share": 0.5,
        "start": "2027-03-01",
        "owner": {"name": LINE},
        "tier": "paid",
        "ports": [80, 443],
        "upgrades": ["free"],
        "guests": [{"name": "Gus"}],
    }


def test_a_call_in_doubt_says_how_it_started_and_what_came_of_it(site, visit):
    site.client.decide((approval := site.open("pay", "clerk")).id, True, by="bob")
    action = site.client.wait(approval.run_id, timeout=30).interrupt.pending
    records = {record.kind: record for record in site.client.journal(action.run_id)}
    page = visit(action)
    facts = page.locator("#facts")
    expect(facts).to_contain_text(f"Idempotency key{records[Kind.PROGRESS].payload['text']}")
    expect(facts).to_contain_text(f"{datetime.fromtimestamp(records[Kind.CALL_STARTED].at // 1000, UTC):%F %T} UTC")
    expect(facts).to_contain_text("Approved bybob")
    press(page, "Run it again")
    again = site.client.wait(action.run_id, timeout=30).interrupt.pending
    expect(visit(action).locator("#sequel")).to_contain_text("It ran again")
    fill(visit(again), {"What the call returned": TEXT})
    press(page, "Record its result")
    expect(page.locator("#sequel")).to_contain_text("It did not run again")
    assert site.output(again) == TEXT


def test_a_request_that_an_edit_opened_says_what_changed(site, visit):
    action = site.open("deploy", service="api", version="2", regions=["eu"])
    receipt = site.client.decide(action.id, Approve(action.arguments | {"version": "3"}), by="bob")
    status = visit(site.client.request(receipt.successor).action).locator("#status")
    expect(status).to_contain_text("Changed by bob")
    expect(status.locator("pre")).to_have_text('version: "2" → "3"')


def test_nobody_is_offered_what_would_be_refused(site, visit):
    site.rule(approval={"approvers": ["alice", "bob", "carol"], "quorum": 2, "break_glass": ["olive"]})
    action = site.migrate()
    site.client.decide(action.id, True, by="bob")
    for person, told, buttons in (
        ("carol", "carol started this run", []),
        ("olive", "olive is not an approver", ["Override"]),
        ("bob", "You have approved", ["Edit", "Reject"]),
    ):
        page = visit(action, person)
        assert offered(page) == buttons
        expect(page.locator("#standing")).to_contain_text(told)
    assert offered(visit(action)) == ["Approve", "Edit", "Reject"]
    assert offered(visit(action, "carol", "/edit")) == []
    page.goto(f"{site.url}/selection?request={action.id}")
    assert offered(page) == []


def test_a_voter_is_no_longer_told_to_wait_once_it_is_settled(site, browser):  # noqa: F811
    action = site.open("deploy", service="api", version="2", regions=[])
    site.client.decide(action.id, True, by="alice")
    with browser.new_page() as page:
        page.add_init_script(HASTE)
        sign_in(site, page, f"/requests/{action.id}")
        expect(page.get_by_text("it waits for others")).to_be_visible()
        site.client.decide(action.id, True, by="bob")
        expect(page.locator("#standing")).to_be_hidden()


def test_a_key_that_is_piped_to_the_command_line_arrives_whole(site, monkeypatch):
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", KEYS["INTERLOCK_SECRET_KEY"])
    action = site.open("fill_in", "clerk", kind="key")
    assert site.command("answer", action.id, stdin=KEY).returncode == 0
    assert site.output(action) == mark(KEY)
