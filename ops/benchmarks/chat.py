"""The chat turn that every system is given. As a program, with a port and a count, it is the model's server."""

import asyncio
import os
import random
import sys
from collections.abc import Callable
from typing import Any

import msgspec
import uvloop

from . import script

PIECES = [f"word{n % 50} " if n % 12 < 11 else "end. " for n in range(200)]
ANSWER = "".join(PIECES)
GAP = 0.005
ENDS_WITHIN = 40  # seconds, for answers that have met in the middle; one core cannot end thousands a second
_USAGE = {"prompt_tokens": 900, "completion_tokens": len(PIECES), "total_tokens": 900 + len(PIECES)}


def model_url() -> str:
    return os.environ["BENCH_MODEL_URL"]


def earlier_messages(count: int) -> list[dict[str, Any]]:
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"message {n} " + "lorem ipsum " * 30} for n in range(count)]


async def release(job: int, service: str) -> str:
    """Release a service."""
    return script.release(job, service)


def other_tools() -> list[Callable[..., str]]:
    def lookup(number: int) -> Callable[..., str]:
        def find(service: str, region: str = "eu", limit: int = 10) -> str:
            """Look a service up in one of the inventories, and describe its recent state."""
            return service

        find.__name__ = f"lookup_{number}"
        return find

    return list(map(lookup, range(19)))


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _event(delta: dict[str, Any] | None, finish: str | None = None, **more: object) -> bytes:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    body = {"id": "chatcmpl-1", "created": 1, "model": "local", "object": "chat.completion.chunk", "choices": choices}
    return _chunk(b"data: " + msgspec.json.encode(body | more) + b"\n\n")


_TEXT = [_event({"role": "assistant", "content": ""}), *(_event({"content": each}) for each in PIECES)]
_END = _event(None, usage=_USAGE) + _chunk(b"data: [DONE]\n\n") + _chunk(b"")


async def _answer(last: dict[str, Any], writer: asyncio.StreamWriter, meeting: asyncio.Barrier | None) -> None:
    """Asks for a release, and after its result writes the answer a piece at a time."""
    writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
    if last["role"] != "tool":
        arguments = msgspec.json.encode(script.release_arguments(int(last["content"]))).decode()
        call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "release", "arguments": arguments}}
        writer.write(_event({"role": "assistant", "tool_calls": [call]}) + _event({}, "tool_calls") + _END)
        return
    if meeting is not None:
        writer.write(b"".join(_TEXT[:100]))
        await meeting.wait()
        await asyncio.sleep(random.uniform(0, ENDS_WITHIN))
        writer.write(b"".join(_TEXT[100:]))
    for piece in () if meeting else _TEXT:
        writer.write(piece)
        await asyncio.sleep(GAP)
    writer.write(_event({}, "stop") + _END)


async def _serve(port: int, together: int) -> None:
    meeting = asyncio.Barrier(together) if together else None

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                size = int(head.partition(b"content-length:")[2].split()[0])
                await _answer(msgspec.json.decode(await reader.readexactly(size))["messages"][-1], writer, meeting)
        except (asyncio.IncompleteReadError, ConnectionError, RuntimeError):
            writer.close()

    await (await asyncio.start_server(converse, "127.0.0.1", port, backlog=16384)).serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), int(sys.argv[2])))
