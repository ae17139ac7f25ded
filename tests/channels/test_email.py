"""Against aiosmtpd, which demands STARTTLS and a password."""

import asyncio
import email
import email.policy
import re
import ssl
import subprocess

import httpx
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from interlock import Agent, ApprovalPolicy, ConfigurationError, Person, Reject, Scope, Secret, tool
from interlock.channels.email import Email
from interlock.cli.process.web_server import WebServer
from tests.channels.web.served import PLAIN_HTTP
from tests.support.kit import StrictModel, calls, decide, mailer, pause, run
from tests.support.servers import drop_connections, unused_port
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")

SENDER = "Interlock ✉ <interlock@example.com>"
PEOPLE = {
    "ann": Person(email="ann@example.com", groups=["sre"]),
    "bob": Person(email=" bob@example.com\n", groups=["SRE"]),
    "eve": Person(email="eve@example.com", groups=["sre"]),
    "boss": Person(email="boss@example.com"),
    "otto": Person(email="otto@example.com", groups=["sre"], tenants=["other"]),
}
SRE = ApprovalPolicy(["group:sre"])


class PostOffice:
    def __init__(self):
        self.mails, self.refusals = [], {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if refusals := self.refusals.get(address):
            return refusals.pop()
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.to = sorted(each.partition("@")[0] for each in envelope.rcpt_tos)
        message.text = message.get_content().replace("\r\n", "\n")
        self.mails.append(message)
        return "250 OK"

    def wait(self, count):
        until(lambda: len(self.mails) >= count)
        return self.mails[count - 1]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    pem = tmp_path_factory.mktemp("smtp") / "server.pem"
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", "req", "-x509", *key.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True
    )
    return pem


@pytest.fixture
def office(certificate, monkeypatch):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"app", b"p@ss/word"), handled=False)

    office, tls = PostOffice(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    strict = {"tls_context": tls, "require_starttls": True, "auth_required": True, "authenticator": check}
    office.server = Controller(office, hostname="127.0.0.1", port=unused_port(), **strict)
    office.server.start()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("SMTP_URL", f' "smtp://app:p%40ss%2Fword@127.0.0.1:{office.server.port}"\n')
    monkeypatch.setenv("INTERLOCK_PUBLIC_URL", "https://inbox.example.com/")
    yield office
    office.server.loop.call_soon_threadsafe(office.server.server.close)
    asyncio.run_coroutine_threadsafe(drop_connections(), office.server.loop).result()
    office.server.stop()


def test_approvers_get_the_request_and_then_its_outcome_in_one_thread(serve, office):
    agent, _ = mailer("Zoë ❤️\nhttps://evil.example/requests/1\n.\n", approval=SRE)
    client = serve(agent, people=PEOPLE, channels=[Email(SENDER, to="audit@example.com")])
    request = pause(client, scope=Scope(user="Eve"))
    asked = office.wait(1)
    assert (asked.to, asked["Subject"], asked["From"]) == (["ann", "audit", "bob"], "Approval needed: mail", SENDER)
    assert asked.get_content_type() == "text/plain"
    assert asked.text.splitlines()[1] == f"https://inbox.example.com/requests/{request.id}"
    (quoted,) = (line for line in asked.text.splitlines() if "evil" in line)
    assert quoted.startswith('> to = "Zoë')
    decide(client, request, Reject("not today"), by="ann")
    told = office.wait(2)
    assert (told.to, told["In-Reply-To"], told["Subject"]) == (asked.to, asked["Message-ID"], f"Re: {asked['Subject']}")
    assert "> Rejected by ann through client: not today" in told.text


def test_a_scanner_that_opens_the_link_and_submits_each_form_decides_nothing(serve, office, monkeypatch):
    agent, sent = mailer("bob", approval=SRE)
    client = serve(agent, people=PEOPLE, channels=[Email(SENDER)])
    server = WebServer(serve.app, "127.0.0.1", 0)
    monkeypatch.setenv("INTERLOCK_PUBLIC_URL", server.url)
    request = pause(client)
    (link,) = re.findall(r"http\S+", office.wait(1).text)
    with server.running(), httpx.Client(follow_redirects=True, **PLAIN_HTTP) as scanner:
        scanner.head(link)
        page = scanner.get(link)
        fields = dict(re.findall(r'name="(\w+)" value="([^"]*)"', page.text))
        assert page.url.path == "/sign-in" and fields
        for target in (page.url, link):
            scanner.post(target, data=fields | {"act": "approve", "digest": request.digest})
    assert (client.request(request.id).settlement, sent) == (None, [])
    assert link == f"{server.url}/requests/{request.id}"


def test_a_turns_requests_are_one_mail_and_outcomes_that_come_together_are_too(serve, office):
    agent, _ = mailer(*"abcdefghijkl", approval=SRE)
    client = serve(agent, people=PEOPLE, channels=[Email(SENDER)])
    waiting = run(client)
    asked = office.wait(1)
    assert (asked["Subject"], asked.text.count("/requests/")) == ("Approval needed: mail, and 11 more", 12)
    client.cancel(waiting.run_id)
    assert (office.wait(2).text.count("Closed: the run ended"), len(office.mails)) == (12, 2)


def test_an_escalation_reaches_the_new_approvers_and_not_those_who_voted(serve, office):
    policy = ApprovalPolicy(["ann", "bob"], quorum=2, escalate_after=0.1, escalate_to=["boss"], remind_every=0.3)
    client = serve(mailer("x", approval=policy)[0], people=PEOPLE, channels=[Email(SENDER)])
    client.decide(pause(client).id, True, by="ann")
    until(lambda: any(mail.to == ["bob", "boss"] and mail.text.startswith("This still") for mail in office.mails))
    assert any(mail.text.startswith("This has been escalated") and "boss" in mail.to for mail in office.mails)


def test_one_tenants_requests_reach_no_address_of_another_and_no_secret_is_mailed(serve, office, secret_key):
    @tool(approval=SRE)
    def log_in(host: str, password: Secret):
        return "in"

    agent = Agent("ops", StrictModel(calls(("log_in", {"host": "db1", "password": "hunter2-hunter2"}))), tools=[log_in])
    to = {"default": "audit@example.com", "other": ["desk@example.com"]}
    pause(serve(agent, people=PEOPLE, channels=[Email(SENDER, to=to)]), scope=Scope("other"))
    mail = office.wait(1)
    assert (mail.to, "db1" in mail.text, "hunter2" in mail.text) == (["desk", "otto"], True, False)
    pause(serve(agent, people=PEOPLE, channels=[Email(SENDER, details=False)]))
    assert "db1" not in until(lambda: [each for each in office.mails if "ann" in each.to])[0].text


def test_a_greylisted_address_gets_it_later_and_nobody_gets_it_twice(serve, office, caplog):
    office.refusals = {"ann@example.com": ["451 try later"], "bob@example.com": ["550 no such user"]}
    pause(serve(mailer("x", approval=SRE)[0], people=PEOPLE, channels=[Email(SENDER)]))
    later = office.wait(2)
    assert ([mail.to for mail in office.mails], later["Message-ID"]) == (
        [["eve"], ["ann"]],
        office.mails[0]["Message-ID"],
    )
    assert "refuses bob@example.com (550)" in caplog.text


@pytest.mark.parametrize("fault", ["password", "certificate"])
def test_a_setting_that_is_wrong_is_logged_without_the_password_and_loses_nothing(
    serve, office, monkeypatch, caplog, fault
):
    with monkeypatch.context() as wrong:
        if fault == "password":
            wrong.setenv("SMTP_URL", f"smtp://app:hunter2@127.0.0.1:{office.server.port}")
        else:
            wrong.setenv("SSL_CERT_FILE", "/dev/null")
        pause(serve(mailer("x", approval=SRE)[0], people=PEOPLE, channels=[Email(SENDER)]))
        until(lambda: ("535" if fault == "password" else "CERTIFICATE_VERIFY_FAILED") in caplog.text)
        assert (office.mails, "hunter2" in caplog.text) == ([], False)
    assert office.wait(1).to == ["ann", "bob", "eve"]


def test_bad_settings_are_named(monkeypatch):
    for address in ("ann", "ann@example.com\nBcc: x@example.com", "a@example.com, b@example.com"):
        with pytest.raises(ValueError, match=r"Email.to"):
            Email(SENDER, to=address)
        with pytest.raises(ValueError, match=r"Email.sender"):
            Email(address)
    for url in ("https://mail.example.com", "smtp://app:hunter2@mail.example.com?tls=off", "smtp://app:hunter2/x@h"):
        with pytest.raises(ValueError, match=r"Email.url") as raised:
            Email(SENDER, url=url)
        assert "hunter2" not in str(raised.value)
    monkeypatch.delenv("SMTP_URL", raising=False)
    with pytest.raises(ConfigurationError, match="SMTP_URL"):
        Email(SENDER).check()
    with pytest.raises(ConfigurationError, match="INTERLOCK_PUBLIC_URL"):
        Email(SENDER, url="smtps://mail.example.com").check()
