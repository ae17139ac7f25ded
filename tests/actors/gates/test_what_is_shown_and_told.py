import asyncio
import json
import time

import pytest

from interlock import Agent, ApprovalPolicy, OutcomeUnknownError, Secret, tool
from tests.support.kit import PATIENCE, StrictModel, calls, mailer, pause, run
from tests.support.servers import stored_values
from tests.support.waiting import until


@tool(requires_confirmation=True)
def shell(command: str, token: Secret):
    raise AssertionError("never approved")


def test_a_model_cannot_hide_an_argument_by_also_passing_it_as_a_secret(secret_key, serve):
    model = StrictModel(calls(("shell", {"command": "delete prod", "token": "delete prod"})))
    assert run(serve(Agent("ops", model, tools=[shell]))).status == "completed"
    assert "invalid_arguments" in model.results[0].content


def test_a_secret_under_a_misspelt_name_is_not_stored(secret_key, serve_real, redis_server, namespace):
    model = StrictModel(calls(("shell", {"command": "x", "Token": "hunter3"})))
    assert run(serve_real(Agent("ops", model, tools=[shell]))).status == "completed"
    assert "hunter3" not in str(stored_values(redis_server.redis, namespace))


def test_a_denial_after_a_start_says_that_the_call_may_have_happened(serve):
    @tool
    def charge():
        raise OutcomeUnknownError("the line went dead")

    model = StrictModel(calls(("charge", {})))
    doubt = pause(serve(Agent("ops", model, tools=[charge])))
    client = serve(Agent("ops", model))
    client.decide(doubt.id, True, by="alice")
    client.wait(doubt.run_id, timeout=PATIENCE)
    assert "may have taken effect" in model.results[0].content


async def cancels_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


def raises_generator_exit():
    raise GeneratorExit


@pytest.mark.parametrize(("body", "status"), [(cancels_itself, "interrupted"), (raises_generator_exit, "completed")])
def test_no_way_of_leaving_a_tool_strands_its_run(serve, body, status):
    agent = Agent("ops", StrictModel(calls((body.__name__, {}))), tools=[tool(body)])
    assert run(serve(agent)).status == status


def xadd(server, namespace, *fields):
    entry = server.redis.execute_command("XADD", f"{namespace}:decisions", "*", *fields).decode()
    return lambda: json.loads(until(lambda: server.redis.get(f"{namespace}:receipt:{entry}")))["outcome"]


def test_an_entry_with_two_verdicts_is_refused(serve_real, redis_server, namespace):
    agent, sent = mailer("a")
    request = pause(serve_real(agent))
    fields = ["request", request.id, "verdict", "reject", "verdict", "approve", "by", "alice"]
    assert xadd(redis_server, namespace, *fields)() == "invalid"
    assert sent == []


def test_an_entry_added_in_time_counts_though_no_worker_was_up_until_later(serve_real, redis_server, namespace):
    agent, _ = mailer("a", approval=ApprovalPolicy(timeout=3))
    request = pause(serve_real(agent))
    serve_real.stop()
    outcome = xadd(redis_server, namespace, "request", request.id, "verdict", "approve", "by", "alice")
    until(lambda: time.time() > request.expires_at + 1.1)
    serve_real(agent)
    assert outcome() == "accepted"
