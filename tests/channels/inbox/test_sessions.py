"""Sessions that come from a token or a link."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from interlock import App
from interlock.channels.web.inbox import sign_in_link
from interlock.cli.process.web_server import WebServer
from tests.channels.inbox.conftest import Visitor
from tests.channels.inbox.test_browser import browser  # noqa: F401
from tests.channels.web.served import PLAIN_HTTP
from tests.support.servers import RedisServer


def visitor(url, **options):
    return Visitor(base_url=url, follow_redirects=True, **options, **PLAIN_HTTP)


@pytest.mark.parametrize("at_once", [1, 4])
def test_every_click_on_sign_in_gets_the_links_one_session(site, stranger, at_once):
    link, form = sign_in_link(site.client, site.url, "alice", site.tenant), stranger.get("/sign-in")

    def click(_):
        with visitor(site.url, cookies=dict(stranger.cookies)) as same_browser:  # which has had no answer yet
            return same_browser.submit(form, token=link).url.path

    with ThreadPoolExecutor(at_once) as pool:
        assert list(pool.map(click, range(4))) == ["/"] * 4
    assert len(site.client.tokens.list(tenant=site.tenant)) == 1


def test_of_several_browsers_one_gets_a_link(site):
    link = sign_in_link(site.client, site.url, "alice", site.tenant)

    def use(_):
        with visitor(site.url) as other:
            return other.sign_in(link).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(use, range(4))) == [200, 401, 401, 401]


@pytest.mark.parametrize("by_link", [True, False])
def test_a_cookie_is_no_token(site, stranger, by_link):
    stranger.sign_in(sign_in_link(site.client, site.url, "alice", site.tenant) if by_link else site.token().secret)
    cookie = stranger.cookies["interlock_session"]
    for secret in (cookie, cookie.partition(".")[0]):
        assert stranger.get("/v1/requests", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
        assert stranger.sign_in(secret).status_code == 401


def test_signing_out_leaves_a_pasted_token_valid(site, stranger):
    issued = site.token()
    stranger.submit(stranger.sign_in(issued.secret), "/sign-out")
    assert site.client.tokens.list(tenant=site.tenant) == [issued.token]


def test_without_a_provider_pasting_a_token_is_a_fresh_sign_in(site, alice):
    site.rule(approval={"approvers": ["alice"], "fresh_sign_in": "5m"})
    action = site.migrate()
    refused = site.command("approve", action.id)
    assert f"/requests/{action.id}" in refused.stdout + refused.stderr and site.is_open(action)
    assert alice.decide(action, "approve").status_code == 200 and not site.is_open(action)


def test_a_double_click_on_sign_in_signs_in(site, browser):  # noqa: F811
    with browser.new_page() as page:
        sent = []

        def lose_the_first_answer(route):
            """As a browser does when the second click comes before it."""
            sent.append(route.request)
            if len(sent) > 1:
                return route.continue_()
            with visitor(site.url, cookies={each["name"]: each["value"] for each in page.context.cookies()}) as twin:
                assert twin.post("/sign-in", data=route.request.post_data_json).url.path == "/"
            return route.fulfill(status=204)

        page.goto(f"{site.url}/sign-in")
        page.route("**/sign-in", lose_the_first_answer)
        page.get_by_label("Token").fill(sign_in_link(site.client, site.url, "alice", site.tenant))
        for _ in range(2):
            page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_signing_out_while_redis_is_down_signs_the_browser_out(tmp_path, browser):  # noqa: F811
    with RedisServer(tmp_path) as redis, (app := App(redis_url=redis.url)).client as client:
        server = WebServer(app, "127.0.0.1", 0)
        with server.running(), browser.new_page() as page:
            page.goto(sign_in_link(client, server.url, "alice"))
            expect(sign_out := page.get_by_role("button", name="Sign out")).to_be_visible()
            redis.kill()
            sign_out.click()
            expect(page.get_by_role("alert")).to_contain_text("This browser is signed out. Redis is not answering")
            redis.start()
            assert "/sign-in" in page.goto(server.url).url
