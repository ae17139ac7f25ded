"""OpenAI's Chat Completions API, and the servers that imitate it."""

import asyncio
import atexit
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from interlock.agents.extras import import_extra
from interlock.models.failures import is_transient, retry_after
from interlock.models.openai_wire import Completion, read_completion, write_messages, write_tools
from interlock.schemas.codec import encode
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.messages import LLMResponse, Message, ToolSpec
from interlock.schemas.text import MASK

if TYPE_CHECKING:
    from openai import APIStatusError, AsyncOpenAI

_OPENAI_URL = "https://api.openai.com/v1"
_SET_BY_THE_RUNTIME = frozenset({"messages", "tools", "stream", "stream_options", "n", "max_retries"})
_ONLY_WITH_TOOLS = frozenset({"tool_choice", "parallel_tool_calls"})
_LONGEST_REASON = 1000
# Local servers take keys such as "x"; masking those would garble every message.
_SHORTEST_SECRET = 8


class OpenAIChat:
    """A model behind the Chat Completions API.

    Args:
        model: The model's name on the server.
        base_url: Defaults to `OPENAI_BASE_URL`, then to OpenAI.
        api_key: Defaults to `OPENAI_API_KEY`. Only OpenAI itself requires one.
        timeout: Seconds to wait for a reply.
        extra_headers: Sent with every request.
        **options: Fields of every request, such as `temperature` or `max_completion_tokens`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 600,
        extra_headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        # These imports are slow, so they happen here and not on a worker's event loop.
        for module in ("openai", "aiohttp"):
            import_extra(module, extra="openai", needed_by="OpenAIChat")
        self.model = model.strip()
        if not self.model:
            raise ConfigurationError("OpenAIChat needs the name of a model")
        self._base_url = (base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL).strip().rstrip("/")
        url = urlsplit(self._base_url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ConfigurationError("base_url must start with http:// or https://, as in http://localhost:8000/v1")
        self._server = url.netloc.rpartition("@")[2]
        self._api_key = (api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ConfigurationError("the API key holds a line break or a character outside ASCII; copy it again")
        self._timeout = timeout
        self._headers = dict(extra_headers or {})
        options |= options.pop("extra_body", None) or {}
        if reserved := sorted(_SET_BY_THE_RUNTIME.intersection(options)):
            raise ConfigurationError(f"Interlock sets {', '.join(reserved)} itself; remove it from OpenAIChat(...)")
        self._options = options
        self._clients: dict[asyncio.AbstractEventLoop, tuple[AsyncOpenAI, AsyncGenerator[AsyncOpenAI]]] = {}

    def __repr__(self) -> str:
        return f"OpenAIChat({self.model!r})"

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = ()) -> LLMResponse:
        """Make one request. A failure is a `ModelError` that says whether to try again."""
        import aiohttp
        import openai

        # Checked here, because a process that only submits runs imports the agent and needs no key.
        if not self._api_key and self._base_url == _OPENAI_URL:
            raise ModelError("OpenAI needs an API key: set OPENAI_API_KEY or pass api_key= to OpenAIChat")
        client = await self._client()
        try:
            # Bytes in and out: the SDK's typed method walks the whole transcript in Python on every turn.
            body = await client.post("/chat/completions", cast_to=bytes, content=self._request(messages, tools))
        except openai.APIStatusError as error:
            raise self._refusal(error) from None
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            raise self._error(f"did not answer: {error.__cause__ or error}", retryable=True) from None
        return self._response(body)

    def _request(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> bytes:
        body = {name: value for name, value in self._options.items() if tools or name not in _ONLY_WITH_TOOLS}
        body.update(model=self.model, messages=write_messages(messages))
        if tools:
            body["tools"] = write_tools(tools)
        return encode(body)

    def _response(self, body: bytes) -> LLMResponse:
        try:
            completion = msgspec.json.decode(body, type=Completion)
            if not completion.error:
                return read_completion(completion)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._error(f"sent something that is not a chat completion ({error}); check base_url") from None
        status = completion.error.get("code") if isinstance(completion.error, dict) else None
        retryable = isinstance(status, int) and is_transient(status)
        raise self._error(f"reported an error: {_reason(completion.error)}", retryable=retryable)

    def _refusal(self, error: "APIStatusError") -> ModelError:
        out_of_credit = "insufficient_quota" in (error.code, error.type)
        return self._error(
            f"answered {error.status_code}: {_reason(error.body) or error.response.reason_phrase}",
            retryable=is_transient(error.status_code) and not out_of_credit,
            wait=retry_after(error.response.headers),
        )

    def _error(self, what: str, *, retryable: bool = False, wait: float | None = None) -> ModelError:
        for secret in (self._api_key, *self._headers.values()):
            if len(secret) >= _SHORTEST_SECRET:
                what = what.replace(secret, MASK)
        what = " ".join(what.split())[:_LONGEST_REASON]
        return ModelError(f"{self.model} at {self._server} {what}", retryable=retryable, retry_after=wait)

    async def _client(self) -> "AsyncOpenAI":
        """The running loop's client: a connection belongs to the loop that opened it."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            lifetime = self._client_lifetime(loop)
            self._clients[loop] = await anext(lifetime), lifetime
        return self._clients[loop][0]

    async def _client_lifetime(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator["AsyncOpenAI"]:
        """A loop closes its suspended generators as it shuts down, which is the last chance to close connections."""
        import httpx2
        import openai

        client = openai.AsyncOpenAI(
            base_url=self._base_url,
            api_key=self._api_key or "unused",
            default_headers=self._headers,
            timeout=httpx2.Timeout(self._timeout, connect=min(self._timeout, 10)),
            max_retries=0,  # The run's timers retry, and hold no worker while they wait.
            # The default transport slows with every open connection. 0 leaves the cap to the worker's concurrency.
            http_client=openai.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0)),
        )

        @atexit.register
        def close_at_exit() -> None:
            # A loop in a daemon thread never shuts down, and aiohttp would complain on stderr.
            if loop.is_running():
                with suppress(TimeoutError):
                    asyncio.run_coroutine_threadsafe(client.close(), loop).result(timeout=1)

        try:
            yield client
        finally:
            atexit.unregister(close_at_exit)
            self._clients.pop(loop, None)
            await client.close()


def _reason(error: object) -> str:
    if isinstance(error, dict):
        error = error.get("message") or error
    return str(error or "")
