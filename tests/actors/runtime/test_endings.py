import threading
import time

import pytest

from interlock import Agent, CallableGuardrail, LLMResponse, ModelError, RunCancelled, RunLimitExceeded, RunPolicy, tool
from interlock.models import FunctionLLM
from tests.support.kit import (
    PATIENCE,
    StrictModel,
    assert_every_call_has_one_result,
    calls,
    decide,
    ended,
    mail_tool,
    mailer,
    mails,
    pause,
    records,
    run,
)
from tests.support.waiting import until


def test_cancelling_closes_requests_and_answers_every_call(serve):
    agent, sent = mailer("a", "b")
    client = serve(agent)
    paused = run(client)
    result = client.cancel(paused.run_id, by="alice", reason="not needed")
    assert (result.status, client.pending()) == ("cancelled", [])
    assert client.decide(paused.interrupt.pending.id, True, by="bob").outcome == "already_decided"
    with pytest.raises(RunCancelled, match="alice: not needed"):
        agent.resume(True, scope=paused.interrupt.scope)
    assert client.cancel(paused.run_id).status == "cancelled"
    assert_every_call_has_one_result(client, paused.run_id)
    assert sent == []


def test_cancelling_during_a_call_starts_no_other_and_keeps_its_result(serve):
    started, release = [], threading.Event()

    @tool
    def work():
        started.append(1)
        return release.wait(PATIENCE)

    client = serve(Agent("ops", StrictModel(calls(("work", {}), ("work", {}))), tools=[work]))
    run_id = client.submit("ops", "go")
    until(lambda: started)
    assert client.cancel(run_id).status == "cancelled"
    release.set()
    until(lambda: records(client, run_id, "late_result"), PATIENCE)
    assert (client.get(run_id).status, started) == ("cancelled", [1])
    assert_every_call_has_one_result(client, run_id)


@pytest.mark.parametrize(
    ("error", "failures", "status", "tries"),
    [
        (ModelError("busy", retryable=True, retry_after=0.01), 2, "completed", 3),
        (ModelError("busy", retryable=True, retry_after=0.01), 99, "failed", 8),
        (ModelError("bad key"), 1, "failed", 1),
        (SystemExit("bye"), 1, "failed", 1),
    ],
)
def test_only_a_passing_model_failure_is_retried(serve, error, failures, status, tries):
    asked = []

    def model(messages):
        asked.append(messages)
        if len(asked) <= failures:
            raise error
        return "done"

    result = run(serve(Agent("ops", FunctionLLM(model))))
    assert (result.status, len(asked)) == (status, tries)
    if status == "failed":
        assert result.error.code == "model_error"
        assert str(error) in result.error.message


def test_a_model_that_never_stops_is_stopped(serve):
    mail = mail_tool([], requires_confirmation=False)
    agent = Agent("ops", StrictModel(*map(mails, "abcd")), tools=[mail], max_turns=2)
    serve(agent)
    with pytest.raises(RunLimitExceeded, match="max_turns=2"):
        agent.run("go")


def test_waiting_for_a_person_is_not_running_time(serve):
    client = serve(mailer("a", run_policy=RunPolicy(deadline_seconds=1.5))[0])
    request = pause(client)
    until(lambda: time.time() > request.opened_at + 1.6)
    assert decide(client, request, True).status == "completed"


@pytest.mark.parametrize("approved_first", [False, True])
def test_no_call_starts_once_a_cancellation_is_stored(serve, approved_first):
    agent, sent = mailer("a")
    client = serve(agent)
    requests = [pause(client) for _ in range(5)]
    client.tenants.pause(tool="mail")
    for request in requests if approved_first else ():
        client.decide(request.id, True, by="alice")
    serve.stop()
    for request in requests:
        client.cancel(request.run_id, timeout=0)
        client.decide(request.id, True, by="alice", timeout=0)
    client.tenants.unpause(tool="mail")
    client = serve(agent)
    assert ([ended(client, request.run_id).status for request in requests], sent) == (["cancelled"] * 5, [])


@pytest.mark.parametrize("guardrails", [[], [CallableGuardrail(lambda text: True)]])
def test_text_that_stopped_at_the_token_limit_is_kept_but_is_no_answer(serve, guardrails):
    model = StrictModel(LLMResponse(content="It is safe to delete", truncated=True))
    client = serve(Agent("ops", model, output_guardrails=guardrails))
    result = run(client)
    assert (result.status, result.stop_reason, result.final_output) == ("stopped", "truncated", None)
    assert client.history(result.run_id)[-1].messages[-1].content == "It is safe to delete"
