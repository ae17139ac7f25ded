"""Bearer tokens, through the client and the command line."""

import re

import httpx
import pytest

from interlock import Client, StateError
from tests.sdk.cli.shell import Shell, error_line
from tests.support.servers import stored_values
from tests.support.waiting import until


@pytest.fixture
def client(redis_url, namespace):
    with Client(redis_url, namespace=namespace) as client:
        yield client


def test_a_token_verifies_until_it_is_revoked_or_expires(client):
    lasting = client.tokens.create(" Alice", rights=["Decide ", "read"], tenant="acme", expires_in=3600)
    brief = client.tokens.create("bob", rights=["read"], expires_in=0.05)
    token = client.tokens.verify(f"{lasting.secret}\r\n")
    assert (token.person, token.tenant, token.rights) == ("alice", "acme", ("read", "decide"))
    assert client.tokens.verify(lasting.secret[:-64] + brief.secret[-64:]) is None
    until(lambda: client.tokens.verify(brief.secret) is None)
    assert client.tokens.list() == [token]
    assert [client.tokens.revoke(token.id) for _ in range(2)] == [True, False]
    assert client.tokens.verify(lasting.secret) is None


def test_redis_holds_no_secret(redis_server, namespace):
    with Client(redis_server.url, namespace=namespace) as client:
        issued = client.tokens.create("alice", rights=["read"])
    stored = str(stored_values(redis_server.redis, namespace))
    assert issued.token.id in stored
    assert issued.secret[-64:] not in stored + repr(issued)


def test_a_confined_client_manages_no_tokens(client, redis_url, namespace):
    token = client.tokens.create("alice", rights=["read"], tenant="acme").token
    with Client(redis_url, namespace=namespace, tenant="acme") as confined:
        tokens = confined.tokens
        for act in (tokens.list, lambda: tokens.revoke(token.id), lambda: tokens.create("eve", rights=["read"])):
            with pytest.raises(StateError, match="confined"):
                act()
    assert client.tokens.list() == [token]


def test_a_token_from_the_command_line_works_on_the_dev_server(tmp_path):
    with Shell(tmp_path) as shell:
        dev = shell.start("dev", "shop:app", PORT="0").wait_for("worker ready")
        api, port = re.search(r"(http://127\.0\.0\.1:(\d+)/v1)", dev.output).groups()
        secret = shell("tokens", "create", "Alice", "--rights", "Read, submit").stdout.strip()
        link, listed = shell.json("tokens", "list")
        assert link["person"] == "olive"
        assert f":{port}/sign-in#token=ilk_{link['id']}_" in dev.output
        assert (listed["person"], listed["rights"]) == ("alice", ["read", "submit"])
        assert "is not a right" in shell("tokens", "create", "bob", "--rights", "all").stderr
        assert "--port" in error_line(shell("serve", "shop:app", "--port", port))
        with httpx.Client(headers={"Authorization": f"Bearer {secret}"}, trust_env=False) as http:
            assert http.post(f"{api}/runs", json={"agent": "ops", "input": "billing"}).status_code == 202
            until(lambda: http.get(f"{api}/requests").json())
            assert shell("tokens", "revoke", listed["id"]).returncode == 0
            assert http.get(f"{api}/runs").status_code == 401
        assert dev.stop() == 0


@pytest.mark.also_in_memory("save_token", "read_tokens", "revoke_token")
def test_a_chat_token_is_brief_stands_alone_and_is_listed_apart(client):
    issued = client.tokens.create("eve", rights=["chat"], tenant="acme")
    token = client.tokens.verify(issued.secret)
    assert token.expires_at - token.created_at == pytest.approx(15 * 60)
    assert (client.tokens.list(), client.tokens.list(tenant="acme", chat=True)) == ([], [token])
    assert [client.tokens.revoke(token.id) for _ in range(2)] == [True, False]
    assert client.tokens.verify(issued.secret) is None
    with pytest.raises(ValueError, match="at most 86,400 seconds"):
        client.tokens.create("eve", rights=["chat"], expires_in=86401)
    with pytest.raises(ValueError, match="goes with no other"):
        client.tokens.create("eve", rights=["chat", "read"])


def test_expired_chat_tokens_leave_nothing_in_redis(redis_server, namespace):
    with Client(redis_server.url, namespace=namespace) as client:
        for number in range(20):
            client.tokens.create(f"user {number}", rights=["chat"], expires_in=0.1)
    until(lambda: not stored_values(redis_server.redis, namespace))


def test_erasing_a_user_ends_their_chat_tokens(client):
    eve, bob = (client.tokens.create(name, rights=["chat"], tenant="acme") for name in ("eve", "bob"))
    client.tokens.create("ann", rights=["chat"], tenant="acme", expires_in=0.001)  # and takes nobody else's entry along
    assert client.tenants.erase("acme", user="Eve").tokens == 1
    assert [client.tokens.verify(each.secret) for each in (eve, bob)] == [None, bob.token]
