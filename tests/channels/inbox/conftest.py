import contextlib
import html
import json
import os
import re
import subprocess
import sys
import uuid
from unittest import mock

import httpx2
import pytest

from interlock import Scope
from tests.channels.web.served import PLAIN_HTTP
from tests.sdk.cli.shell import interlock
from tests.support.fleet import ROOT, Fleet
from tests.support.servers import unused_port
from tests.support.waiting import until

KEYS = {"INTERLOCK_SECRET_KEY": "a key for the inbox tests"}


class Site:
    """One tenant's view of a server and a worker, which all these tests share."""

    def __init__(self, fleet, url):
        self.fleet, self.client, self.url = fleet, fleet.client, url
        self.tenant = f"team-{uuid.uuid4().hex[:6]}"

    def token(self, person="alice", rights=("read", "decide", "operator", "audit"), tenant=None):
        return self.client.tokens.create(person, rights=rights, tenant=tenant or self.tenant)

    def open(self, tool="scale", agent="ops", **arguments):
        """Starts a run, and returns the request at which it waits."""
        run_id = self.client.submit(agent, json.dumps([tool, arguments]), scope=Scope(self.tenant, "carol"))
        interrupt = self.client.wait(run_id, timeout=30).interrupt
        return interrupt and interrupt.pending

    def open_turn(self, *services):
        """The requests of one run that scales each of these."""
        calls = [part for service in services for part in ("scale", {"service": service, "replicas": 2})]
        run_id = self.client.submit("ops", json.dumps(calls), scope=Scope(self.tenant, "carol"))
        return self.client.wait(run_id, timeout=30).interrupt.pendings

    def rule(self, name="care", **does):
        """Replaces this tenant's rules with one about `migrate`."""
        rules = {"rules": [{"name": name, "when": "tool == 'migrate'"} | does]}
        self.client.rules.apply(json.dumps(rules), by="security", tenant=self.tenant)

    def migrate(self, service="api", env="staging"):
        """The request at which the call waits, or None if nobody is asked."""
        return self.open("migrate", service=service, env=env)

    def settlement(self, action):
        return self.client.request(action.id).settlement

    def api(self, *token, **options):
        headers = {"Authorization": f"Bearer {self.token(*token, **options).secret}"}
        # Nobody closes it, so it keeps no connection.
        limits = httpx2.Limits(max_keepalive_connections=0)
        return httpx2.Client(base_url=f"{self.url}/v1", headers=headers, limits=limits, **PLAIN_HTTP)

    def command(self, *arguments, stdin="", by="alice"):
        settings = {"REDIS_URL": self.fleet.url, "INTERLOCK_NAMESPACE": self.fleet.namespace}
        with mock.patch.dict(os.environ, settings | {"INTERLOCK_TENANT": self.tenant, "INTERLOCK_BY": by}):
            return interlock(*arguments, stdin=stdin)

    def output(self, action):
        return self.client.wait(action.run_id, timeout=30).final_output

    def is_open(self, action):
        return self.client.request(action.id).settlement is None


class Visitor(httpx2.Client):
    """A browser without scripts."""

    def submit(self, page, to=None, **fields):
        """Posts the page's hidden fields along with these."""
        hidden = {n: html.unescape(v) for n, v in re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.text)}
        return self.post(to or page.url.path, data=hidden | fields)

    def sign_in(self, secret, **fields):
        return self.submit(self.get("/sign-in"), token=secret, **fields)

    def decide(self, action, verdict, **fields):
        return self.submit(self.get(f"/requests/{action.id}"), verdict=verdict, **fields)


@pytest.fixture(scope="package")
def servers(redis_server, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("inbox"), unused_port()
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"

    def answers():
        assert server.poll() is None, log.read_text()
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/sign-in", **PLAIN_HTTP).is_success

    with contextlib.closing(Fleet(redis_server.url, f"inbox-{port}", folder)) as fleet, log.open("w") as output:
        env = {"PATH": os.environ["PATH"]} | fleet.env | KEYS
        command = [sys.executable, "-m", "interlock.cli", "serve", "tests.apps.inbox:app", "--port", str(port)]
        with subprocess.Popen(command, cwd=ROOT, env=env, stdout=output, stderr=output) as server:
            try:
                with mock.patch.dict(os.environ, env, clear=True):
                    fleet.start("inbox", lease=10)
                until(answers)
                yield fleet, url
            finally:
                server.kill()


@pytest.fixture
def site(servers):
    return Site(*servers)


@pytest.fixture
def stranger(site):
    with Visitor(base_url=site.url, follow_redirects=True, **PLAIN_HTTP) as visitor:
        yield visitor


@pytest.fixture
def alice(site, stranger):
    assert stranger.sign_in(site.token().secret).url.path == "/"
    return stranger
