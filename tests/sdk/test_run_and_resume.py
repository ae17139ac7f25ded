import asyncio

import pytest

from interlock import Agent, App, Approve, ConfigurationError, LLMResponse, Reject, StateError, ToolCall
from tests.support.kit import StrictModel, mail_tool, mailer, mails


def test_an_agent_outside_an_app_runs_with_no_set_up():
    agent, sent = mailer("a")
    paused = agent.run("go")
    assert (paused.status, paused.interrupt.pending.arguments, sent) == ("interrupted", {"to": "a"}, [])
    done = agent.resume(True, scope=paused.interrupt.scope)
    assert (done.final_output, done.usage.llm_calls, done.usage.tool_calls, sent) == ("done", 2, 1, ["a"])


def test_an_app_with_no_url_is_an_error_and_not_an_in_memory_run():
    agent, _ = mailer("a")
    app = App([agent])
    for use in (lambda: agent.run("go"), app.client.pending, lambda: app.worker().start()):
        with pytest.raises(ConfigurationError, match="REDIS_URL"):
            use()


def test_the_async_forms_work_from_separate_event_loops(serve):
    agent, sent = mailer("a", "b")
    serve(agent)
    paused = asyncio.run(agent.arun("go"))
    assert asyncio.run(agent.aresume(True, scope=paused.interrupt.scope)).status == "completed"
    assert sent == ["a", "b"]


def test_calls_are_decided_by_call_id_or_request_id(serve):
    agent, sent = mailer("a", "b", "c")
    serve(agent)
    pause = agent.run("go").interrupt
    rest = agent.resume({"c2": Approve({"to": "z"}), pause.pending.id: Reject()}, scope=pause.scope)
    assert [request.call_id for request in rest.interrupt.pendings] == ["c1"]
    assert agent.resume(True, scope=pause.scope).status == "completed"
    assert sent == ["b", "z"]


def test_a_bad_resume_decides_nothing(serve):
    agent, sent = mailer("a", "b")
    serve(agent)
    pause = agent.run("go").interrupt
    for unclear in ("false", 1, {}, [True], {"c0": True, "c1": None}):
        with pytest.raises(TypeError):
            agent.resume(unclear, scope=pause.scope)
    for unfit in ({"c0": True, "c9": True}, {"c0": True, pause.pending.id: False}, Approve({"to": "z"})):
        with pytest.raises(StateError):
            agent.resume(unfit, scope=pause.scope)
    assert agent.resume(scope=pause.scope).interrupt == pause
    assert sent == []


def test_a_call_id_that_the_model_used_twice_is_ambiguous(serve):
    twins = LLMResponse(tool_calls=[ToolCall("same", "mail", {"to": to}) for to in "ab"])
    agent = Agent("ops", StrictModel(twins), tools=[mail_tool([])])
    serve(agent)
    with pytest.raises(StateError, match="request ids"):
        agent.resume({"same": True}, scope=agent.run("go").interrupt.scope)


def test_an_old_scope_never_decides_a_newer_request(serve):
    sent = []
    agent = Agent("ops", StrictModel(mails("a"), mails("b")), tools=[mail_tool(sent)])
    serve(agent)
    old = agent.run("go").interrupt.scope
    newer = agent.resume(True, scope=old).interrupt
    assert agent.resume(True, scope=old).interrupt == newer
    assert agent.resume({"c0": True}, scope=old).interrupt == newer
    assert sent == ["a"]


def test_resume_without_a_scope_needs_exactly_one_waiting_run(serve):
    agent, sent = mailer("a")
    serve(agent)
    with pytest.raises(StateError, match="no run"):
        agent.resume(True)
    first, _ = agent.run("one"), agent.run("two")
    with pytest.raises(StateError, match="several runs"):
        agent.resume(True)
    agent.resume(False, scope=first.interrupt.scope)
    assert agent.resume(True).status == "completed"
    assert sent == ["a"]
