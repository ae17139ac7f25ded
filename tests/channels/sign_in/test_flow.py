"""The trip to the provider and back."""

import logging
import subprocess
import sys
import time

import pytest
import redis

from interlock import App, ConfigurationError
from interlock.channels.web.inbox import OIDC, sign_in_link
from interlock.cli.process.web_server import WebServer
from tests.channels.sign_in.conftest import Staff, company_at, is_signed_in, serving, way_in
from tests.support.oidc_server import new_key

ISSUER = "https://id.example.com"


def way_back(company, browser, page):
    """Goes to the provider, and returns the address to which it sends the browser."""
    company.provider.at_the_keyboard = f"{company.tenant}-ann"
    there = browser.get(way_in(browser.get(page)), follow_redirects=False).headers["location"]
    return browser.get(there, follow_redirects=False).headers["location"]


def test_two_tabs_each_land_where_they_were_going_and_both_can_decide(company):
    company.hire("ann", "admins")
    action, browser = company.open(service="api", replicas=2), company.browser()
    pages = [f"/requests/{action.id}", "/runs?q=caf%C3%A9+%26&after=x"]
    first, second = [browser.get(back) for back in [way_back(company, browser, page) for page in pages]]
    assert [tab.url.raw_path.decode() for tab in (first, second)] == pages
    assert browser.submit(first, verdict="approve").status_code == 200
    assert company.settlement(action).by == (company.address("ann"),)


def test_an_answer_works_once_and_only_in_the_browser_that_asked(company):
    company.hire("ann", "staff")
    back = way_back(company, browser := company.browser(), "/")
    assert (other := company.browser()).get(back).status_code == 400
    assert browser.get(back.replace("state=", "state=x")).status_code == 400
    assert not is_signed_in(other) and not is_signed_in(browser)
    assert [browser.get(back).status_code for _ in range(2)] == [200, 400]


def test_a_code_does_not_work_in_another_sign_in(company):
    company.hire("ann", "staff")
    browser = company.browser()
    code, state = (way_back(company, browser, "/").partition("&")[part] for part in (0, 2))
    assert "invalid_grant" in browser.get(f"{code}&{state}").text


@pytest.mark.parametrize(
    "wrong",
    [{"iss": ISSUER}, {"aud": "other"}, {"nonce": "other"}, {"nonce": ...}, {"exp": int(time.time()) - 600}, "key"],
)
def test_an_id_token_that_does_not_verify_signs_nobody_in(company, wrong):
    company.hire("ann", "staff")
    if wrong == "key":
        company.provider.signing_key = new_key(company.provider.key.kid)
    else:
        company.provider.in_id_token = wrong
    ann = company.sign_in("ann")
    assert "does not verify" in ann.landed.text and not is_signed_in(ann)


def test_userinfo_about_somebody_else_is_not_used(company):
    company.provider.in_userinfo = {"sub": "other"}
    assert not is_signed_in(company.member("ann"))


def test_keys_rotate(company):
    ann = company.member("ann")
    company.provider.key = company.provider.signing_key = new_key()
    company.let_recheck_pass()
    assert is_signed_in(ann) and company.provider.refreshes


@pytest.mark.parametrize("part", ["discovery", "token", "keys", "userinfo"])
def test_a_provider_that_is_down_gets_a_page_from_which_to_try_again(company, part):
    company.hire("ann", "staff")
    company.provider.down = {part}
    ann = company.sign_in("ann", "/runs")
    assert (ann.landed.status_code, "identity provider answered HTTP 503" in ann.landed.text) == (502, True)
    company.provider.down = set()
    assert company.sign_in("ann", ann.landed, ann).landed.url.path == "/runs"


def test_the_providers_refusal_is_shown_as_text(company):
    page = company.sign_in("nobody").landed
    assert (page.status_code, "access_denied: &lt;b&gt;Not assigned" in page.text) == (403, True)


def test_the_providers_tokens_are_not_stored_logged_or_shown(company, redis_server, caplog):
    caplog.set_level(logging.DEBUG)
    ann = company.member("ann")
    company.let_recheck_pass()
    seen = ann.get("/").text + str(ann.cookies)
    with redis.Redis.from_url(redis_server.url) as raw:
        [key] = raw.keys(f"{company.app.namespace}:*:accounts")
        stored = str(raw.hgetall(key))
    assert company.address("ann") in stored
    tokens = company.provider.issued[-6:]
    assert not [token for token in tokens if token in seen + stored + caplog.text]


def test_tokens_and_links_do_not_sign_in_unless_allowed(company):
    company.configure(allow_tokens=True)
    form = (browser := company.browser()).get("/sign-in")
    assert browser.submit(form, token=company.token().secret).url.path == "/"
    company.configure()
    assert not is_signed_in(browser) and 'name="token"' not in browser.get("/sign-in").text
    for secret in (company.token().secret, sign_in_link(company.client, company.url, "alice")):
        assert browser.submit(form, token=secret).status_code == 403
    browser.cookies.clear()
    browser.cookies["interlock_session"] = company.token().secret
    assert not is_signed_in(browser)


@pytest.mark.also_in_memory("read_accounts", "save_account", "keep_for_sign_in")
def test_a_sign_in_and_a_sign_out(redis_url, provider):
    with serving(redis_url, provider, staff := Staff()) as (app, url), company_at(app, url, provider, staff) as company:
        ann = company.member("ann")
        assert company.address("ann") in ann.landed.text and ann.get("/drafts/gone").status_code == 404
        cookie = ann.cookies["interlock_session"]
        ann.submit(ann.landed, "/sign-out")
        ann.cookies["interlock_session"] = cookie
        assert not is_signed_in(ann)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"issuer": "http://id.example.com"}, "https://"),
        ({"name_claim": "preferred_username"}, "users may choose"),
        ({"operators": ["*"]}, "name people or groups"),
        ({"members": "group:staff"}, "must be a list"),
        ({"recheck": None}, "above 0"),
        ({"parameters": {"code_challenge_method": "plain"}}, "cannot set"),
    ],
)
def test_unsafe_settings_are_refused(settings, why):
    with pytest.raises(ValueError, match=why):
        OIDC(**{"issuer": ISSUER, "client_id": "inbox"} | settings)


@pytest.mark.parametrize("missing", ["INTERLOCK_SECRET_KEY", "INTERLOCK_PUBLIC_URL"])
def test_a_server_does_not_start_without_its_settings(missing, secret_key, monkeypatch):
    monkeypatch.setenv("INTERLOCK_PUBLIC_URL", "https://inbox.example.com")
    monkeypatch.delenv(missing)
    with pytest.raises(ConfigurationError, match=missing):
        WebServer(App(redis_url="redis://127.0.0.1:1", sign_in=OIDC(ISSUER, "inbox")), "127.0.0.1", 0)


def test_declaring_a_provider_loads_no_web_library():
    program = f"""import sys; from interlock import App; from interlock.channels.web.inbox import OIDC
App(redis_url="memory://", sign_in=OIDC({ISSUER!r}, "inbox"))
print(*{{"authlib", "httpx2", "jinja2", "joserfc", "litestar"}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
