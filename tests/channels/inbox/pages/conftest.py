"""An inbox with a Redis and a worker of its own, which these tests stop and damage."""

import contextlib
import json
import os
import shutil
from unittest import mock

import pytest
from playwright.sync_api import expect, sync_playwright

from interlock import App, Client
from interlock.channels.web import server as web
from interlock.cli.process.web_server import WebServer
from interlock.client.run_client import RunClient
from tests.apps import inbox
from tests.channels.inbox.conftest import KEYS
from tests.channels.inbox.test_browser import HASTE
from tests.support.servers import RedisServer


class Rig:
    def __init__(self, redis, client):
        self.redis, self.client, self.worker = redis, client, None
        self.url, self.namespace = redis.url, "interlock"

    def app(self, **options):
        return App(inbox.app.agents.values(), redis_url=self.url, **options)

    def start_worker(self, **options):
        self.worker = self.app(**options).worker(drain_timeout=1)
        self.worker.start()

    @contextlib.contextmanager
    def no_worker(self):
        self.worker.stop()
        try:
            yield
        finally:
            self.start_worker()

    @contextlib.contextmanager
    def no_redis(self):
        with self.no_worker():
            self.redis.kill()
            try:
                yield
            finally:
                self.redis.start()

    def alter_head(self, run_id, change):
        (key,) = self.redis.redis.keys(f"*:{run_id}")
        state = json.loads(self.redis.redis.hget(key, "state"))
        change(state)
        self.redis.redis.hset(key, "state", json.dumps(state))

    def alter_record(self, run_id, seq, change):
        redis = self.redis.redis
        (key,) = redis.keys(f"*:{run_id}:journal")
        entries = redis.xrange(key)
        redis.delete(key)
        for number, (entry, fields) in enumerate(entries, 1):
            redis.xadd(key, {"record": change(fields[b"record"])} if number == seq else fields, id=entry)


@pytest.fixture(scope="package")
def servers(tmp_path_factory):
    with (
        mock.patch.dict(os.environ, KEYS),
        pytest.MonkeyPatch.context() as patch,
        RedisServer(tmp_path_factory.mktemp("pages")) as redis,
        Client(redis.url) as client,
    ):
        patch.setenv("dramatiq_worker_timeout", "20")
        patch.setattr(web, "_PATIENCE", 0.2)
        rig = Rig(redis, client)
        rig.start_worker()
        server = WebServer(rig.app(), "127.0.0.1", 0)
        try:
            with server.running():
                yield rig, server.url
        finally:
            rig.worker.stop()


@pytest.fixture(autouse=True)
def same_key(no_outside_settings, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def rig(servers):
    return servers[0]


@pytest.fixture
def brief_wait_for_receipts(monkeypatch):
    monkeypatch.setitem(RunClient.decide.__kwdefaults__, "timeout", 0.1)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def tabs(site, browser):
    """`tabs(path)` opens a tab as alice. Fails the test if a script throws or the security policy blocks anything."""
    errors = []

    def sign_in(*token, **options):
        with context.new_page() as page:
            page.goto(f"{site.url}/sign-in#token={site.token(*token, **options).secret}")
            expect(page.get_by_role("button", name="Sign out")).to_be_visible()

    def open_tab(path):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.goto(site.url + path)
        return page

    with browser.new_context(viewport={"width": 900, "height": 500}) as context:
        context.add_init_script(HASTE)
        open_tab.sign_in = sign_in
        sign_in()
        yield open_tab
    assert errors == []
