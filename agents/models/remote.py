"""A model behind an HTTP API. A subclass names its provider and its format."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, ClassVar

import msgspec
from msgspec import structs

from interlock.agents.checks import check_flag
from interlock.models.endpoint import ApiKey, Endpoint, Provider, connection_error, fell_silent
from interlock.models.event_source import EventSource
from interlock.models.formats.arguments import read_call
from interlock.models.formats.common import Format
from interlock.models.meter import Consumption, Meter, running_meter
from interlock.models.prices import Price, Tariff
from interlock.models.prompt import Json, Prompt
from interlock.models.quirks.concessions import Bargain, Dialect
from interlock.models.quirks.endings import token_limits
from interlock.models.quirks.failures import Rejection, error_in
from interlock.models.quirks.think_tags import AnswerOnly, without_reasoning
from interlock.schemas.codec import UNREADABLE, encode
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.messages import LLMResponse, Message, ToolSpec

_SET_BY_THE_RUNTIME = frozenset(
    {"messages", "system", "input", "instructions", "tools", "stream", "stream_options", "n", "max_retries"}
    | {"previous_response_id", "conversation", "background"}
)
_AT_ONCE = 64
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")

_decode_object = msgspec.json.Decoder(Json).decode


class _Unreadable(Exception):
    """What came is not a reply. If it is `garbled`, the next may be."""

    def __init__(self, error: Exception, *, garbled: bool) -> None:
        what = "a garbled reply ({})" if garbled else "something that is not a model's reply ({}); check base_url"
        super().__init__(f"sent {what.format(error)}")
        self.garbled = garbled


class RemoteModel:
    _provider: ClassVar[Provider]
    _format: ClassVar[Format]
    _valid_id: ClassVar[re.Pattern[str]]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: ApiKey = None,
        price: Price | None = None,
        stream: bool = True,
        timeout: float = 600,
        extra_headers: Mapping[str, str] | None = None,
        extra_query: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        """
        Args:
            model: The model's name on the server.
            base_url: Defaults to `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL`, then to the provider.
            api_key: The key, or a function that is asked for it at each call. Defaults to `OPENAI_API_KEY` or
                `ANTHROPIC_API_KEY`, unless `base_url` is another remote server.
            price: Replaces the provider's list price.
            stream: False asks for every reply in one piece.
            timeout: The seconds of silence after which a call fails.
            extra_headers: Sent with every request.
            extra_query: Added to the address of every request.
            **options: Fields of every request.
        """
        name = type(self).__name__
        self.model = model.strip()
        if not self.model:
            raise ConfigurationError(f"{name} needs the name of a model")
        self._endpoint = endpoint = Endpoint(
            self._provider,
            name,
            self.model,
            base_url=base_url,
            api_key=api_key,
            timeout=timeout,
            headers={**options.pop("default_headers", {}), **(extra_headers or {})},  # as the SDKs' clients name them
            query={**options.pop("default_query", {}), **(extra_query or {})},
        )
        check_flag(f"{name}.stream", stream)
        self._streams = stream
        options |= options.pop("extra_body", None) or {}
        if reserved := sorted(_SET_BY_THE_RUNTIME.intersection(options)):
            raise ConfigurationError(f"Interlock sets {', '.join(reserved)} itself; remove it from {name}(...)")
        defaults = self._default_options()
        self._options = {key: value for key, value in (defaults | options).items() if value or key not in defaults}
        self._tariff = Tariff(self.model, endpoint.url, price)
        self._dialect = Dialect(
            self.model,
            self._valid_id,
            results_hold_files=self._format.results_hold_files,
            is_the_makers=endpoint.is_the_makers,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    async def chat(
        self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = (), output_schema: Json | None = None
    ) -> LLMResponse:
        """Get one reply. A failure is a `ModelError` that says whether to try again."""
        *_, reply = [item async for item in self._exchange(messages, tools, output_schema, stream=False)]
        assert isinstance(reply, LLMResponse)
        return reply

    def stream(
        self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = (), output_schema: Json | None = None
    ) -> AsyncIterator[str | LLMResponse]:
        """Yield the answer's text as it is written, and then what `chat` would have returned."""
        if self._streams:
            return self._exchange(messages, tools, output_schema, stream=True)

        async def whole() -> AsyncIterator[LLMResponse]:
            yield await self.chat(messages, tools=tools, **{"output_schema": output_schema} if output_schema else {})

        return whole()

    def _default_options(self) -> Json:
        return {}

    def _explained(self, rejection: Rejection) -> Rejection:
        return rejection

    async def _exchange(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], output_schema: Json | None, *, stream: bool
    ) -> AsyncIterator[str | LLMResponse]:
        await self._endpoint.ready()
        options, key = self._options | {"model": self.model}, await self._endpoint.key()
        wanted = Prompt(options=options, messages=messages, tools=tools, output_schema=output_schema, stream=stream)
        bargain, outer = Bargain(self._dialect, wanted), running_meter.get()
        # A call that a tool or a hook makes has no meter around it, and is its tenant's all the same.
        meter = outer or Meter(messages, tools, self)
        try:
            while True:
                used = Consumption(self._tariff, meter)
                try:
                    async with aclosing(self._attempt(bargain.prompt, key, used)) as items:
                        async for item in items:
                            yield item if isinstance(item, str) else bargain.settled(item)
                    return
                except (asyncio.CancelledError, GeneratorExit):
                    used.abandoned = True
                    raise
                except connection_error() as error:
                    used.abandoned = used.accepted or fell_silent(error)
                    what = f"did not answer: {type(error).__name__}: {error}"
                    raise ModelError(self._endpoint.says(what, key), retryable=True) from None
                except _Unreadable as error:
                    used.abandoned = error.garbled
                    raise ModelError(self._endpoint.says(str(error), key), retryable=error.garbled) from None
                except Rejection as rejection:
                    if used.size or not bargain.concede(rejection):
                        raise self._endpoint.rejected(self._explained(rejection), key) from None
        finally:
            if outer is None:
                meter.put_on_tab()

    def _written(self, prompt: Prompt) -> tuple[bytes, list[object]]:
        request = self._format.write(prompt)
        return encode(request), token_limits(request)

    async def _attempt(self, prompt: Prompt, key: str, used: Consumption) -> AsyncGenerator[str | LLMResponse]:
        body, limits = self._written(prompt)
        response = await self._endpoint.post(self._format.path, body, key)
        del body  # as large as the conversation, and the reply may take minutes
        used.accepted = True
        async with response:
            if "text/event-stream" in response.headers.get("content-type", "").lower():
                source, assembly = EventSource(response), self._format.assembly()
                answer = AnswerOnly(opened=self._dialect.opens_reasoning)
                used.reported = lambda: self._format.read_usage(assembly.body())
                try:
                    # However the stream ends, only its finish reason tells whether the reply is complete.
                    while not source.finished:
                        for decoded in self._decode_all(await source.read(), used):
                            if decoded and (text := assembly.add(decoded)) and (text := answer.take(text)):
                                yield text
                            if decoded is None or decoded.get("type") in _LAST_EVENTS:
                                await source.finish()
                                break
                        decoded = None  # not held while the next is awaited
                    reply = self._reply(assembly.body(), limits, prompt.tools, used)
                except UNREADABLE as error:
                    raise _Unreadable(error, garbled=True) from None
            else:
                data = await response.read()
                try:
                    reply = self._reply(self._decode(data.decode(), used), limits, prompt.tools, used)
                except UNREADABLE as error:
                    # A gateway sends spaces while it waits, and may then send nothing or half a body.
                    broke_off = not isinstance(error, msgspec.ValidationError) and data.lstrip()[:1] in b"{"
                    raise _Unreadable(error, garbled=broke_off) from None
        used.answered = True
        yield reply

    def _decode_all(self, events: list[bytes], used: Consumption) -> Iterator[Json | None]:
        """None is the end."""
        done = 0
        while done < len(events):
            plain, count = self._format.plain_text(events[done : done + _AT_ONCE])
            if plain is not None:
                used.add(plain)
                yield plain
            else:
                yield None if events[done] == b"[DONE]" else self._decode(events[done].decode(errors="replace"), used)
            done += count or 1

    def _decode(self, data: str, used: Consumption) -> Json:
        body = _decode_object(self._format.inline_arguments.quoted(data))
        if error := error_in(body):
            raise Rejection(None, error)
        used.add(body)
        return body

    def _reply(self, body: Json, limits: list[object], tools: Sequence[ToolSpec], used: Consumption) -> LLMResponse:
        usage = used.finish(self._format.read_usage(body))
        reply = self._format.read(body)
        calls = tuple(read_call(call, tools) for call in reply.tool_calls)
        truncated = reply.truncated or bool(calls and usage and usage.output_tokens in limits)
        return without_reasoning(structs.replace(reply, tool_calls=calls, usage=usage, truncated=truncated))
