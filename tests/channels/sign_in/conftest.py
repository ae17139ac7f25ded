"""A worker and a server in this process, whose people sign in at the stand-in provider."""

import contextlib
import html
import json
import os
import re
import uuid
from types import SimpleNamespace
from unittest import mock

import pytest

from interlock import Agent, ApprovalPolicy, Context, Person, Scope, tool
from interlock.channels.web.inbox import OIDC
from interlock.cli.process.web_server import WebServer
from tests.apps import inbox as tools
from tests.channels.inbox.conftest import Site, Visitor
from tests.channels.web.served import PLAIN_HTTP
from tests.conftest import Deployment
from tests.support.oidc_server import CLIENT, SECRET, Provider

KEY = {"INTERLOCK_SECRET_KEY": "a key for the sign-in tests"}


class Staff:
    """A lookup of people, which tests add to."""

    def __init__(self):
        self.by_name = {}

    def person(self, name):
        return self.by_name.get(name)

    def name_of_slack_user(self, user_id):
        return self._name("slack", user_id)

    def name_of_teams_user(self, object_id):
        return self._name("teams", object_id)

    def name_of_email(self, address):
        return self._name("email", address)

    def _name(self, field, value):
        return next((name for name, person in self.by_name.items() if getattr(person, field) == value), None)


class Company(Site):
    def __init__(self, app, url, provider, staff, closing):
        super().__init__(SimpleNamespace(client=app.client), url)
        self.app, self.provider, self.staff, self._closing = app, provider, staff, closing
        self.register = app.deployment.people.sign_in
        self.configure()

    def configure(self, **settings):
        usual = {"members": {self.tenant: ["group:staff"]}, "operators": {self.tenant: ["group:admins"]}}
        self.register.settings = OIDC(self.provider.issuer, CLIENT, SECRET, **usual | settings)

    def let_recheck_pass(self):
        object.__setattr__(self.register.settings, "recheck", 0.001)

    def address(self, who):
        return f"{who}@{self.tenant}.example"

    def hire(self, who, *groups, **claims):
        """Returns the provider's record of them."""
        record = {"email": self.address(who), "email_verified": True, "groups": list(groups)} | claims
        return self.provider.users.setdefault(f"{self.tenant}-{who}", record)

    def dismiss(self, who):
        del self.provider.users[f"{self.tenant}-{who}"]

    def list(self, who, **ids):
        """Puts them in `App(people=)`, and returns their name."""
        self.staff.by_name[name := f"{who}-{self.tenant}"] = Person(tenants=[self.tenant], **ids)
        return name

    def browser(self):
        return self._closing.enter_context(Visitor(base_url=self.url, follow_redirects=True, **PLAIN_HTTP))

    def sign_in(self, who, page="/", browser=None):
        """Their browser, with the page on which it landed."""
        browser = browser or self.browser()
        self.provider.at_the_keyboard = f"{self.tenant}-{who}"
        browser.landed = browser.get(way_in(browser.get(page) if isinstance(page, str) else page))
        return browser

    def member(self, who, *groups):
        self.hire(who, "staff", *groups)
        return self.sign_in(who)

    def requested_by(self, user, session=None):
        text = json.dumps(["migrate", {"service": "api"}])
        run_id = self.client.submit("ops", text, scope=Scope(self.tenant, user, session))
        interrupt = self.client.wait(run_id, timeout=30).interrupt
        return interrupt and interrupt.pending


def way_in(page):
    return html.unescape(re.search(r'href="(/sign-in/start.*?)"', page.text)[1])


def is_signed_in(browser):
    return browser.get("/").url.path == "/"


def send_kept(browser, page):
    form = re.search(r'<form id="kept".*?action="(.*?)".*?name="csrf" value="(\w+)".*?value="(\w+)"', page.text, re.S)
    return browser.post(form[1], data={"csrf": form[2], "kept": form[3]})


@contextlib.contextmanager
def serving(redis_url, provider, staff):
    with (
        mock.patch.dict(os.environ, KEY, dramatiq_worker_timeout="20", INTERLOCK_PUBLIC_URL="http://127.0.0.1"),
        Deployment(redis_url, f"sign-in-{uuid.uuid4().hex[:12]}") as deploy,
    ):
        agent = Agent("ops", tools.Obedient(), tools=[tools.scale, tools.migrate, tools.ask, confirm_payment])
        deploy(agent, people=staff, sign_in=OIDC(provider.issuer, CLIENT, SECRET))
        server = WebServer(deploy.app, "127.0.0.1", 0)
        with server.running():
            yield deploy.app, server.url


@tool(interactive=True)
async def confirm_payment(ctx: Context) -> str:
    policy = ApprovalPolicy(["*"], allow_self=True, fresh_sign_in=300)
    return (await ctx.secret("The bank's code?", approval=policy))[::-1]


@pytest.fixture(scope="package")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="package")
def served(redis_server, provider):
    with serving(redis_server.url, provider, staff := Staff()) as (app, url):
        yield app, url, provider, staff


@contextlib.contextmanager
def company_at(app, url, provider, staff):
    provider.behave()
    provider.redirect_uri = f"{url}/sign-in/callback"
    with mock.patch.dict(os.environ, KEY, INTERLOCK_PUBLIC_URL=url), contextlib.ExitStack() as closing:
        yield Company(app, url, provider, staff, closing)


@pytest.fixture
def company(served, no_outside_settings):
    with company_at(*served) as company:
        yield company
