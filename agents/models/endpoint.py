"""A model's server: its address, its key, and the request to it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from interlock.agents.callbacks import call_within, describe_error
from interlock.agents.checks import check_number, import_extra
from interlock.models.clients import ClientPerLoop
from interlock.models.credentials import checked_key, masked, may_have_key
from interlock.models.quirks.failures import Rejection, retry_after
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.text import unquoted

if TYPE_CHECKING:
    from httpx2 import Response

ApiKey = str | Callable[[], Any] | None

_LONGEST_REASON = 1000
# Consoles show the whole address of a call.
_PATH_OF_A_CALL = re.compile(r"(/chat/completions|/responses|/messages)?/*$")
_AZURE = re.compile(r"\.azure\.(com|us|cn)$|\.azure-api\.net$")


class Provider(NamedTuple):
    name: str  # of its SDK and its extra, and the start of its environment variables
    url: str
    client: Callable[..., Any]  # takes the SDK and the client's settings
    azure_path: str
    version_path: str = ""  # which the SDK adds to the address itself


_CLIENTS: dict[tuple[str, str, float], ClientPerLoop] = {}


class Endpoint:
    def __init__(
        self,
        provider: Provider,
        adapter: str,
        model: str,
        *,
        base_url: str | None,
        api_key: ApiKey,
        timeout: float,
        headers: Mapping[str, str],
        query: Mapping[str, str],
    ) -> None:
        # These imports are slow, so they happen here and not on a worker's event loop.
        self._sdk, aiohttp, self.httpx, _ = (
            import_extra(module, extra=provider.name, needed_by=adapter)
            for module in (provider.name, "aiohttp", "httpx2", "genai_prices")
        )
        self.lost_connection = (self._sdk.APIConnectionError, self.httpx.RequestError, aiohttp.ClientError)
        prefix = provider.name.upper()
        usual_url = unquoted(os.environ.get(f"{prefix}_BASE_URL", "")) or provider.url
        url = urlsplit(unquoted(base_url or usual_url))
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ConfigurationError("base_url must start with http:// or https://, as in http://localhost:8000/v1")
        self._query = dict(parse_qsl(url.query)) | dict(query)
        self._is_azure = "api-version" in self._query or bool(_AZURE.search(url.hostname))
        path = _PATH_OF_A_CALL.sub("", url.path, 1).removesuffix(provider.version_path)
        path = path or (provider.azure_path if self._is_azure else "")
        self.url = url._replace(path=path, query="", fragment="").geturl()
        self.is_the_makers = self.url == provider.url or url.hostname.endswith(".openai.azure.com")
        self._named = f"{model} at {url.netloc.rpartition('@')[2]}"
        if may_have_key(self.url, usual_url, provider.url):
            api_key = api_key or os.environ.get(f"{prefix}_API_KEY")
            self._no_key = f"set {prefix}_API_KEY or pass an api_key"
        else:
            self._no_key = (
                f"pass an api_key, as {prefix}_API_KEY goes to this server only if {prefix}_BASE_URL names it"
            )
        self.api_key = api_key if callable(api_key) else checked_key(api_key or "")
        check_number(f"{adapter}.timeout", timeout)
        self._provider = provider
        self._timeout = timeout
        self._headers = dict(headers)
        # Shared, since a function of the scope may make an adapter for each call. So they hold nothing of a tenant's.
        self._clients = _CLIENTS.setdefault((provider.name, self.url, timeout), ClientPerLoop(self._connect))

    async def key(self) -> str:
        """For one call."""
        if isinstance(self.api_key, str):
            # Checked here, because a process that only submits runs imports the agent and needs no key.
            if not self.api_key and self.url == self._provider.url:
                raise ModelError(f"{self._named} needs an API key: {self._no_key}")
            return self.api_key
        try:
            key = await call_within(CHECK_TIMEOUT, self.api_key)
        except Exception as error:
            raise ModelError(f"the api_key function failed: {describe_error(error)}", retryable=True) from None
        return checked_key(key)

    async def post(self, path: str, body: bytes, key: str) -> "Response":
        """Raises `Rejection`. Bytes go in and out: the SDKs' typed methods walk the whole transcript on every turn."""
        client = await self._clients.get()
        headers = {}
        if key and "authorization" not in map(str.lower, self._headers):
            headers["Authorization"] = f"Bearer {key}"
        if key and self._is_azure and not key.startswith("eyJ"):  # a token of Entra's is a JWT, and no key
            headers["api-key"] = key
        try:
            response: Response = await client.post(
                self._provider.version_path + path,
                cast_to=self.httpx.Response,
                content=body,
                stream=True,  # so that a body that breaks off can be told from a request that was not taken
                options={"headers": self._headers | headers, "params": self._query},
            )
        except self._sdk.APIStatusError as error:
            said = error.body or error.response.reason_phrase
            raise Rejection(error.status_code, said, retry_after(error.response.headers)) from None
        return response

    def fell_silent(self, error: BaseException) -> bool:
        """Whether the server had the request, and may still be at work on it."""
        return isinstance(error.__cause__ or error, self.httpx.ReadTimeout)

    @contextmanager
    def as_model_errors(self, key: str) -> Iterator[None]:
        """Names the server in an error, and keeps the credentials out of it."""
        try:
            yield
        except Rejection as rejection:
            status = rejection.status
            hint = f" ({self._no_key})" if status in (401, 403) and not key else ""
            what = f"answered {status}{hint}" if status else "reported an error"
            raise rejection.as_error(self.says(f"{what}: {rejection.reason}", key)) from None
        except self.lost_connection as error:
            cause = error.__cause__ or error
            raise ModelError(
                self.says(f"did not answer: {type(cause).__name__}: {cause}", key), retryable=True
            ) from None

    def says(self, what: str, key: str) -> str:
        in_query = (value for name, value in self._query.items() if name != "api-version")
        words = masked(what, (key, *self._headers.values(), *in_query)).split()
        return f"{self._named} {' '.join(words)[:_LONGEST_REASON]}"

    def _connect(self) -> Any:
        return self._provider.client(
            self._sdk,
            base_url=self.url,
            api_key="unused",  # each request has its own
            timeout=self.httpx.Timeout(self._timeout, connect=min(self._timeout or 10, 10)),
            max_retries=0,  # The run's timers retry, and hold no worker while they wait.
            # The default transport slows with every open connection. 0 leaves the cap to the worker's concurrency.
            http_client=self._sdk.DefaultAioHttpClient(
                limits=self.httpx.Limits(max_connections=0), cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[]))
            ),
        )
