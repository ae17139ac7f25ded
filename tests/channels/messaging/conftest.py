"""One deployment with Slack, Teams and the inbox: Redis, a worker, and two `interlock serve`, each a process."""

import contextlib

import pytest

from tests.channels.messaging.drivers import InSlack, InTeams
from tests.channels.slack.conftest import HOME, USERS, Office, _accepts
from tests.support.fleet import Fleet
from tests.support.servers import RedisServer, unused_port
from tests.support.slack_server import SIGNING_SECRET, SlackServer, Team
from tests.support.teams_server import MOST_BYTES, TeamsServer, member, object_id
from tests.support.waiting import until

ROOMS = ("ops", "prod", "acme", "chat")
DIRECT = "a:1" + "Dana-_" * 22
MEMBERS = {name: member(name) for name in ("alice", "bob", "dana", "olga", "sam")} | {
    "guest": member("guest", userRole="guest"),
    "invited": member("invited", userPrincipalName="invited_example.org#EXT#@example.com"),
    "far": member("far", tenantId=object_id("another organisation")),
}


@pytest.fixture(scope="package")
def deployed(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("messaging"), [unused_port(), unused_port()]
    with (
        SlackServer([Team(HOME, "xoxb-home", {f"C{room.upper()}1" for room in ROOMS})], USERS) as slack,
        TeamsServer(folder, [DIRECT, *(f"19:{room}@thread.tacv2" for room in ROOMS)], MEMBERS) as teams,
        RedisServer(folder / "redis") as redis,
        contextlib.closing(Fleet(redis.url, "interlock", folder)) as fleet,
    ):
        fleet.env |= teams.env | dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), "")
        fleet.env |= {
            "SLACK_API_URL": slack.api_url,
            "SLACK_BOT_TOKEN": "xoxb-home",
            "SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "INTERLOCK_PUBLIC_URL": "https://inbox.example",
            "INTERLOCK_SECRET_KEY": "a key that only these tests use, and long enough",
        }
        office = Office(slack, redis, fleet)
        office.url, office.teams, teams.bot_ports = f"http://127.0.0.1:{ports[0]}", teams, ports
        slack.transport, slack.events_url = "http", f"{office.url}/slack/events"
        servers = [office.launch("serve", "tests.apps.two_chats:app", "--port", str(port)) for port in ports]
        fleet.start("two_chats", lease=5)
        until(lambda: all(map(_accepts, ports)) or any(server.poll() is not None for server in servers))
        assert all(server.poll() is None for server in servers), fleet.logs()
        yield office


@pytest.fixture
def office(deployed):
    yield deployed
    deployed.teams.most_bytes, invalid = MOST_BYTES, []
    for server in (deployed.slack, deployed.teams):
        server.faults.clear()
        invalid, server.invalid = invalid + server.invalid, []
    assert invalid == []


@pytest.fixture
def slack(office):
    return InSlack(office.slack)


@pytest.fixture
def teams(office):
    return InTeams(office.teams)


@pytest.fixture(params=["slack", "teams"])
def chat(request):
    return request.getfixturevalue(request.param)
