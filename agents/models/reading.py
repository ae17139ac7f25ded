"""Reading what a server answers to one request: a whole body, or the events of a stream."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import structs

from interlock.models.event_source import EventSource
from interlock.models.formats.arguments import read_call
from interlock.models.formats.common import Assembly, Format
from interlock.models.meter import Consumption
from interlock.models.prices import Metered
from interlock.models.prompt import Json
from interlock.models.quirks.failures import Rejection, error_in
from interlock.models.quirks.think_tags import AnswerOnly, without_reasoning
from interlock.schemas.codec import UNREADABLE
from interlock.schemas.messages import LLMResponse, ToolSpec

_AT_ONCE = 64
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")

_decode_object = msgspec.json.Decoder(Json).decode


class Unreadable(Exception):
    """What came is not a reply. If it is `garbled`, the next may be."""

    def __init__(self, error: Exception, *, garbled: bool) -> None:
        what = "a garbled reply ({})" if garbled else "something that is not a model's reply ({}); check base_url"
        super().__init__(f"sent {what.format(error)}")
        self.garbled = garbled


class Reading:
    """`limits` are the request's on tokens."""

    __slots__ = ("_format", "_limits", "_tools", "_used")

    def __init__(self, format: Format, tools: Sequence[ToolSpec], limits: list[object], used: Consumption) -> None:
        self._format, self._tools, self._limits, self._used = format, tools, limits, used

    def whole(self, data: bytes) -> LLMResponse:
        try:
            return self._reply(self._decode(data.decode()))
        except UNREADABLE as error:
            # A gateway sends spaces while it waits, and may then send nothing or half a body.
            broke_off = not isinstance(error, msgspec.ValidationError) and data.lstrip()[:1] in b"{"
            raise Unreadable(error, garbled=broke_off) from None

    def _decode(self, data: str) -> Json:
        body = _decode_object(self._format.inline_arguments.quoted(data))
        if error := error_in(body):
            raise Rejection(None, error)
        self._used.add(body)
        return body

    def _reply(self, body: Json) -> LLMResponse:
        usage = self._used.finish(self._format.read_usage(body))
        reply = self._format.read(body)
        calls = tuple(read_call(call, self._tools) for call in reply.tool_calls)
        truncated = reply.truncated or bool(calls and usage and usage.output_tokens in self._limits)
        reply = without_reasoning(structs.replace(reply, tool_calls=calls, usage=usage, truncated=truncated))
        self._used.answered = True
        return reply


class StreamReading(Reading):
    __slots__ = ("_answer", "_assembly", "_source", "has_ended")

    def __init__(
        self, format: Format, tools: Sequence[ToolSpec], limits: list[object], used: Consumption, *, in_reasoning: bool
    ) -> None:
        super().__init__(format, tools, limits, used)
        self.has_ended = False
        self._source = EventSource()
        self._assembly: Assembly = format.assembly()
        self._answer = AnswerOnly(opened=in_reasoning)
        used.reported = self._usage_so_far

    def take(self, received: bytes) -> Iterator[str]:
        """The answer's text in these bytes. None at all are the end."""
        self.has_ended = not received
        try:
            for event in self._decoded(self._source.take(received)):
                if event and (text := self._assembly.add(event)) and (text := self._answer.take(text)):
                    yield text
                if event is None or event.get("type") in _LAST_EVENTS:
                    self.has_ended = True
                    return
        except UNREADABLE as error:
            raise Unreadable(error, garbled=True) from None

    def finish(self) -> LLMResponse:
        """However the stream has ended, only its finish reason tells whether the reply is complete."""
        try:
            return self._reply(self._assembly.body())
        except UNREADABLE as error:
            raise Unreadable(error, garbled=True) from None

    def _decoded(self, events: list[bytes]) -> Iterator[Json | None]:
        """None is the end."""
        done = 0
        while done < len(events):
            plain, count = self._format.plain_text(events[done : done + _AT_ONCE])
            if plain is not None:
                self._used.add(plain)
                yield plain
            else:
                yield None if events[done] == b"[DONE]" else self._decode(events[done].decode(errors="replace"))
            done += count or 1

    def _usage_so_far(self) -> Metered:
        return self._format.read_usage(self._assembly.body())
