"""The real frameworks, with scripted models."""

import asyncio
import enum
import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated, TypedDict

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.runtime import Runtime
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel, SecretStr
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from interlock import Approve, Reject
from tests.support.kit import stored
from tests.support.waiting import until

THREAD = {"configurable": {"thread_id": "t"}}


class Currency(enum.Enum):
    EUR = "EUR"
    USD = "USD"


class Paid(BaseModel):
    cents: int
    currency: Currency


class State(TypedDict, total=False):
    paid: list


def graph_of(node, state=State, **options):
    return StateGraph(state).add_node("node", node, **options).add_edge(START, "node").compile(InMemorySaver())


@pytest.mark.parametrize("replay", ["interrupt", "retry"])
def test_a_replayed_node_does_not_refund_twice(desk, replay):
    refunds, seen = [], []

    @desk.gate.guard
    def refund(cents: int, config: RunnableConfig, runtime: Runtime | None = None) -> Paid:
        refunds.append(cents)
        return Paid(cents=cents, currency=Currency.EUR)

    def node(state, config: RunnableConfig, runtime: Runtime):
        seen.append([refund(40, config, runtime), refund(40, config, runtime)])
        if replay == "interrupt":
            interrupt("anything else?")
        elif len(seen) == 1:
            raise ConnectionError

    graph = graph_of(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    desk.deciding(lambda: graph.invoke({}, THREAD), True, Approve({"cents": 4}))
    if replay == "interrupt":
        desk.deciding(lambda: graph.invoke(Command(resume="no"), THREAD))
    assert desk.asked[0].arguments == {"cents": 40}
    assert refunds == [40, 4]
    assert seen == [[Paid(cents=40, currency="EUR"), Paid(cents=4, currency="EUR")]] * 2

    desk.deciding(lambda: graph.invoke({}, THREAD), True, True)  # the thread's next turn is no replay
    assert refunds == [40, 4, 40, 40]


def test_a_function_that_interrupts_needs_a_new_approval_to_start_again(desk):
    @desk.gate.guard
    async def refund():
        return interrupt("sure?")

    async def node(state):
        return {"paid": [await refund()]}

    graph = graph_of(node)
    desk.deciding(lambda: asyncio.run(graph.ainvoke({}, THREAD)), True)
    assert desk.deciding(lambda: asyncio.run(graph.ainvoke(Command(resume="yes"), THREAD)), True) == {"paid": ["yes"]}


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def wants(call_id, arguments):
    return AIMessage("", tool_calls=[{"name": "refund", "args": arguments, "id": call_id}])


def langchain_agent(desk, ran, *, sync):
    @tool
    def refund(cents: int, pin: SecretStr, runtime: ToolRuntime, currency: Currency = Currency.EUR) -> str:
        """Refund."""
        ran.append([cents, currency.name, pin.get_secret_value(), runtime.tool_call_id])
        return f"refunded {cents} with {pin.get_secret_value()}"

    def converse(call_id, arguments):
        model = Scripted(messages=iter([wants(call_id, arguments), "bye"]))
        agent, start = create_agent(model, [refund], middleware=[desk.gate.langchain()]), {"messages": ["go"]}
        return (agent.invoke(start) if sync else asyncio.run(agent.ainvoke(start)))["messages"][-2].content

    return converse


def pydantic_agent(desk, ran):
    def refund(ctx: pydantic_ai.RunContext, cents: int, pin: SecretStr, currency: Currency = Currency.EUR) -> str:
        ran.append([cents, currency.name, pin.get_secret_value(), ctx.tool_call_id])
        return f"refunded {cents} with {pin.get_secret_value()}"

    def converse(call_id, arguments):
        async def model(messages, info):
            last = messages[-1].parts[-1]
            part = ToolCallPart("refund", arguments, call_id) if len(messages) == 1 else TextPart(str(last.content))
            return ModelResponse([part])

        agent = pydantic_ai.Agent(FunctionModel(model), tools=[refund], capabilities=[desk.gate.pydantic_ai()])
        return asyncio.run(agent.run("go")).output

    return converse


@pytest.fixture
def openai_agent(desk):
    """In a process of its own, since this one's `agents` is the checkout's folder."""
    started = []

    def start(ran):
        command = [sys.executable, Path(__file__).with_name("openai_agent.py")]
        process = subprocess.Popen(command, env=desk.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        started.append(process)

        def converse(call_id, arguments):
            print(json.dumps([call_id, arguments]), file=process.stdin, flush=True)
            said, ran[:] = json.loads(process.stdout.readline())
            return said

        return converse

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize("framework", ["langchain", "langchain-async", "pydantic-ai", "openai-agents"])
def test_middleware_edits_rejects_and_replays(desk, openai_agent, framework):
    ran, wish = [], {"cents": 4000, "pin": "dummy-pin"}
    converse = {
        "langchain": lambda: langchain_agent(desk, ran, sync=True),
        "langchain-async": lambda: langchain_agent(desk, ran, sync=False),
        "pydantic-ai": lambda: pydantic_agent(desk, ran),
        "openai-agents": lambda: openai_agent(ran),
    }[framework]()

    first = desk.pool.submit(converse, "call_x7Kp2mQ1", wish)
    until(lambda: first.done() or desk.client.pending())
    assert not first.done(), first.result()
    shown = desk.client.pending()[0].arguments
    assert shown == {"cents": 4000, "currency": "EUR", "pin": shown["pin"]}
    desk.decide(Approve(shown | {"cents": 40, "currency": "USD"}))
    assert first.result(30).startswith("refunded 40 with dummy-pin\n\nAn approver changed")

    assert desk.deciding(lambda: converse("call_x7Kp2mQ1", wish)).startswith("refunded 40 with ")
    assert "too much 💸" in desk.deciding(lambda: converse("call_x7Kp2mQ2", wish), Reject("too much 💸"))
    assert "cents" in desk.deciding(lambda: converse("call_x7Kp2mQ3", wish | {"cents": "4000"}))
    assert "pim" in desk.deciding(lambda: converse("call_x7Kp2mQ4", wish | {"pim": "dummy-typo"}))
    assert ran == [[40, "USD", "dummy-pin", "call_x7Kp2mQ1"]]
    assert "dummy-" not in repr(stored(desk.served.fleet))


def test_the_agents_sdk_keeps_its_output_types_errors_and_timeouts(desk, openai_agent):
    converse = openai_agent([])
    assert "too much" in desk.deciding(lambda: converse("call_x7Kp2mQ3", {"cents": 9}), Reject("too much"))
    assert desk.deciding(lambda: converse("call_x7Kp2mQ4", {"cents": 9}), Approve({"cents": 1})) == '{"cents":1}'
    assert converse("call_x7Kp2mQ4", {"cents": 9}) == '{"cents":1}'
    assert (
        desk.deciding(lambda: converse("call_x7Kp2mQ1", {"cents": 0, "pin": "dummy"}), True)
        == "sorry: ZeroDivisionError"
    )
    until(lambda: desk.client.get(desk.asked[-1].run_id).stop_reason == "tool_error")
    assert "timed out" in desk.deciding(lambda: converse("call_x7Kp2mQ2", {"cents": -1, "pin": "dummy"}), True)
    assert until(desk.client.pending)[0].kind == "in_doubt"


def test_a_tool_node_replays_a_command_and_sends_no_injected_state(desk):
    class Till(MessagesState):
        paid: Paid

    ran = []

    @tool
    def refund(paid: Paid, state: Annotated[dict, InjectedState]) -> Command:
        """Refund."""
        ran.append(len(state["messages"]))
        return Command(update={"paid": paid, "messages": [ToolMessage("ok", tool_call_id="call_x7Kp2mQ1")]})

    def play():
        graph = StateGraph(Till).add_node(desk.gate.tool_node([refund])).add_edge(START, "tools").compile()
        state = graph.invoke({"messages": [wants("call_x7Kp2mQ1", {"paid": {"cents": 1, "currency": "USD"}})]})
        return state["paid"], state["messages"][-1].content

    assert desk.deciding(play, True) == desk.deciding(play) == (Paid(cents=1, currency="USD"), "ok")
    assert (ran, list(desk.asked[0].arguments)) == ([1], ["paid"])


def test_defaults_that_a_schema_cannot_give_back_stay_the_tools_own(desk):
    key = SecretStr("dummy-default")

    @tool
    def refund(cents: int, note: str = None, key: SecretStr = key) -> str:  # noqa: RUF013
        """Refund."""
        return f"{cents} {note} {key.get_secret_value() == 'dummy-default'}"

    graph = StateGraph(MessagesState).add_node(desk.gate.tool_node([refund])).add_edge(START, "tools").compile()
    edit = Approve({"cents": 2, "note": None})
    state = desk.deciding(lambda: graph.invoke({"messages": [wants("call_x7Kp2mQ1", {"cents": 1})]}), edit)
    assert desk.asked[0].arguments == {"cents": 1, "note": None}
    assert state["messages"][-1].content.startswith("2 None True")


def test_pydantic_ai_gets_a_model_and_replays_one(desk):
    ran = []

    def refund(paid: Paid) -> Paid:
        ran.append(paid)
        return paid

    async def model(messages, info):
        call = ToolCallPart("refund", '{"cents": 1, "currency": "USD"}', "call_x7Kp2mQ1")
        return ModelResponse([call if len(messages) == 1 else TextPart(repr(messages[-1].parts[-1].content))])

    def play():
        agent = pydantic_ai.Agent(FunctionModel(model), tools=[refund], capabilities=[desk.gate.pydantic_ai()])
        return asyncio.run(agent.run("go")).output

    edited = Paid(cents=2, currency="EUR")
    assert desk.deciding(play, Approve(edited.model_dump(mode="json"))) == desk.deciding(play) == repr(edited)
    assert ran == [edited]


@pytest.mark.parametrize("call_id", ["call_0", "functions.refund:0"])
@pytest.mark.parametrize("framework", ["langchain", "pydantic-ai"])
def test_an_id_that_a_server_uses_again_in_another_conversation_is_a_new_call(desk, framework, call_id):
    ran = []
    converse = langchain_agent(desk, ran, sync=True) if framework == "langchain" else pydantic_agent(desk, ran)
    for _ in range(2):
        desk.deciding(lambda: converse(call_id, {"cents": 40, "pin": "dummy"}), True)
    assert len(ran) == 2
