"""A model behind an HTTP API: settings, requests, streams and errors. A subclass adds the SDK and the format."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

import msgspec
from msgspec import structs

from interlock.agents.checks import check_flag, check_number
from interlock.agents.extras import import_extra
from interlock.models import failures
from interlock.models.clients import ClientPerLoop
from interlock.models.prices import Metered, Price, Tariff
from interlock.models.wire import Assembly
from interlock.schemas.codec import encode
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.messages import LLMResponse, Message, ToolSpec
from interlock.schemas.text import MASK

if TYPE_CHECKING:
    from httpx2 import Response

_SET_BY_THE_RUNTIME = frozenset({"messages", "system", "tools", "stream", "stream_options", "n", "max_retries"})
_ONLY_WITH_TOOLS = frozenset({"tool_choice", "parallel_tool_calls"})
_LONGEST_REASON = 1000
# Local servers take keys such as "x"; masking those would garble every message.
_SHORTEST_SECRET = 8

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class _StreamingRefused(ModelError):
    pass


class RemoteModel(ABC):
    provider: ClassVar[str]
    """The name of the SDK and of the extra, and the start of the environment variables."""
    _default_url: ClassVar[str]
    _path: ClassVar[str]
    _stream_fields: ClassVar[Mapping[str, Any]]
    _assembly: ClassVar[Callable[[], Assembly]]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        price: Price | None = None,
        stream: bool = True,
        timeout: float = 600,
        extra_headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        """
        Args:
            model: The model's name on the server.
            base_url: Defaults to `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL`, then to the provider.
            api_key: Defaults to `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`. Only the provider itself requires one.
            price: Replaces the provider's list price.
            stream: False asks for every reply in one piece.
            timeout: The seconds of silence after which a call fails.
            extra_headers: Sent with every request.
            **options: Fields of every request.
        """
        name, prefix = type(self).__name__, self.provider.upper()
        # These imports are slow, so they happen here and not on a worker's event loop.
        self._sdk, self._aiohttp, self._httpx, _ = (
            import_extra(module, extra=self.provider, needed_by=name)
            for module in (self.provider, "aiohttp", "httpx2", "genai_prices")
        )
        self.model = model.strip()
        if not self.model:
            raise ConfigurationError(f"{name} needs the name of a model")
        self._base_url = self._root((base_url or os.environ.get(f"{prefix}_BASE_URL") or self._default_url).strip())
        url = urlsplit(self._base_url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ConfigurationError("base_url must start with http:// or https://, as in http://localhost:8000/v1")
        self._server = url.netloc.rpartition("@")[2]
        self._api_key = (api_key or os.environ.get(f"{prefix}_API_KEY", "")).strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ConfigurationError("the API key holds a line break or a character outside ASCII; copy it again")
        check_flag(f"{name}.stream", stream)
        check_number(f"{name}.timeout", timeout)
        self._streams = stream
        self._headers = dict(extra_headers or {})
        options |= options.pop("extra_body", None) or {}
        if reserved := sorted(_SET_BY_THE_RUNTIME.intersection(options)):
            raise ConfigurationError(f"Interlock sets {', '.join(reserved)} itself; remove it from {name}(...)")
        self._options = options
        self._tariff = Tariff(self.model, self._base_url, price)
        self._clients = ClientPerLoop(partial(self._connect, timeout))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = ()) -> LLMResponse:
        """Make one request. A failure is a `ModelError` that says whether to try again."""
        request = self._request(messages, tools)
        with self._as_model_errors():
            response = await self._post(request, stream=False)
            return self._reply(self._decode(response.content))

    async def stream(
        self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = ()
    ) -> AsyncIterator[str | LLMResponse]:
        """Yield the answer's text as it is written, and then what `chat` would have returned."""
        response = None
        if self._streams:
            request = self._request(messages, tools) | dict(self._stream_fields)
            with suppress(_StreamingRefused), self._as_model_errors():
                response = await self._post(request, stream=True)
        if response is None:
            reply = await self.chat(messages, tools=tools)
            self._streams = False  # only now is it certain that the stream was the trouble
            yield reply
            return
        with self._as_model_errors():
            async with aclosing(response):
                if "text/event-stream" in response.headers.get("content-type", "").lower():
                    assembly = type(self)._assembly()
                    async for text in self._assemble(response, assembly):
                        yield text
                    body = assembly.body()
                else:
                    body = self._decode(await response.aread())
            reply = self._reply(body)
        yield reply

    async def _assemble(self, response: "Response", assembly: Assembly) -> AsyncIterator[str]:
        events = aiter(self._httpx.EventSource(response, max_event_size=None))
        async for event in events:
            if event.data.strip() == "[DONE]" or event.event == "message_stop":
                # Reading to the end frees the connection for another call. The reply is whole either way.
                with suppress(TimeoutError, self._httpx.RequestError, self._aiohttp.ClientError):
                    async with asyncio.timeout(1):
                        await anext(events, None)
                return
            if event.data.strip() and (text := assembly.add(self._decode(event.data))):
                yield text
        if not assembly.finished:
            raise self._error("ended its stream in the middle of the reply", retryable=True)

    def _root(self, base_url: str) -> str:
        return base_url.rstrip("/")

    @abstractmethod
    def _sdk_client(self, **settings: Any) -> Any: ...

    @abstractmethod
    def _write(self, options: dict[str, Any], messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, Any]:
        """The request's body."""

    @abstractmethod
    def _read(self, body: dict[str, Any]) -> tuple[LLMResponse, Metered | None]: ...

    def _connect(self, timeout: float) -> Any:
        return self._sdk_client(
            base_url=self._base_url,
            api_key=self._api_key or "unused",
            default_headers=self._headers,
            timeout=self._httpx.Timeout(timeout, connect=min(timeout or 10, 10)),
            max_retries=0,  # The run's timers retry, and hold no worker while they wait.
            # The default transport slows with every open connection. 0 leaves the cap to the worker's concurrency.
            http_client=self._sdk.DefaultAioHttpClient(limits=self._httpx.Limits(max_connections=0)),
        )

    def _request(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, Any]:
        options = {name: value for name, value in self._options.items() if tools or name not in _ONLY_WITH_TOOLS}
        return self._write(options | {"model": self.model}, messages, tools)

    async def _post(self, request: dict[str, Any], *, stream: bool) -> "Response":
        # Checked here, because a process that only submits runs imports the agent and needs no key.
        if not self._api_key and self._base_url == self._default_url:
            raise ModelError(f"{self!r} needs an API key: set {self.provider.upper()}_API_KEY or pass api_key=")
        client = await self._clients.get()
        # Bytes in and out: the SDKs' typed methods walk the whole transcript in Python on every turn.
        response: Response = await client.post(
            self._path, cast_to=self._httpx.Response, content=encode(request), stream=stream
        )
        return response

    def _decode(self, data: bytes | str) -> dict[str, Any]:
        body = _decode_object(data)
        if error := body.get("error") or (body.get("object") == "error" and body):
            raise self._error(f"reported an error: {failures.reason_of(error)}", retryable=failures.may_pass(error))
        return body

    def _reply(self, body: dict[str, Any]) -> LLMResponse:
        reply, metered = self._read(body)
        return structs.replace(reply, usage=None if metered is None else self._tariff.usage(metered))

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            status, body = error.status_code, error.body
            raise self._error(
                f"answered {status}: {failures.reason_of(body) or error.response.reason_phrase}",
                retryable=failures.is_transient(status) and not failures.is_out_of_credit(body),
                wait=failures.retry_after(error.response.headers),
                kind=_StreamingRefused if failures.refuses_streaming(status, body) else ModelError,
            ) from None
        except (self._sdk.APIConnectionError, self._httpx.RequestError, self._aiohttp.ClientError) as error:
            cause = error.__cause__ or error
            raise self._error(f"did not answer: {type(cause).__name__}: {cause}", retryable=True) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._error(f"sent something that is not a model's reply ({error}); check base_url") from None

    def _error(
        self, what: str, *, retryable: bool = False, wait: float | None = None, kind: type[ModelError] = ModelError
    ) -> ModelError:
        for secret in (self._api_key, *self._headers.values()):
            if len(secret) >= _SHORTEST_SECRET:
                what = what.replace(secret, MASK)
        what = " ".join(what.split())[:_LONGEST_REASON]
        return kind(f"{self.model} at {self._server} {what}", retryable=retryable, retry_after=wait)
