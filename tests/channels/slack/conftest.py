"""One deployment for all these tests: Redis, a worker, `interlock serve` and `interlock slack`, each a process."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import pytest

from interlock import Scope
from tests.support.fleet import ROOT, Fleet
from tests.support.servers import RedisServer, unused_port
from tests.support.slack_server import APP_TOKEN, BOT, SIGNING_SECRET, SlackServer, Team, buttons, words
from tests.support.waiting import until

APP = "tests.apps.chatops:app"
HOME, ACME = "THOME1", "TACME1"
ALICE, BOB, DANA, SAM, OLGA, GUEST, OUTSIDER = "UALICE1", "UBOB1", "UDANA1", "USAM1", "UOLGA1", "UGUEST1", "UFAR1"
PAGED = "UPAGED1"
USERS = {user: {"team_id": HOME} for user in (ALICE, BOB, DANA, SAM, OLGA, PAGED)} | {
    GUEST: {"team_id": HOME, "is_restricted": True},
    OUTSIDER: {"team_id": ACME},
}
GROUPS = {"SSRE1": [SAM, OUTSIDER], "SONCALL1": [PAGED]}
TEAMS = [
    Team(HOME, "xoxb-home", {"COPS1", "CPROD1", "CCHAT1", "CGUARDED1", "DDANA1"}, GROUPS),
    Team(ACME, "xoxb-acme", {"CACME1"}),
]


class Chat:
    """What people see and do in Slack."""

    def __init__(self, slack):
        self.slack = slack

    def cards(self, request_id):
        cards = [message for message in self.slack.messages if message["blocks"][0]["type"] == "header"]
        return [card for card in cards if f"`{request_id}`" in words(card)]

    def card(self, request_id, showing=""):
        return until(lambda: [card for card in self.cards(request_id) if showing in words(card)])[-1]

    def closed_card(self, request_id, showing):
        card = self.card(request_id, showing)
        assert buttons(card).keys() <= {"Show all"}
        return card

    def press(self, card, label, user, team=None):
        """Returns what the person is told."""
        return self.told(user, lambda: self.slack.click(card, label, user, team))

    def fill(self, card, label, user, typed):
        view = self.slack.click(card, label, user)

        def submit():
            assert self.slack.submit(view, user, typed) == []

        return self.told(user, submit)

    def told(self, user, act):
        before = len(self._whispers_to(user))
        act()
        return words(until(lambda: self._whispers_to(user)[before:])[0])

    def _whispers_to(self, user):
        """Without a thread's copy of what was just said in its channel."""
        theirs = [each for each in self.slack.whispers if each["user"] == user]
        return [
            each
            for last, each in zip([{}, *theirs], theirs, strict=False)
            if "thread_ts" in last or "thread_ts" not in each or last.get("blocks") != each["blocks"]
        ]

    def mention(self, text, user=DANA, channel="CCHAT1", **more):
        return self.slack.event(user, f"<@{BOT}> {text}", channel, HOME, **more)

    def thread(self, ts, length):
        def replies():
            found = [message for message in self.slack.messages if message.get("thread_ts") == ts]
            return len(found) >= length and found

        return until(replies)


class Office(Chat):
    def __init__(self, slack, redis, fleet):
        self.slack, self.redis, self.fleet, self.client = slack, redis, fleet, fleet.client

    def launch(self, *arguments, **env):
        with (self.fleet.folder / f"worker-{len(self.fleet.workers)}.log").open("w") as log:
            command = [sys.executable, "-m", "interlock.cli", *arguments]
            env = os.environ | self.fleet.env | env
            self.fleet.workers.append(subprocess.Popen(command, cwd=ROOT, env=env, stdout=log, stderr=log))
        return self.fleet.workers[-1]

    def call(self, tool, *, user="dana", tenant="default", **arguments):
        """Starts a run that calls a tool, and returns its request."""
        run_id = self.client.submit("ops", json.dumps([tool, arguments]), scope=Scope(tenant, user))
        return self.client.wait(run_id, timeout=30).interrupt.pending

    def turn(self, *calls):
        """Starts a run that makes these calls in one turn, and returns their requests."""
        run_id = self.client.submit("ops", json.dumps(calls), scope=Scope(user="dana"))
        return self.client.wait(run_id, timeout=30).interrupt.pendings

    def runs_in(self, ts):
        listed = self.client.runs(limit=None)
        return [self.client.get(run.run_id) for run in listed if (run.scope.session or "").endswith(ts)]

    def end(self, request):
        return until(lambda: (run := self.client.get(request.root_run_id)).stop_reason and not run.interrupted and run)

    def effects(self, request):
        return [rest for run_id, *rest in map(json.loads, self.fleet.effects()) if run_id == request.run_id]

    def decisions(self, request):
        facts = [record.facts for record in self.client.journal(request.run_id) if record.kind == "decision"]
        return [(each["by"], each["channel"], each["outcome"]) for each in facts]


@contextlib.contextmanager
def bot_removed_from(office, channel):
    office.slack.teams[0].channels.remove(channel)
    try:
        yield
    finally:
        office.slack.teams[0].channels.add(channel)


def new_dead_letters(office, before):
    return [letter for letter in office.client.dead_letters.list() if letter not in before]


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="package")
def deployed(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("slack"), unused_port()
    with (
        SlackServer(TEAMS, USERS) as slack,
        RedisServer(folder / "redis") as redis,
        contextlib.closing(Fleet(redis.url, "interlock", folder)) as fleet,
    ):
        fleet.env |= {
            "SLACK_API_URL": slack.api_url,
            "SLACK_BOT_TOKEN": "xoxb-home\r\n",
            "SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "INTERLOCK_PUBLIC_URL": '"https://inbox.example/"',  # as `docker --env-file` leaves it
            "INTERLOCK_SECRET_KEY": "a key that only these tests use, and long enough",
        } | dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), "")
        office = Office(slack, redis, fleet)
        office.url = f"http://127.0.0.1:{port}"
        slack.events_url = f"{office.url}/slack/events"
        servers = [office.launch("serve", APP, "--port", str(port)), office.launch("slack", APP)]
        fleet.start("chatops", lease=5)
        until(lambda: (slack.sockets and _accepts(port)) or any(server.poll() is not None for server in servers))
        assert all(server.poll() is None for server in servers), fleet.logs()
        yield office


def _using(office, transport):
    office.slack.transport = transport
    yield office
    office.slack.faults.clear()
    invalid, office.slack.invalid = office.slack.invalid, []
    assert invalid == []


@pytest.fixture(params=["http", "socket"])
def either(deployed, request):
    """The deployment, reached over each transport in turn."""
    yield from _using(deployed, request.param)


@pytest.fixture
def office(deployed):
    yield from _using(deployed, "socket")


@pytest.fixture
def over_http(deployed):
    yield from _using(deployed, "http")
