import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from interlock import Agent, App, ConfigurationError, Context, Policy, tool
from interlock.testing import ScriptedContext, in_memory
from tests.support.kit import StrictModel, calls, decide, pause
from tests.support.waiting import until


def bank(life):
    @asynccontextmanager
    async def lifespan():
        async with asyncio.TaskGroup():  # which must be left by the task that entered it
            life.append("opened")
            yield SimpleNamespace(limit=100, prompt="Be brief.", loop=asyncio.get_running_loop())
            life.append("closed")

    return lifespan


@tool(requires_confirmation=lambda args, ctx: args["cents"] > ctx.deps.limit, preview=lambda _, ctx: ctx.deps.prompt)
async def pay(ctx: Context, cents: int):
    return ctx.deps.loop is asyncio.get_running_loop()


@tool
def limit(ctx: Context):
    return ctx.deps.limit


def payer():
    model = StrictModel(calls(("pay", {"cents": 5}), ("limit", {}), ("pay", {"cents": 500})))
    prompt, policy = (lambda scope, deps: deps.prompt), (lambda scope, deps: deps and Policy())
    return Agent("ops", model, prompt, tools=[pay, limit], policy=policy)


def test_it_is_entered_once_in_a_worker_and_reaches_tools_gates_and_settings(serve):
    life, agent = [], payer()
    client = serve(agent, lifespan=bank(life))
    request = pause(client)
    assert (request.arguments, request.preview) == ({"cents": 500}, "Be brief.")
    assert decide(client, request, True).status == "completed"
    assert [each.content for each in agent.llm.results] == ["true", "100", "true"]
    assert (agent.llm.heard[0][0].content, life) == ("Be brief.", ["opened"])
    serve.stop()
    assert life == ["opened", "closed"]


def test_it_closes_only_after_the_calls_in_hand(serve):
    life = []

    @tool
    async def slow():
        life.append("started")
        while serve.app._stages.at_work.services.scheduler.prefetchers["tool:ops"].reading:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        life.append("finished")

    client = serve(Agent("ops", StrictModel(calls(("slow", {}))), tools=[slow]), lifespan=bank(life)())
    client.submit("ops", "go")
    until(lambda: "started" in life)
    serve.stop()
    assert life == ["opened", "started", "finished", "closed"]


def test_a_worker_whose_lifespan_fails_does_not_start(serve):
    async def lifespan():
        raise OSError("no route to postgres://app:hunter2@db/shop")
        yield

    with pytest.raises(ConfigurationError, match="lifespan raised OSError: no route") as raised:
        serve(payer(), lifespan=lifespan)
    assert "hunter2" not in str(raised.value)
    with pytest.raises(TypeError, match="no arguments"):
        App([payer()], lifespan=lambda app: None)


def test_tests_get_the_apps_deps_or_give_their_own():
    life, agent = [], payer()
    App([agent], lifespan=bank(life))
    with in_memory(agent, deps=SimpleNamespace(limit=1000, prompt="", loop=None)):
        assert (agent.run("go").status, life) == ("completed", [])
    with in_memory(agent):
        assert agent.run("go").interrupted
    assert life == ["opened", "closed"]
    assert limit(ScriptedContext(limit, deps=SimpleNamespace(limit=7))) == 7
