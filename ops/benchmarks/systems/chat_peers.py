"""The chat turn on two peers, which keep their state in memory, and on no runtime at all."""

import os
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any

import aiohttp
import msgspec

from .. import chat, script
from ..options import Seat

# Takes a job and its messages, and gives the streamed answer.
Turn = Callable[[int, list[Any]], Awaitable[str]]


def langchain() -> Turn:
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    model = ChatOpenAI(model="local", base_url=chat.model_url(), api_key=lambda: "none")
    gate = HumanInTheLoopMiddleware({"release": True})
    agent: Any = create_agent(
        model, [chat.release, *chat.other_tools()], middleware=[gate], checkpointer=InMemorySaver()
    )

    async def turn(job: int, messages: list[Any]) -> str:
        config, pieces = {"configurable": {"thread_id": str(job)}}, []
        for given in ({"messages": messages}, Command(resume={"decisions": [{"type": "approve"}]})):
            stream = agent.astream(given, config, stream_mode="messages")
            pieces += [piece.text async for piece, _ in stream if piece.type != "tool"]
        return "".join(pieces)

    return turn


def openai_agents() -> Turn:
    import openai
    from agents import Agent, OpenAIChatCompletionsModel, Runner, RunState, function_tool

    os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
    model = OpenAIChatCompletionsModel("local", openai.AsyncOpenAI(base_url=chat.model_url(), api_key="none"))
    tools: list[Any] = [function_tool(chat.release, needs_approval=True), *map(function_tool, chat.other_tools())]
    agent = Agent("chat", model=model, tools=tools)

    async def turn(job: int, messages: list[Any]) -> str:
        result = Runner.run_streamed(agent, messages)
        async for _ in result.stream_events():
            pass
        state = await RunState.from_string(agent, result.to_state().to_string())
        state.approve(state.get_interruptions()[0])
        raw: list[Any] = [
            getattr(event, "data", None) async for event in Runner.run_streamed(agent, state).stream_events()
        ]
        return "".join(each.delta for each in raw if each and each.type == "response.output_text.delta")

    return turn


def floor() -> Turn:
    """The two calls, read as they come. Nothing is stored, gated or passed on."""
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def ask(messages: list[Any]) -> str:
        pieces, rest, body = [], b"", msgspec.json.encode({"messages": messages, "stream": True})
        async with session.post(f"{chat.model_url()}/chat/completions", data=body) as response:
            async for data in response.content.iter_any():
                *events, rest = (rest + data).split(b"\n\n")
                for event in events:
                    if event != b"data: [DONE]" and (choices := msgspec.json.decode(event[6:])["choices"]):
                        pieces.append(choices[0]["delta"].get("content") or "")
        return "".join(pieces)

    async def turn(job: int, messages: list[Any]) -> str:
        await ask(messages)
        return await ask([*messages, {"role": "tool", "content": await chat.release(**script.release_arguments(job))}])

    return turn


async def connect(seat: Seat) -> SimpleNamespace:
    peers = {"langchain": langchain, "agents-memory": openai_agents, "floor": floor}
    return SimpleNamespace(turn=peers[seat.system]())
