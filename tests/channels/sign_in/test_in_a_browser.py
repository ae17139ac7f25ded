"""A whole sign-in in Chromium: a real provider, an HTTPS proxy, two servers and a worker."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys

import pytest
from msgspec import structs
from playwright.sync_api import expect

from interlock.client.blocking import blocking
from interlock.client.tokens import save_token
from tests.channels.inbox.conftest import KEYS, Site
from tests.channels.inbox.test_browser import browser  # noqa: F401
from tests.support.fleet import ROOT, Fleet
from tests.support.glewlwyd import PASSWORD, Glewlwyd
from tests.support.https_proxy import HttpsProxy
from tests.support.servers import unused_port
from tests.support.waiting import until

SECRET = "a-secret-of-the-client"


@contextlib.contextmanager
def behind_a_proxy(redis_url, folder, issuer):
    """One server begins each sign-in, and the other finishes it."""
    ports = [unused_port(), unused_port()]
    with contextlib.ExitStack() as stack:
        proxy = stack.enter_context(HttpsProxy(folder, lambda path: ports[path.startswith("/sign-in/callback")]))
        fleet = stack.enter_context(contextlib.closing(Fleet(redis_url, f"company-{ports[0]}", folder)))
        fleet.env |= KEYS | {"TEST_ISSUER": issuer, "INTERLOCK_PUBLIC_URL": proxy.url}
        fleet.env["INTERLOCK_OIDC_CLIENT_SECRET"] = SECRET
        for port in ports:
            command = [sys.executable, "-m", "interlock.cli", "serve", "tests.apps.company:app", "--port", str(port)]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=ROOT, env=os.environ | fleet.env)).kill)
        fleet.start("company", lease=10)
        until(lambda: all(map(listens, ports)))
        site = Site(fleet, proxy.url)
        site.tenant = "default"
        yield site


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def page(browser):  # noqa: F811
    with browser.new_page(ignore_https_errors=True) as page:
        yield page


def arrive(site, page, at_the_provider, **terms):
    """Follows a link from a chat, and returns its request."""
    site.rule(approval={"approvers": ["group:sre"]} | terms)
    action = site.migrate()
    page.goto(link := f"{site.url}/requests/{action.id}?from=chat")
    page.get_by_role("link", name="Sign in with your organisation").click()
    at_the_provider()
    expect(page).to_have_url(link)
    assert (cookie_of(page)["secure"], cookie_of(page)["httpOnly"]) == (True, True)
    page.get_by_label("Note").fill("checked ❤️")
    return action


def cookie_of(page):
    return next(each for each in page.context.cookies() if each["name"] == "interlock_session")


def assert_approved(site, page, action):
    expect(page.locator("#status")).to_contain_text("by ann via inbox")
    assert (site.settlement(action).note, site.output(action)) == ("checked ❤️", "api migrated on staging")


@pytest.mark.skipif(not shutil.which("apt-get"), reason="Glewlwyd comes from Debian")
def test_signing_in_deciding_and_being_removed_at_glewlwyd(redis_server, tmp_path, page):
    def at_the_provider():
        page.get_by_placeholder("Your username").fill("ann")
        page.get_by_placeholder("Your password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("checkbox").check()
        page.get_by_role("button", name="Grant access").click()
        page.get_by_role("button", name="Continue").click()

    with Glewlwyd(tmp_path) as provider, behind_a_proxy(redis_server.url, tmp_path, provider.issuer) as site:
        provider.add_client("inbox", SECRET, f"{site.url}/sign-in/callback")
        provider.add_user("ann", ["sre", "staff"])
        action = arrive(site, page, at_the_provider)
        page.get_by_role("button", name="Approve").click()
        assert_approved(site, page, action)
        checked_at = site.client.accounts.get("ann").checked_at
        until(lambda: page.goto(site.url) and site.client.accounts.get("ann").checked_at > checked_at)
        provider.remove_user("ann")
        until(lambda: "/sign-in" in page.goto(site.url).url)


@pytest.mark.node
def test_a_fresh_sign_in_and_leaving_a_group_at_the_certified_provider(redis_server, tmp_path, page):
    def give_password():
        page.locator("[name=login]").fill("ann")
        page.locator("[name=password]").fill(PASSWORD)
        page.keyboard.press("Enter")

    def at_the_provider():
        give_password()
        page.get_by_role("button", name="Continue").click()

    async def let_an_hour_pass(client, secret):
        session = await client.tokens.verify(secret)
        await save_token(client.connection, structs.replace(session, signed_in_at=session.signed_in_at - 3600), secret)

    port = unused_port()
    with (
        behind_a_proxy(redis_server.url, tmp_path, f"http://localhost:{port}") as site,
        contextlib.ExitStack() as stack,
    ):
        command = ["node", ROOT / "tests/support/oidc_provider.mjs", str(port), SECRET, f"{site.url}/sign-in/callback"]
        provider = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0))
        stack.callback(provider.kill)
        until(lambda: listens(port))
        action = arrive(site, page, at_the_provider, fresh_sign_in="5m")
        blocking(let_an_hour_pass)(site.client, cookie_of(page)["value"].partition(".")[0])
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("link", name="Sign in with your organisation").click()
        give_password()
        page.get_by_role("button", name="Send it").click()
        assert_approved(site, page, action)
        provider.stdin.write(b"out of every group\n")
        until(lambda: "/sign-in" in page.goto(site.url).url)
