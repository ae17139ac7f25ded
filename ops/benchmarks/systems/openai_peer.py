"""The OpenAI Agents SDK. It has no store, so the paused state and the answer go to Redis; turns are not saved."""

import json
from typing import Any, NoReturn

import agents
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from redis.asyncio import Redis

from .. import script
from ..options import Seat


class ScriptedModel(agents.Model):
    async def get_response(self, system_instructions: Any, input: Any, *_: Any, **__: Any) -> agents.ModelResponse:
        move = script.reply(input[0]["content"], len(input), input[-1].get("output", ""))
        item: ResponseOutputMessage | ResponseFunctionToolCall
        if isinstance(move, str):
            text = ResponseOutputText(type="output_text", text=move, annotations=[])
            item = ResponseOutputMessage(type="message", id="1", role="assistant", status="completed", content=[text])
        else:
            arguments = json.dumps(move.arguments)
            item = ResponseFunctionToolCall(type="function_call", call_id=move.id, name=move.name, arguments=arguments)
        return agents.ModelResponse(output=[item], usage=agents.Usage(), response_id=None)

    def stream_response(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("no workload streams")


@agents.function_tool(needs_approval=True)
async def release(job: int, service: str) -> str:
    return script.release(job, service)


@agents.function_tool
async def read(job: int, number: int) -> str:
    return script.read(job, number)


@agents.input_guardrail(run_in_parallel=False)
async def check_input(context: Any, agent: Any, text: Any) -> agents.GuardrailFunctionOutput:
    return agents.GuardrailFunctionOutput(output_info=None, tripwire_triggered=not script.input_passes(text))


@agents.output_guardrail
async def check_output(context: Any, agent: Any, text: Any) -> agents.GuardrailFunctionOutput:
    return agents.GuardrailFunctionOutput(output_info=None, tripwire_triggered=not script.output_passes(text))


class OpenAISession:
    def __init__(self, seat: Seat) -> None:
        self.store = Redis.from_url(seat.url)
        self.max_turns = seat.shape.turns + 1
        self.agent = agents.Agent(
            name="bench",
            model=ScriptedModel(),
            tools=[release, read],
            input_guardrails=[check_input],
            output_guardrails=[check_output],
        )

    async def run_to_pause(self, job: int, prompt: str) -> dict[str, Any]:
        result = await agents.Runner.run(self.agent, prompt)
        await self.store.set(f"paused:{job}", json.dumps(result.to_state().to_json()))
        (pending,) = result.interruptions
        return dict(json.loads(pending.arguments or "{}"))

    async def approve(self, job: int) -> str:
        saved: Any = await self.store.get(f"paused:{job}")
        state = await agents.RunState.from_json(self.agent, json.loads(saved))
        (pending,) = state.get_interruptions()
        state.approve(pending)
        return await self._save(job, await agents.Runner.run(self.agent, state))

    async def run_to_end(self, job: int, prompt: str) -> str:
        return await self._save(job, await agents.Runner.run(self.agent, prompt, max_turns=self.max_turns))

    async def _save(self, job: int, result: agents.RunResult) -> str:
        await self.store.set(f"answer:{job}", result.final_output)
        return str(result.final_output)


async def connect(seat: Seat) -> OpenAISession:
    agents.set_tracing_disabled(True)
    return OpenAISession(seat)
