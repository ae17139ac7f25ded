import logging

import pytest

from interlock import Agent, Approve, Secret, tool
from tests.support.kit import StrictModel, calls, decide, pause, run, stored

TOKEN = 'dummy"token-41'
TELLTALE = "token-41"


pytestmark = pytest.mark.usefixtures("secret_key")


def agent_with_login(got, *made):
    @tool(requires_confirmation=True)
    def login(host: str, token: Secret = TOKEN):
        got.append((host, token))
        raise ValueError(f"{token} or {token!r} was refused")

    return Agent("ops", StrictModel(calls(*made)), tools=[login])


@pytest.mark.parametrize("given", [{"token": TOKEN}, {}], ids=["given", "default"])
def test_a_secret_reaches_the_tool_and_nothing_else(serve_real, caplog, given):
    caplog.set_level(logging.DEBUG)
    got = []
    agent = agent_with_login(got, ("login", {"host": "a"} | given))
    client = serve_real(agent)
    request = pause(client)
    waiting = stored(serve_real)
    result = decide(client, request, True)
    assert got == [("a", TOKEN)]
    assert TELLTALE not in repr([request, result, waiting, stored(serve_real), agent.llm.heard, caplog.text])


@pytest.mark.parametrize("given", [{"token": TOKEN}, {}], ids=["given", "default"])
def test_an_edit_that_leaves_the_mask_keeps_the_secret(serve, given):
    got = []
    client = serve(agent_with_login(got, ("login", {"host": "a"} | given)))
    request = pause(client)
    decide(client, request, Approve(request.arguments | {"host": "b"}))
    assert got == [("b", TOKEN)]


def test_a_secret_typed_into_an_edit_is_masked_too(serve):
    got = []
    client = serve(agent_with_login(got, ("login", {"host": "a", "token": "older"})))
    result = decide(client, pause(client), Approve({"host": "a", "token": TOKEN}, note=f"use {TOKEN}"))
    assert got == [("a", TOKEN)]
    assert TELLTALE not in repr(client.journal(result.run_id))


def test_a_secret_in_a_call_that_cannot_run_is_not_journaled(serve):
    made = [("login", {"token": TOKEN}), ("logn", {"token": TOKEN}), ("login", f'{{"token": "{TOKEN}')]
    client = serve(agent_with_login([], *made, ("login", {"host": "a", "token": [TOKEN]})))
    result = run(client)
    assert result.status == "completed"
    assert TELLTALE not in repr(client.journal(result.run_id))
