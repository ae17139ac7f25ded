"""The inbox in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from interlock import Agent
from interlock.channels.web.inbox import sign_in_link
from interlock.cli.process.web_server import WebServer
from interlock.testing import ScriptedLLM

expect.set_options(timeout=30_000)
# Pages wait two seconds between updates.
HASTE = "{ const later = setTimeout; window.setTimeout = (act, ms) => later(act, ms === 2000 ? 100 : ms); }"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH; ops/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails the test if a script throws or the content security policy blocks anything."""
    errors = []
    with browser.new_page() as page:
        page.add_init_script(HASTE)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
    assert errors == []


def sign_in(site, page, path="/"):
    page.goto(site.url + path)
    page.get_by_label("Token").fill(site.token().secret)
    page.keyboard.press("Enter")


def test_a_person_signs_in_edits_approves_and_sees_the_run_finish(site, page):
    link = sign_in_link(site.client, site.url, "alice", site.tenant)
    page.goto(link)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    note = "\nfirst\r\nsecond\u200b\n"
    action = site.open(service="api", replicas=20, note=note)

    page.get_by_role("link", name="Run scale?").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("replicas").fill("4")
    page.get_by_role("button", name="Review changes").click()
    page.get_by_role("button", name="Keep editing").click()
    expect(page.get_by_label("replicas")).to_have_value("4")
    page.get_by_role("button", name="Review changes").click()
    expect(page.locator(".removed")).to_contain_text("replicas = 20")
    expect(page.locator(".added")).to_contain_text("replicas = 4")
    assert site.is_open(action)
    page.get_by_role("button", name="Approve with these changes").click()
    page.get_by_role("link", name="Follow the run").click()

    expect(page.locator("#status")).to_contain_text("Completed")
    expect(page.locator(".timeline")).to_contain_text("by alice via inbox")
    expect(page.locator("#audit")).to_contain_text("Intact")
    assert site.output(action).endswith(json.dumps(["api", 4, note]))
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")
    assert not any("ilk_" in entry["url"] for entry in history["entries"])
    assert "ilk_" not in (site.fleet.folder / "server.log").read_text()


def test_others_decisions_arrive_without_wiping_what_is_typed(site, page):
    action = site.open("deploy", service="api", version="2", regions=["eu"])
    sign_in(site, page, f"/requests/{action.id}")
    reason = page.get_by_label("Reason")
    reason.fill("wait for")
    site.client.decide(action.id, True, by="bob")
    expect(page.locator("#facts")).to_contain_text("1 of 2 (bob)")
    expect(reason).to_be_focused()
    site.client.decide(action.id, False, by="bob")
    expect(page.locator("#status")).to_contain_text("Rejected")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    expect(reason).to_have_value("wait for")


def test_a_phone_without_scripts_rejects_by_keyboard(site, browser):
    action = site.open(service="x" * 300, replicas=2)
    with browser.new_page(java_script_enabled=False, viewport={"width": 360, "height": 740}) as page:
        sign_in(site, page, f"/requests/{action.id}")
        page.get_by_label("Reason").fill("too long")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.keyboard.press("Enter")
        expect(page.locator("#receipt")).to_contain_text("rejected")
    assert "too long" in site.output(action)


def test_a_selection_outlasts_updates_and_covers_no_later_request(site, page):
    first, skipped, third = site.open_turn("api", "db", "web")
    sign_in(site, page)
    for action in (first, third):
        page.locator(f"#pick-{action.id}").check()
    later = site.open(service="later", replicas=1)
    page.get_by_role("button", name="1 new").click()
    expect(page.locator(f"#pick-{later.id}")).not_to_be_checked()
    page.get_by_role("button", name="Review selected").click()
    page.get_by_role("button", name="Approve 2").click()
    expect(page.get_by_text("2 of 2 taken")).to_be_visible()
    assert site.client.pending(tenant=site.tenant) == [skipped, later]


def test_a_phone_without_scripts_rejects_a_whole_run_by_keyboard(site, browser):
    actions = site.open_turn("x" * 300, "web")
    with browser.new_page(java_script_enabled=False, viewport={"width": 360, "height": 740}) as page:
        sign_in(site, page, f"/runs/{actions[0].run_id}")
        page.get_by_role("link", name="Review all 2").click()
        page.get_by_label("Reason").fill("not now")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.keyboard.press("Enter")
        expect(page.get_by_text("2 of 2 taken")).to_be_visible()
    assert "not now" in site.output(actions[0])


def test_a_person_gives_a_grant_watches_it_being_spent_and_revokes_it(site, page):
    site.rule(approval={"approvers": ["alice"], "max_grant": "2h", "require_note": True, "break_glass": ["olive"]})
    action = site.migrate()
    sign_in(site, page, f"/requests/{action.id}")
    page.get_by_text("Also approve later calls").click()
    form = page.locator("#granting")
    form.get_by_label("How many").fill("10")
    form.get_by_label("service").uncheck()
    form.get_by_label("Note").fill("the whole migration")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text('Granted for 1h, 10 more calls where args.env == "staging"')
    page.get_by_role("link", name="Grants", exact=True).click()
    assert site.migrate("db") is None
    expect(page.get_by_text("9 of 10")).to_be_visible()
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("#receipt")).to_contain_text("Revoked")
    assert site.migrate("db") is not None


def test_a_phone_without_scripts_overrides_by_keyboard(site, browser):
    site.rule(approval={"approvers": ["bob", "dave"], "quorum": 2, "break_glass": ["alice"], "max_grant": "1h"})
    action = site.migrate("x" * 300)
    site.command("approve", action.id, "--grant", "1h", "--same", "env", by="bob")
    with browser.new_page(java_script_enabled=False, viewport={"width": 360, "height": 740}) as page:
        sign_in(site, page, f"/requests/{action.id}")
        page.get_by_text("Break glass").click()
        page.locator("#overriding").get_by_label("Note").fill("the site is down")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_contain_text("Overridden. alice approved this alone")


FETCH = """([url, options]) => fetch(url, options).then(
    async (answer) => [answer.status, answer.headers.get("Location"), await answer.text()], () => "blocked")"""


def test_only_a_listed_origin_calls_the_api_and_never_with_cookies_or_the_inbox(site, browser, serve, monkeypatch):
    client = serve(Agent("echo", ScriptedLLM(["hello"])))
    monkeypatch.setenv("INTERLOCK_CORS_ORIGINS", f"https://other.test, {site.url.upper()}/")
    server, token = WebServer(serve.app, "127.0.0.1", 0), client.tokens.create("eve", rights=["chat"]).secret
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Idempotency-Key": "once"}
    submit = {"method": "POST", "headers": headers, "body": json.dumps({"agent": "echo", "input": "hi"})}
    with server.running(), browser.new_page() as page:

        def fetch(path, **options):
            return page.evaluate(FETCH, [server.url + path, options])

        page.goto(f"{site.url}/healthz")
        status, location, _ = fetch("/v1/runs", **submit)
        assert status == 202
        assert "hello" in fetch(f"{location}/events", headers=headers | {"Last-Event-ID": "1"})[2]
        assert fetch("/v1/runs")[0] == 401
        assert fetch("/v1/runs", **submit, credentials="include") == fetch("/sign-in") == fetch("/healthz") == "blocked"
        page.goto(f"{site.url.replace('127.0.0.1', 'localhost')}/healthz")
        assert fetch("/v1/runs", **submit) == fetch("/v1/runs") == "blocked"
