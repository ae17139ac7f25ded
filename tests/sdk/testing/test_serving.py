"""`in_memory` and its fixture, as users' own tests use them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock import Agent, App, ApprovalPolicy, ConfigurationError, Person, tool
from interlock.models import FunctionLLM
from interlock.testing import ScriptedLLM, in_memory, serve_in_memory  # noqa: F401
from tests.support.waiting import until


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


def family():
    """Three agents, each below the last. Their own models fail."""
    clerk = Agent("clerk", ScriptedLLM([]))
    mailer = Agent("mailer", ScriptedLLM([]), tools=[clerk.as_tool("Files it.")])
    return Agent("desk", ScriptedLLM([]), tools=[mailer.as_tool("Writes it.")]), mailer, clerk


def hand_down(messages):
    if messages[-1].role == "tool":
        return f"<{messages[-1].content}>"
    below = {"go": "mailer", "mailer": "clerk"}.get(messages[-1].content)
    return ScriptedLLM.tool_call(below, {"input": below}) if below else "filed"


def test_one_model_reaches_every_sub_agent_and_each_gets_its_own_back():
    agents = family()
    own = [agent.llm for agent in agents]
    with in_memory(agents[0], llm=FunctionLLM(hand_down)) as client:
        assert agents[0].run("go").final_output == "<<filed>>"
        assert client.get(agents[2].run("alone").run_id).final_output == "filed"
    assert [agent.llm for agent in agents] == own


def test_agents_get_models_by_name_and_the_others_keep_theirs_or_take_the_star():
    desk, mailer, _ = family()
    with in_memory(desk, llm={"*": FunctionLLM(hand_down), "clerk": lambda scope: ScriptedLLM(["stamped"])}):
        assert desk.run("go").final_output == "<<stamped>>"
    mailer.llm = ScriptedLLM(["its own"])
    with in_memory(desk, llm={"desk": FunctionLLM(hand_down)}):
        assert desk.run("go").final_output == "<its own>"


@pytest.mark.parametrize(
    ("llm", "complaint"),
    [
        ({"mailr": ScriptedLLM([])}, "names 'mailr'.*desk, mailer, clerk"),
        ({"mailer": None}, "takes a model"),
        (["Hello."], "takes a model"),
        (ScriptedLLM, "takes a model"),
    ],
)
def test_a_misspelt_agent_or_what_is_no_model_is_refused(llm, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint), in_memory(family()[0], llm=llm):
        pass


def test_an_apps_policies_are_served_and_keep_their_own_rule():
    agent = Agent("ops", ScriptedLLM([]))
    App([agent], policies={"deploys": ApprovalPolicy(["alice"])})
    with in_memory(agent, llm=ScriptedLLM(["approved"])) as client, ThreadPoolExecutor() as pool:
        asking = pool.submit(client.ask, "deploys", "Deploy?", timeout=30)
        client.decide(until(client.pending)[0].id, False, by="alice")
        assert asking.result().status == "rejected"


def test_it_imports_without_pytest():
    code = "import sys; sys.modules['pytest'] = None; from interlock.testing import ScriptedLLM, in_memory"
    subprocess.run([sys.executable, "-c", code], check=True)
