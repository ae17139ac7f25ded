"""A model behind an HTTP API. A subclass names its provider and its format."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, ClassVar

from interlock.agents.checks import check_flag
from interlock.models.body import Body
from interlock.models.endpoint import ApiKey, Endpoint, Provider, connection_error, fell_silent
from interlock.models.formats.common import Format
from interlock.models.meter import Consumption, Meter, running_meter
from interlock.models.prices import Price, Tariff
from interlock.models.prompt import Json, Prompt
from interlock.models.quirks.concessions import Bargain, Dialect
from interlock.models.quirks.endings import token_limits
from interlock.models.quirks.failures import Rejection
from interlock.models.reading import Reading, StreamReading, Unreadable
from interlock.schemas.codec import encode
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.messages import LLMResponse, Message, ToolSpec

_SET_BY_THE_RUNTIME = frozenset(
    {"messages", "system", "input", "instructions", "tools", "stream", "stream_options", "n", "max_retries"}
    | {"previous_response_id", "conversation", "background"}
)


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
        await self._tariff.ready()
        key, outer = await self._endpoint.key(), running_meter.get()
        self._options["model"] = self.model
        wanted = Prompt(
            options=self._options, messages=messages, tools=tools, output_schema=output_schema, stream=stream
        )
        bargain = Bargain(self._dialect, wanted)
        # A call that a tool or a hook makes has no meter around it, and is its tenant's all the same.
        meter, reply = outer or Meter(messages, tools, self), None
        try:
            while reply is None:
                used = Consumption(self._tariff, meter)
                try:
                    body, reading = await self._post(bargain.prompt, key, used)
                    with body:
                        if not isinstance(reading, StreamReading):
                            reply = reading.whole(await body.read_all())
                            break
                        while not reading.has_ended:
                            for text in reading.take(await body.read()):
                                yield text
                        await body.skip_rest()
                        reply = reading.finish()
                except (asyncio.CancelledError, GeneratorExit):
                    used.abandoned = True
                    raise
                except (connection_error(), Unreadable, Rejection) as error:
                    if not isinstance(error, Rejection) or used.size or not bargain.concede(error):
                        raise self._failure(error, key, used) from None
            yield bargain.settled(reply)
        finally:
            if outer is None:
                meter.put_on_tab()

    async def _post(self, prompt: Prompt, key: str, used: Consumption) -> tuple[Body, Reading]:
        request = self._format.write(prompt)
        encoded, terms = encode(request), (self._format, prompt.tools, token_limits(request), used)
        del request  # as large as the conversation, and the reply may take minutes to begin
        body = await self._endpoint.post(self._format.path, encoded, key)
        used.accepted = True
        if body.is_event_stream:
            return body, StreamReading(*terms, in_reasoning=self._dialect.opens_reasoning)
        return body, Reading(*terms)

    def _failure(self, error: Exception, key: str, used: Consumption) -> ModelError:
        if isinstance(error, Rejection):
            return self._endpoint.rejected(self._explained(error), key)
        if isinstance(error, Unreadable):
            used.abandoned = error.garbled
            return ModelError(self._endpoint.says(str(error), key), retryable=error.garbled)
        used.abandoned = used.accepted or fell_silent(error)
        return ModelError(self._endpoint.says(f"did not answer: {type(error).__name__}: {error}", key), retryable=True)
