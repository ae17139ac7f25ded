import pytest

from interlock import Agent, Approve, Client, Retention, Scope
from interlock.agents.channel import DeliveryError
from tests.support.kit import (
    Listener,
    StrictModel,
    dead_letters,
    decide,
    mail_tool,
    mailer,
    mails,
    pause,
    run,
    stored,
    xadd,
)
from tests.support.waiting import until

ANN = Scope("acme", "ann", "s")


def holding(deployment, text):
    return [key for key, value in stored(deployment).items() if text in f"{key}{value}"]


@pytest.mark.parametrize("user", [["--user", " Ann "], []], ids=["user", "tenant"])
def test_no_receipt_dead_letter_or_note_keeps_erased_text(operator, serve_real, user):
    def react(notice, notes):
        notes["card"] = "private note"
        raise DeliveryError("cannot post the private card", permanent=True)

    agent = Agent("ops", StrictModel(mails("private"), "private answer"), tools=[mail_tool([])])
    client = serve_real(agent, channels=[Listener(react)])
    request = run(client, "private", scope=ANN, metadata={"a": "private"}, idempotency_key="private").interrupt.pending
    assert "private" in client.decide(request.id, Approve({"to": ["private"]}), by="alice").message
    edit = {"request": request.id, "verdict": "approve", "by": "alice", "arguments": '{"to": ["private"]}'}
    assert "private" in xadd(serve_real, edit)["message"]
    decide(client, request, Approve(note="private"))
    run(client, "private", scope=Scope("acme", "ann"))
    assert "private card" in str(until(lambda: dead_letters(serve_real)))
    assert holding(serve_real, "private note")

    assert operator.json("tenants", "erase", "acme", *user, "--yes") == {"runs": 2, "sessions": 1, "tokens": 0}
    assert holding(serve_real, "private") == []
    assert client.dead_letters.list() == []


def test_erasing_revokes_just_the_tokens_of_those_erased(operator, client):
    for person, tenant in [("ann", "acme"), ("bob", "acme"), ("cy", "acme"), ("ann", "other")]:
        client.tokens.create(person, rights=["read"], tenant=tenant)

    def holders():
        return sorted((token.tenant, token.person) for token in client.tokens.list())

    assert "tokens: 1" in operator("tenants", "erase", "acme", "--user", "ANN", "--yes")
    assert holders() == [("acme", "bob"), ("acme", "cy"), ("other", "ann")]
    operator("tenants", "erase", "acme", "--yes")
    assert holders() == [("other", "ann")]


def test_a_confined_client_erases_its_own_users_tokens(redis_server, namespace, client):
    kept = client.tokens.create("ann", rights=["read"], tenant="other").token
    client.tokens.create("ann", rights=["read"], tenant="acme")
    with Client(redis_server.url, namespace=namespace, tenant="acme") as confined:
        assert confined.tenants.erase("acme", user="ann").tokens == 1
    assert client.tokens.list() == [kept]


def test_erasing_a_tenant_lifts_its_pauses_and_no_others(client):
    for tenant in ("acme", "*"):
        client.tenants.pause(tenant, tool="mail")
    client.tenants.erase("acme")
    assert client.tenants.pauses() == [("*", "mail")]


def test_nothing_is_erased_by_mistake(operator, serve_real):
    client = serve_real(mailer("a")[0])
    request = pause(client, scope=ANN)
    for arguments in (["acme"], ["*", "--yes"], ["acme", "--user", " ", "--yes"]):
        operator("tenants", "erase", *arguments, status=2)
    assert "check the name" in operator("tenants", "erase", "acne", "--yes")
    assert client.pending() == [request]


def test_dropping_payloads_leaves_no_text_in_a_runs_keys(serve_real):
    agent = Agent("ops", StrictModel(mails("private"), "private answer"), tools=[mail_tool([])])
    client = serve_real(agent, retention=Retention(payloads=0.01))
    decide(client, run(client, "private").interrupt.pending, Approve(note="private"))
    client.cancel(run(client, "private").run_id, reason="private")
    until(lambda: not holding(serve_real, "private"), 10)
