"""A model's server: its address, its key, and the request to it."""

import asyncio
import os
import re
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import msgspec

from interlock.agents.callbacks import call_within, describe_error
from interlock.agents.checks import check_number, import_extra
from interlock.models.body import Body
from interlock.models.clients import ClientPerLoop
from interlock.models.credentials import checked_key, masked, may_have_key
from interlock.models.quirks.failures import Rejection, retry_after
from interlock.models.upload import upload
from interlock.schemas.codec import UNREADABLE
from interlock.schemas.errors import ConfigurationError, ModelError
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.text import unquoted

if TYPE_CHECKING:
    from aiohttp import ClientSession

ApiKey = str | Callable[[], Any] | None

_LONGEST_REASON = 1000
# Consoles show the whole address of a call.
_PATH_OF_A_CALL = re.compile(r"(/chat/completions|/responses|/messages)?/*$")
_SECRET_IN_A_URL = re.compile(r"(?<=://)[^/\s]*@|(?<=\w)\?\w[\w.-]*=[^\s'\"]*")  # a login, or a query
_MOST_REDIRECTS = 3
_AZURE = re.compile(r"\.azure\.(com|us|cn)$|\.azure-api\.net$")


class Provider(NamedTuple):
    name: str  # of its extra, and the start of its environment variables
    url: str
    azure_path: str
    version_path: str = ""  # which is no part of the address as users give it
    headers: Mapping[str, str] = {}
    from_environment: Mapping[str, str] = {}  # headers, and the variables that hold them


def connection_error() -> type[Exception]:
    import aiohttp

    return aiohttp.ClientError


def fell_silent(error: Exception) -> bool:
    """Whether the server had the request, and may still be at work on it."""
    import aiohttp

    return isinstance(error, aiohttp.SocketTimeoutError)


@cache
def _load() -> ssl.SSLContext:
    """All that is slow to load, which a process that calls no model never needs."""
    import aiohttp  # noqa: F401
    import truststore

    given = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context() if given else truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _connect() -> "ClientSession":
    import aiohttp
    from aiohttp import hdrs

    from interlock.models.connector import Connector

    # The cap on connections is the worker's concurrency.
    connector = Connector(limit=0, ssl=_load())
    headers = {hdrs.CONTENT_TYPE: "application/json", hdrs.ACCEPT: "application/json", hdrs.USER_AGENT: "Interlock"}
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), headers=headers)


@lru_cache(1024)
def _proxy_for(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    proxies, parts = getproxies(), urlsplit(url)
    proxy = None if proxy_bypass(parts.netloc.rpartition("@")[2]) else proxies.get(parts.scheme) or proxies.get("all")
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


# Shared, since a function of the scope may make an adapter for each call. So they hold nothing of a tenant's.
_SESSIONS = ClientPerLoop(_connect)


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
        if find_spec("genai_prices") is None:
            import_extra("genai_prices", extra=provider.name, needed_by=adapter)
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
        usual = dict(provider.headers)
        if may_have_key(self.url, usual_url, provider.url):
            api_key = api_key or os.environ.get(f"{prefix}_API_KEY")
            self._no_key = f"set {prefix}_API_KEY or pass an api_key"
            usual |= {name: os.environ[its] for name, its in provider.from_environment.items() if os.environ.get(its)}
        else:
            self._no_key = (
                f"pass an api_key, as {prefix}_API_KEY goes to this server only if {prefix}_BASE_URL names it"
            )
        self.api_key = api_key if callable(api_key) else checked_key(api_key or "")
        if url.username and self.api_key:
            raise ConfigurationError("base_url has a login, and there is an API key too; a request can carry only one")
        check_number(f"{adapter}.timeout", timeout)
        self._provider = provider
        self._timeout = timeout
        self._headers = dict(headers)
        self._usual = {name: value for name, value in usual.items() if name.lower() not in map(str.lower, headers)}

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

    async def post(self, path: str, request: bytes, key: str) -> Body:
        """Raises `Rejection`, or a `connection_error`."""
        import aiohttp

        headers = self._usual | self._headers
        if key and "authorization" not in map(str.lower, self._headers):
            headers["Authorization"] = f"Bearer {key}"
        if key and self._is_azure and not key.startswith("eyJ"):  # a token of Entra's is a JWT, and no key
            headers["api-key"] = key
        session: ClientSession = await _SESSIONS.get()
        post = partial(
            session.post,
            proxy=_proxy_for(self.url),
            timeout=aiohttp.ClientTimeout(connect=min(self._timeout or 10, 10), sock_read=self._timeout),
            allow_redirects=False,  # aiohttp would give another server every key that is not in `Authorization`
        )
        to_url = partial(post, self.url + self._provider.version_path + path, params=self._query)
        response = await upload(to_url, request, headers, self._timeout)
        for _ in range(_MOST_REDIRECTS):
            if response.status not in (307, 308) or "Location" not in response.headers:
                break
            response.release()
            target = response.url.join(type(response.url)(response.headers["Location"]))
            if target.origin() != response.url.origin():
                raise Rejection(
                    response.status, f"it redirects to {target.origin()}; if you trust that, make it base_url"
                )
            response = await upload(partial(post, target), request, headers, self._timeout)
        body = Body(response, self._timeout)
        if response.status >= 300:
            with body:
                said: object = (await body.read_all()).decode(errors="replace").strip()
            with suppress(*UNREADABLE):
                said = msgspec.json.decode(str(said))
            said = said.get("error", said) if isinstance(said, dict) and self._provider.name == "openai" else said
            raise Rejection(response.status, said or response.reason, retry_after(response.headers))
        return body

    @staticmethod
    async def ready() -> None:
        if not _load.cache_info().currsize:
            await asyncio.to_thread(_load)

    def rejected(self, rejection: Rejection, key: str) -> ModelError:
        status = rejection.status
        hint = f" ({self._no_key})" if status in (401, 403) and not key else ""
        what = f"answered {status}{hint}" if status else "reported an error"
        return rejection.as_error(self.says(f"{what}: {rejection.reason}", key))

    def says(self, what: str, key: str) -> str:
        """Names the server in an error, and keeps the credentials out of it."""
        in_query = (value for name, value in self._query.items() if name != "api-version")
        words = masked(_SECRET_IN_A_URL.sub("", what), (key, *self._headers.values(), *in_query)).split()
        return f"{self._named} {' '.join(words)[:_LONGEST_REASON]}"
