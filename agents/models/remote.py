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

from interlock.agents.checks import check_flag, check_number, import_extra
from interlock.models import failures
from interlock.models.clients import ClientPerLoop
from interlock.models.credentials import masked, may_have_key
from interlock.models.endings import used_every_token
from interlock.models.failures import Outlook
from interlock.models.meter import Consumption
from interlock.models.prices import Metered, Price, Tariff
from interlock.models.wire import Assembly, InlineArguments, read_call
from interlock.schemas.codec import encode
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.messages import LLMResponse, Message, ToolSpec

if TYPE_CHECKING:
    from httpx2 import Response

_SET_BY_THE_RUNTIME = frozenset({"messages", "system", "tools", "stream", "stream_options", "n", "max_retries"})
_ONLY_WITH_TOOLS = frozenset({"tool_choice", "parallel_tool_calls"})
_LONGEST_REASON = 1000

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
    _inline_arguments: ClassVar[InlineArguments]
    _write: Callable[[dict[str, Any], Sequence[Message], Sequence[ToolSpec]], dict[str, Any]]  # the request's body
    _read: Callable[[dict[str, Any]], LLMResponse]  # with its calls' arguments still as they were sent
    _read_usage: Callable[[dict[str, Any]], Metered]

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
            api_key: Defaults to `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`, unless `base_url` is another remote server.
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
        usual_url = (os.environ.get(f"{prefix}_BASE_URL") or self._default_url).strip()
        self._base_url = self._root((base_url or usual_url).strip())
        url = urlsplit(self._base_url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ConfigurationError("base_url must start with http:// or https://, as in http://localhost:8000/v1")
        self._server = url.netloc.rpartition("@")[2]
        if may_have_key(self._base_url, usual_url, self._default_url):
            api_key = api_key or os.environ.get(f"{prefix}_API_KEY")
            self._no_key = f"set {prefix}_API_KEY or pass api_key="
        else:
            self._no_key = f"pass api_key=, as {prefix}_API_KEY goes to this server only if {prefix}_BASE_URL names it"
        self._api_key = (api_key or "").strip()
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
        request, used = self._request(messages, tools), Consumption(self._tariff)
        with self._as_model_errors():
            response = await self._post(request, stream=False)
            return self._reply(self._decode(response.content.decode(), used), request, tools, used)

    async def stream(
        self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = ()
    ) -> AsyncIterator[str | LLMResponse]:
        """Yield the answer's text as it is written, and then what `chat` would have returned."""
        response = None
        if self._streams:
            request, used = self._request(messages, tools) | dict(self._stream_fields), Consumption(self._tariff)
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
                    used.reported = lambda: self._read_usage(assembly.body())
                    async for text in self._assemble(response, assembly, used):
                        yield text
                    body = assembly.body()
                else:
                    body = self._decode((await response.aread()).decode(), used)
            reply = self._reply(body, request, tools, used)
        yield reply

    async def _assemble(self, response: "Response", assembly: Assembly, used: Consumption) -> AsyncIterator[str]:
        """However the stream ends, only its finish reason tells whether the reply is complete."""
        events = aiter(self._httpx.EventSource(response, max_event_size=None))
        async for event in events:
            if event.data.strip() == "[DONE]" or event.event == "message_stop":
                # Reading to the end frees the connection for another call.
                with suppress(TimeoutError, self._httpx.RequestError, self._aiohttp.ClientError):
                    async with asyncio.timeout(1):
                        await anext(events, None)
                return
            try:
                text = assembly.add(self._decode(event.data, used)) if event.data.strip() else ""
            except msgspec.DecodeError as error:
                raise self._error(f"sent a broken event in its stream ({error})", Outlook.TRANSIENT) from None
            if text:
                yield text

    def _root(self, base_url: str) -> str:
        return base_url.rstrip("/")

    @abstractmethod
    def _sdk_client(self, **settings: Any) -> Any: ...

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
            raise ModelError(f"{self!r} needs an API key: {self._no_key}")
        client = await self._clients.get()
        # Bytes in and out: the SDKs' typed methods walk the whole transcript in Python on every turn.
        response: Response = await client.post(
            self._path, cast_to=self._httpx.Response, content=encode(request), stream=stream
        )
        return response

    def _decode(self, data: str, used: Consumption) -> dict[str, Any]:
        body = _decode_object(self._inline_arguments.quoted(data))
        if error := body.get("error") or (body.get("object") == "error" and body):
            raise self._error(f"reported an error: {failures.reason_of(error)}", failures.outlook(None, error))
        used.add(body)
        return body

    def _reply(
        self, body: dict[str, Any], request: dict[str, Any], tools: Sequence[ToolSpec], used: Consumption
    ) -> LLMResponse:
        usage = used.finish(self._read_usage(body))
        reply = self._read(body)
        calls = tuple(read_call(call, tools) for call in reply.tool_calls)
        truncated = reply.truncated or bool(calls and usage and used_every_token(request, usage.output_tokens))
        return structs.replace(reply, tool_calls=calls, usage=usage, truncated=truncated)

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            status, body, wait = error.status_code, error.body, failures.retry_after(error.response.headers)
            hint = f" ({self._no_key})" if status in (401, 403) and not self._api_key else ""
            raise self._error(
                f"answered {status}{hint}: {failures.reason_of(body) or error.response.reason_phrase}",
                failures.outlook(status, body, wait),
                wait=wait,
                kind=_StreamingRefused if failures.refuses_streaming(status, body) else ModelError,
            ) from None
        except (self._sdk.APIConnectionError, self._httpx.RequestError, self._aiohttp.ClientError) as error:
            cause = error.__cause__ or error
            raise self._error(f"did not answer: {type(cause).__name__}: {cause}", Outlook.TRANSIENT) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            what = f"sent something that is not a model's reply ({error}); check base_url"
            raise self._error(what, Outlook.PERMANENT) from None

    def _error(
        self, what: str, outlook: Outlook, *, wait: float | None = None, kind: type[ModelError] = ModelError
    ) -> ModelError:
        what = " ".join(masked(what, (self._api_key, *self._headers.values())).split())[:_LONGEST_REASON]
        retryable, busy = outlook is not Outlook.PERMANENT, outlook is Outlook.BUSY
        return kind(f"{self.model} at {self._server} {what}", retryable=retryable, retry_after=wait, busy=busy)
