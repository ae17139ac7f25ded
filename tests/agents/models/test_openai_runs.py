"""Whole runs through OpenAIChat, against a server that refuses a malformed transcript."""

import subprocess
import sys

import pytest

from interlock import Agent, Approve, Reject, Scope, tool
from interlock.models import OpenAIChat
from interlock.schemas.errors import ModelError
from tests.support.openai_server import API_KEY, MODEL, OpenAIServer, call, completion, failure


@pytest.fixture
def server():
    with OpenAIServer() as server:
        yield server


@pytest.fixture
def restarted():
    return []


@pytest.fixture
def agent(server, restarted):
    @tool(requires_confirmation=True)
    def restart(service: str) -> str:
        """Restart a service."""
        restarted.append(service)
        return f"{service} restarted"

    return Agent("ops", OpenAIChat(MODEL, base_url=server.url, api_key=API_KEY), "Be brief.", tools=[restart])


def results_sent(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]


def test_a_gated_call_waits_and_the_model_gets_its_reasoning_back(agent, server, restarted):
    asked = call("restart", {"service": "billing"}, extra_content={"signature": "c2ln"})
    server.script(completion(calls=[asked], reasoning_content="it is stuck"), completion("Done."))
    paused = agent.run("billing is stuck")
    assert (paused.interrupt.pending.arguments, restarted) == ({"service": "billing"}, [])

    done = agent.resume(True, scope=paused.interrupt.scope)
    assert (done.final_output, done.usage.total_tokens, restarted) == ("Done.", 30, ["billing"])
    system, _, turn, result = server.requests[-1]["messages"]
    assert system == {"role": "system", "content": "Be brief."}
    assert (turn["reasoning_content"], turn["tool_calls"][0]["extra_content"]) == ("it is stuck", {"signature": "c2ln"})
    assert result["content"] == "billing restarted"


def test_calls_that_share_an_id_each_get_their_own_result(agent, server, restarted):
    calls = [call("restart", {"service": service}, "same") for service in ("billing", "mail")]
    server.script(completion(calls=calls), completion("Done."))
    paused = agent.run("restart both")
    billing, mail = paused.interrupt.pendings
    done = agent.resume({billing.id: Reject("not at noon"), mail.id: Approve()}, scope=paused.interrupt.scope)
    assert (done.status, restarted) == ("completed", ["mail"])
    rejected, approved = results_sent(server)
    assert "not at noon" in rejected
    assert approved == "mail restarted"


def test_broken_and_unknown_calls_become_results_that_the_server_accepts(agent, server, restarted):
    server.script(completion(calls=[call("restart", '{"serv', "a"), call("no.such", {}, "b")]), completion("Sorry."))
    assert agent.run("billing is stuck").final_output == "Sorry."
    assert (len(results_sent(server)), restarted) == (2, [])


def test_a_rate_limit_is_waited_out_for_as_long_as_the_server_asks(agent, server):
    server.script(failure(429, headers={"Retry-After": "2"}), failure(503), completion("Done."))
    assert agent.run("hello").final_output == "Done."
    limited, retried, _ = server.arrivals
    assert retried - limited >= 1.99


def test_a_permanent_error_fails_the_run_with_the_providers_reason(agent, server):
    server.script(failure(429, "You exceeded your current quota", code="insufficient_quota"))
    with pytest.raises(ModelError, match="You exceeded your current quota"):
        agent.run("hello")
    assert len(server.requests) == 1


def test_a_script_exits_without_complaints_about_open_connections(server):
    server.script(completion("Done."))
    script = (
        "from interlock import Agent; from interlock.models import OpenAIChat\n"
        f"agent = Agent('ops', OpenAIChat({MODEL!r}, base_url={server.url!r}, api_key={API_KEY!r}))\n"
        "print(agent.run('hello').final_output)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Done.\n", "")


def test_adapters_that_are_made_for_each_call_share_no_headers(server):
    def model_of(scope):
        return OpenAIChat(MODEL, base_url=server.url, api_key=API_KEY, extra_headers={f"X-{scope.tenant}": "1"})

    agent, heard = Agent("ops", model_of), []
    server.check = lambda _, sent: heard.append([name for name in ("x-acme", "x-globex") if name in sent])
    for tenant in ("acme", "globex"):
        server.script(completion("hello"))
        agent.run("hi", scope=Scope(tenant))
    assert heard == [["x-acme"], ["x-globex"]]
