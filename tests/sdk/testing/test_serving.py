"""`interlock.testing`, as users' own tests use it."""

import subprocess
import sys

import pytest

from interlock import Agent, App, ApprovalPolicy, ConfigurationError, Person, tool
from interlock.testing import ScriptedLLM, in_memory, serve_in_memory  # noqa: F401


@tool(approval=ApprovalPolicy(approvers=["group:sre"]))
def restart() -> str:
    """Restart it."""
    return "restarted"


def test_an_agent_of_an_app_is_served_with_its_people_and_no_redis(request):
    agent = Agent("ops", ScriptedLLM([ScriptedLLM.tool_call("restart", {}), "done"]), tools=[restart])
    App([agent], people={"alice": Person(groups=["sre"])})
    client = request.getfixturevalue("serve_in_memory")(agent)

    paused = agent.run("go")
    assert client.decide(paused.interrupt.pending.id, True, by="bob").outcome == "forbidden"
    assert agent.resume(True, scope=paused.interrupt.scope, by="alice").final_output == "done"


def test_each_use_starts_empty_and_puts_the_agent_back():
    llm = ScriptedLLM(["its own"])
    agent = Agent("ops", llm)
    app = App([agent])
    for _ in range(2):
        with in_memory(agent, llm=ScriptedLLM(["replaced"])) as client:
            assert client.runs() == []
            assert agent.run("go").final_output == "replaced"
    assert agent.app is app and agent.llm is llm
    with pytest.raises(ConfigurationError, match="no Redis"):
        agent.run("go")


def test_an_app_in_place_of_its_agents_is_refused():
    with pytest.raises(TypeError, match="one or more agents"), in_memory(App([])):
        pass


def test_it_imports_without_pytest():
    code = "import sys; sys.modules['pytest'] = None; from interlock.testing import ScriptedLLM, in_memory"
    subprocess.run([sys.executable, "-c", code], check=True)
