"""The scripted agent that every system runs: prompts, model, tools and guardrails.

A prompt is "<job> <task> <size> [<seconds>]", so the model needs no state and any process can play any turn.
"""

import asyncio
import base64
import functools
import random
from typing import Any, NamedTuple

from .tally import TALLY

GATED_TOOL = "release"


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]


def gated_prompt(job: int) -> str:
    return f"{job} release 1"


def loop_prompt(job: int, turns: int) -> str:
    return f"{job} read {turns}"


def slow_prompt(job: int, seconds: float) -> str:
    return f"{job} think {seconds}"


def slow_loop_prompt(job: int, turns: int, seconds: float) -> str:
    return f"{loop_prompt(job, turns)} {seconds}"


def release_arguments(job: int) -> dict[str, Any]:
    return {"job": job, "service": "billing"}


def release_note(job: int, service: str) -> str:
    return f"released {service} for {job}"


@functools.cache
def page(number: int) -> str:
    """1 KB of random text, different on each page, so that no store gains by spotting repeats."""
    return base64.b64encode(random.Random(number).randbytes(768)).decode()


def answer(job: int, results: int, latest: str) -> str:
    """Quotes the last message, so a right answer shows that the tool's result reached the model."""
    return f"{job} finished after {results}: {latest[:40]}"


def reply(prompt: str, messages: int, latest: str) -> Call | str:
    """The model's next move in a conversation of `messages` messages, of which `latest` is the last."""
    number, task, size, *_ = prompt.split()
    job, results = int(number), messages // 2
    TALLY.model_calls[job] += 1
    if task == "release" and results == 0:
        return Call(f"call-{job}", GATED_TOOL, release_arguments(job))
    if task == "read" and results < int(size):
        return Call(f"call-{job}-{results}", "read", {"job": job, "number": results})
    return answer(job, results, latest)


async def think(prompt: str) -> None:
    """Take as long as a slow prompt asks for."""
    _, task, *numbers = prompt.split()
    if task == "think" or len(numbers) > 1:
        with TALLY.slow_call():
            await asyncio.sleep(float(numbers[-1]))


def release(job: int, service: str) -> str:
    TALLY.tool_starts(job)
    return release_note(job, service)


def read(job: int, number: int) -> str:
    TALLY.tool_starts(job)
    return page(number)


def execute(name: str, arguments: dict[str, Any]) -> str:
    return release(**arguments) if name == GATED_TOOL else read(**arguments)


def input_passes(text: str) -> bool:
    TALLY.inputs_checked[int(text.partition(" ")[0])] += 1
    return "password" not in text


def output_passes(text: str) -> bool:
    TALLY.outputs_checked[int(text.partition(" ")[0])] += 1
    return "password" not in text
