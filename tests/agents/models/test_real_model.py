"""A real model drives a gated run. Opt in with `-m real_model`; docs/guides/models.md has the settings."""

import os

import pytest

from interlock import Agent, tool
from interlock.models import Anthropic, OpenAIChat, OpenAIResponses

pytestmark = pytest.mark.real_model


@pytest.fixture
def url():
    url = os.environ.get("INTERLOCK_TEST_MODEL_URL")
    assert url, "set INTERLOCK_TEST_MODEL_URL to a model server, such as http://127.0.0.1:8080/v1"
    return url


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("adapter", [OpenAIChat, OpenAIResponses, Anthropic])
def test_a_real_model_asks_for_a_gated_call_and_answers_from_its_result(url, adapter, stream):
    looked_up = []

    @tool(requires_confirmation=True)
    def get_weather(city: str) -> str:
        """Weather for a city"""
        looked_up.append(city)
        return "21 C and sunny"

    llm = adapter(os.environ.get("INTERLOCK_TEST_MODEL", "local"), base_url=url, stream=stream)
    agent = Agent("weather", llm, tools=[get_weather], max_turns=3)

    paused = agent.run("What is the weather in Paris?")
    assert paused.interrupted, paused.final_output
    assert "Paris" in paused.interrupt.pending.arguments["city"]
    assert looked_up == []

    done = agent.resume(True, scope=paused.interrupt.scope)
    assert done.status == "completed"
    assert len(looked_up) == 1
    assert "21" in done.final_output
    assert done.usage.total_tokens > 0


@pytest.mark.usefixtures("url")
@pytest.mark.parametrize("adapter", ["OpenAIChat", "OpenAIResponses", "Anthropic"])
def test_a_real_models_call_with_an_enum_waits_through_a_worker_restart(fleet, adapter):
    fleet.start("real_model", lease=10, TEST_ADAPTER=adapter)
    run_id = fleet.client.submit("ops", "Deploy to production.")
    paused = fleet.client.wait(run_id, timeout=90)
    assert paused.interrupted, (paused.final_output, paused.error, fleet.effects())
    request = paused.interrupt.pending
    assert request.arguments == {"env": "production"}

    fleet.kill_all()
    fleet.start("real_model", lease=10, TEST_ADAPTER=adapter)
    assert ([each.id for each in fleet.client.pending()], fleet.effects()) == ([request.id], [])

    assert fleet.client.decide(request.id, True, by="alice").outcome == "accepted"
    done = fleet.client.wait(run_id, timeout=90)
    assert (done.status, fleet.effects()) == ("completed", ["deploy Env.PRODUCTION"])
    assert "42" in done.final_output
