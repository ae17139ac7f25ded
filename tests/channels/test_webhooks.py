"""Webhooks over real HTTP, checked by the standardwebhooks library."""

import base64
import json
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import standardwebhooks

from interlock import Agent, Answer, ApprovalPolicy, Approve, ConfigurationError, Scope, Secret, ask_human, tool
from interlock.channels.webhook import Webhook
from tests.support.kit import StrictModel, calls, dead_letters, decide, mailer, pause, run
from tests.support.waiting import until

OLD, NEW = ("whsec_" + base64.b64encode(letter * 32).decode() for letter in (b"o", b"n"))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers = self.server.answers.pop(0) if self.server.answers else (204, {})
        self.server.posts.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, at=time.time()))
        if status == "garbage":
            self.wfile.write(b"not HTTP\r\n\r\n")
        elif status == "hang":
            self.rfile.read(1)  # until the sender gives up
        else:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.posts = [], []

    def events(self, count, secret=NEW):
        until(lambda: len(self.posts) >= count)
        return [standardwebhooks.Webhook(secret).verify(post.body, dict(post.headers)) for post in self.posts]


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def talker(answer="done"):
    return Agent("ops", StrictModel(answer))


def test_a_hold_and_its_end_are_sent_only_to_those_who_ask_for_them(serve, receiver):
    asking = Webhook(f"{receiver.url}/holds", secret=NEW, events=["run.held", "run.released"])
    client = serve(talker(), channels=[asking, Webhook(receiver.url, secret=NEW)])
    client.tenants.set("default", cost_per_month=0)
    run_id = client.submit("ops", "go")
    (held,) = receiver.events(1)
    assert held["data"]["hold"] == {"quota": "cost_per_month", "until": client.get(run_id).hold.until}
    client.tenants.reset("default")
    sent = zip(receiver.events(3), receiver.posts, strict=True)
    assert sorted((event["type"], post.path) for event, post in sent) == [
        ("run.ended", "/"),
        ("run.held", "/holds"),
        ("run.released", "/holds"),
    ]


def test_a_run_sends_three_signed_events_in_order(serve, receiver):
    client = serve(mailer("zoë")[0], channels=[Webhook(receiver.url, secret=NEW)])
    request = pause(client)
    decide(client, request, True)
    opened, settled, ended = events = receiver.events(3)
    assert [event["type"] for event in events] == ["request.opened", "request.settled", "run.ended"]
    assert (opened["data"]["request"]["id"], opened["data"]["request"]["arguments"]) == (request.id, {"to": "zoë"})
    assert (settled["data"]["settlement"]["outcome"], settled["data"]["settlement"]["by"]) == ("approved", ["alice"])
    assert (ended["data"]["run"]["final_output"], ended["cut"]) == ("done", [])
    assert len({post.headers["webhook-id"] for post in receiver.posts}) == 3
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        receiver.events(3, OLD)


def test_overrides_and_denials_go_to_those_who_ask_for_them_and_name_their_rules(serve_real, receiver):
    rules = """
    rules:
      - {name: care, when: "true", approval: {break_glass: [olive]}}
      - {name: not bob, when: "args.to == 'bob'", deny: Bob is away.}
    """
    security = Webhook(f"{receiver.url}/security", secret=NEW, events=["call.denied", "request.overridden"])
    client = serve_real(
        mailer("bob", "ann", approval=ApprovalPolicy(break_glass=["olive"]))[0],
        channels=[security, Webhook(receiver.url, secret=NEW)],
    )
    client.rules.apply(rules, by="security")
    decide(client, pause(client), Approve(override=True, note="an outage"), by="olive")
    events = list(zip(receiver.events(6), (post.path for post in receiver.posts), strict=True))
    assert {event["type"] for event, path in events if path == "/"} == {
        "request.opened",
        "request.settled",
        "run.ended",
    }
    denied, overridden = (event for event, path in events if path == "/security")
    assert (denied["type"], overridden["type"]) == ("call.denied", "request.overridden")
    denial, settlement = denied["data"]["denial"], overridden["data"]["settlement"]
    assert (denial["tool_name"], denial["causes"]) == ("mail", [{"gate": "deny", "rule": "not bob", "version": 1}])
    assert "Bob is away." in denial["text"]
    assert (settlement["override"], settlement["by"], settlement["note"]) == (True, ["olive"], "an outage")
    assert {"gate": "approval", "rule": "care", "version": 1} in overridden["data"]["request"]["causes"]


def test_during_rotation_either_secret_verifies(serve_real, receiver, monkeypatch):
    monkeypatch.setenv("INTERLOCK_WEBHOOK_SECRET", f" '{NEW} {OLD.rstrip('=')}'\n")
    run(serve_real(talker(), channels=[Webhook(receiver.url), Webhook(f"{receiver.url}/b", secret=[OLD, NEW])]))
    assert receiver.events(2, OLD) == receiver.events(2, NEW)


@pytest.mark.parametrize(
    "answer", [(500, {"Retry-After": "soon"}), (307, {"Location": "/elsewhere"}), ("garbage", {}), ("hang", {})]
)
def test_a_failure_is_retried_at_the_same_address_with_the_same_id(serve_real, receiver, answer, caplog):
    receiver.answers.append(answer)
    url = receiver.url.replace("//", "//bot:hunter2@") + "/t0ken?key=t0ken"
    run(serve_real(talker(), channels=[Webhook(url, secret=NEW, timeout=0.5)]))
    receiver.events(2)
    first, second = receiver.posts[:2]
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert second.path == "/t0ken?key=t0ken"
    assert second.headers["authorization"] == "Basic " + base64.b64encode(b"bot:hunter2").decode()
    assert "trying again" in caplog.text
    assert not [private for private in ("hunter2", "t0ken", NEW[6:]) if private in caplog.text]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(serve_real, receiver, as_date):
    client = serve_real(talker(), channels=[Webhook(receiver.url, secret=NEW)])
    not_before = time.time() + 1.9
    receiver.answers.append((429, {"Retry-After": formatdate(not_before + 1, usegmt=True) if as_date else "2"}))
    run(client)
    receiver.events(2)
    assert receiver.posts[1].at >= not_before


def test_gone_is_a_dead_letter_at_once_and_names_no_credential(serve_real, receiver):
    receiver.answers.append((410, {}))
    url = receiver.url.replace("//", "//bot:hunter2@") + "/t0ken"
    client = serve_real(mailer("ann")[0], channels=[Webhook(url, secret=NEW)])
    decide(client, pause(client), True)
    assert [event["type"] for event in receiver.events(3)] == ["request.opened", "request.settled", "run.ended"]
    (letter,) = dead_letters(serve_real)
    assert "answered 410" in letter
    assert not [private for private in ("hunter2", "t0ken", NEW[6:]) if private in letter]


def test_each_webhook_gets_its_own_events_and_tenants_while_another_is_down(serve_real, receiver):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        channels = [
            Webhook(f"http://127.0.0.1:{closed.getsockname()[1]}", secret=NEW),
            Webhook(f"{receiver.url}/ends", secret=NEW, events=[" Run.Ended"]),
            Webhook(f"{receiver.url}/acme", secret=NEW, tenants=["acme"]),
        ]
        client = serve_real(mailer("ann")[0], channels=channels)
        for tenant in ("other", "acme"):
            decide(client, pause(client, scope=Scope(tenant=tenant)), True)
        events = receiver.events(5)
        serve_real.stop()
    got = [
        (p.path, e["type"], e["data"]["run"]["scope"]["tenant"]) for p, e in zip(receiver.posts, events, strict=True)
    ]
    assert sorted(got) == [
        ("/acme", "request.opened", "acme"),
        ("/acme", "request.settled", "acme"),
        ("/acme", "run.ended", "acme"),
        ("/ends", "run.ended", "acme"),
        ("/ends", "run.ended", "other"),
    ]


def test_a_large_event_is_cut_and_says_where(serve_real, receiver):
    @tool(requires_confirmation=True, preview=lambda arguments: "línea " * 9000)
    def write(text: str):
        return "ok"

    agent = Agent("ops", StrictModel(calls(("write", {"text": "é" * 15_000}))), tools=[write])
    request = pause(serve_real(agent, channels=[Webhook(receiver.url, secret=NEW)]))
    (event,) = receiver.events(1)
    shown = event["data"]["request"]
    assert len(receiver.posts[0].body) <= 20_000
    assert event["cut"] == ["request.preview", "request.arguments"]
    assert (shown["id"], shown["arguments"], shown["preview"][-11:]) == (request.id, None, "línea [cut]")


def test_a_secret_argument_is_masked(secret_key, serve_real, receiver):
    @tool(requires_confirmation=True)
    def login(password: Secret):
        return "in"

    agent = Agent("ops", StrictModel(calls(("login", {"password": "dummy-value"})), "used dummy-value"), tools=[login])
    client = serve_real(agent, channels=[Webhook(receiver.url, secret=NEW)])
    decide(client, pause(client), True)
    events = receiver.events(3)
    assert events[0]["data"]["request"]["arguments"] == {"password": "[secret]"}
    assert "dummy-value" not in json.dumps(events)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("url", "127.0.0.1/t0ken"),
        ("url", "http://127.0.0.1:t0ken/"),
        ("url", None),
        ("secret", "t0ken"),
        ("secret", "whsec_t0kenAAA"),
        ("secret", []),
        ("events", ["run.started"]),
        ("events", "run.ended"),
        ("tenants", []),
        ("timeout", 0),
    ],
)
def test_a_bad_setting_is_named_without_quoting_a_credential(field, value):
    with pytest.raises(ValueError, match=f"Webhook.{field}") as raised:
        Webhook(**{"url": "http://127.0.0.1", "secret": NEW} | {field: value})
    assert "t0ken" not in str(raised.value)


def test_a_worker_does_not_start_without_the_secret(serve_real, receiver):
    with pytest.raises(ConfigurationError, match="INTERLOCK_WEBHOOK_SECRET"):
        serve_real(talker(), channels=[Webhook(receiver.url)])


def test_a_settled_question_carries_its_answer(serve, receiver):
    agent = Agent("ops", StrictModel(calls(("ask_human", {"question": "Where?"}))), tools=[ask_human])
    client = serve(agent, channels=[Webhook(receiver.url, secret=NEW)])
    decide(client, pause(client), Answer("Oslo"))
    assert receiver.events(2)[1]["data"]["settlement"]["value"] == "Oslo"
