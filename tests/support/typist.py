"""A model that streams, and reading what it sends."""

import asyncio

from interlock import LLMResponse


class Typist:
    """Streams its pieces. At an event among them it waits for that to be set."""

    def __init__(self, *pieces):
        self.pieces = pieces

    async def chat(self, messages, *, tools):
        return LLMResponse(content="".join(piece for piece in self.pieces if isinstance(piece, str)))

    async def stream(self, messages, *, tools):
        for piece in self.pieces:
            if isinstance(piece, str):
                yield piece
            else:
                assert await asyncio.to_thread(piece.wait, 20)
        yield await self.chat(messages, tools=tools)


def typed(events):
    return "".join(event.text for event in events if event.kind == "delta")


def through(events, kind):
    """Reads up to and including the first event of a kind."""
    seen = [next(events)]
    while seen[-1].kind != kind:
        seen.append(next(events))
    return seen
