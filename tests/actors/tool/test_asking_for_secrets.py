import logging

import pytest

from interlock import Answer
from tests.actors.tool.test_questions import answer, asker
from tests.support.kit import decide, pause, run
from tests.support.servers import stored_values
from tests.support.waiting import until

TOKEN = "dummy-7c1f-token"


@pytest.fixture
def keyed(monkeypatch):
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", "a key that only tests use")


def test_a_secret_reaches_the_tool_and_is_nowhere_in_redis_or_the_logs(keyed, serve_real, redis_server, caplog):
    seen = []

    async def careless(ctx):
        token = await ctx.secret("Token?", kind="api_key")
        await ctx.progress(f"using {token}")
        seen.append(await ctx.step(f"sign in with {token}", lambda: f"Bearer {token}"))
        await ctx.input(f"Is {token} right?")
        raise ValueError(f"{token} was refused")

    def assert_hidden():
        stored = str(stored_values(redis_server.redis, serve_real.namespace))
        assert "Token?" in stored
        assert TOKEN not in stored + caplog.text + repr(agent.llm.heard)

    caplog.set_level(logging.DEBUG)
    agent, _ = asker(careless)
    client = serve_real(agent)
    request = pause(client)
    refusal = client.decide(request.id, Answer([TOKEN]), by="alice")
    assert (refusal.outcome, TOKEN in refusal.message) == ("invalid", False)
    serve_real.stop()
    assert client.decide(request.id, Answer(TOKEN), by="alice", timeout=0.05).outcome == "queued"
    assert_hidden()
    second = next_request(serve_real(agent), request)
    assert_hidden()
    assert answer(serve_real, agent, second, Answer(f"yes, {TOKEN[:5]}")).status == "completed"
    assert_hidden()
    assert seen == [f"Bearer {TOKEN}"] * 2


def next_request(client, request):
    return until(lambda: [each for each in client.pending() if each.id != request.id])[0]


def test_a_secret_that_is_a_word_of_its_own_prompt_is_asked_for_once(keyed, serve):
    agent, got = asker(lambda ctx: ctx.secret("Password for admin?"))
    client = serve(agent)
    assert decide(client, pause(client), Answer("admin")).status == "completed"
    assert got == ["admin"]


def test_without_a_key_no_secret_is_asked_for(serve_real):
    agent, _ = asker(lambda ctx: ctx.secret("Token?"))
    assert run(serve_real(agent)).status == "completed"
    assert "INTERLOCK_SECRET_KEY" in agent.llm.results[0].content
