"""The talk with an OpenID provider, through Authlib. No error that leaves here holds a token."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuthError
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.base_client.errors import InvalidIDTokenError, InvalidUserInfoError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc.errors import JoseError

from interlock.channels.web.inbox.oidc.claims import Claims, Refused
from interlock.channels.web.inbox.oidc.settings import DISCOVERY, OIDC, is_private
from interlock.schemas.accounts import ProviderUnavailableError

log = logging.getLogger("interlock.sign_in")

Tokens = dict[str, Any]

_PATIENCE = 8
_KEYS_KEPT = 300  # so long a key that the provider has withdrawn still verifies
_LEEWAY = 60
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class _Client(AsyncOAuth2Mixin, AsyncOpenIDMixin, BaseApp[Any]):
    client_cls = AsyncOAuth2Client
    # Tokens come only from the provider itself, so nobody else can make it fetch keys.
    jwks_refresh_interval = 0


class Provider:
    def __init__(self, settings: OIDC) -> None:
        self._settings = settings
        self._tls = httpx2.create_ssl_context()
        self._discovered: tuple[float, _Client] | None = None

    async def begin(self, redirect_uri: str, *, max_age: int | None, again: bool) -> dict[str, Any]:
        """The `url` to send the browser to, with its `state`, `nonce` and `code_verifier`."""
        asked = dict(self._settings.parameters)
        if again:
            asked["prompt"] = f"login {asked.get('prompt', '')}".strip()
        if max_age is not None:
            asked["max_age"] = str(max_age)
        self._discovered = None  # so that a provider that is down gets a page of ours, and not the browser's
        async with self._talking() as client:
            return await client.create_authorization_url(redirect_uri, **asked)

    async def redeem(self, code: str, redirect_uri: str, verifier: str) -> Tokens:
        async with self._talking() as client:
            tokens = await client.fetch_access_token(redirect_uri, code=code, code_verifier=verifier)
        if "id_token" not in tokens:
            raise Refused("The provider sent no ID token")
        return dict(tokens)

    async def refresh(self, refresh_token: str) -> Tokens:
        async with self._talking() as client:
            return dict(await client.fetch_access_token(grant_type="refresh_token", refresh_token=refresh_token))

    async def claims(self, tokens: Tokens, *, nonce: str | None = None, subject: str | None = None) -> Claims:
        """With the `nonce` of a sign-in, or later the `subject` that it gave."""
        async with self._talking() as client:
            id_token = dict(await client.parse_id_token(tokens, nonce, leeway=_LEEWAY) or {})
            if subject is not None and id_token.get("sub", subject) != subject:
                raise Refused("The provider answered about somebody else")
            if "userinfo_endpoint" not in client.server_metadata:
                if not id_token:
                    raise Refused("The provider offers no way to ask about you again")
                return Claims(id_token, {})
            about = {"sub": subject or id_token["sub"]}
            bearer = {"access_token": tokens["access_token"], "token_type": "Bearer", "userinfo": about}
            return Claims(id_token, dict(await client.userinfo(token=bearer)))

    @asynccontextmanager
    async def _talking(self) -> AsyncIterator[_Client]:
        try:
            async with asyncio.timeout(_PATIENCE):
                if self._discovered is None or time.monotonic() - self._discovered[0] > _KEYS_KEPT:
                    self._discovered = time.monotonic(), await self._discover()
                yield self._discovered[1]
        except (InvalidIDTokenError, InvalidUserInfoError) as error:
            raise _unavailable(f"sent an answer that does not verify ({error.description or error.error})") from None
        except OAuthError as error:
            if error.error in ("invalid_grant", "access_denied", "interaction_required"):
                raise Refused(f"The provider refused the sign-in ({error.error})") from None
            raise _unavailable(f"refuses this application ({error.error!s:.60})") from None
        except httpx2.HTTPStatusError as error:
            status, request = error.response.status_code, error.request
            bearer = request.headers.get("Authorization", "").startswith("Bearer")
            if status in ((401, 403, 404) if bearer else (400,) if request.method == "POST" else ()):
                raise Refused(f"The provider refused the sign-in (HTTP {status})") from None
            raise _unavailable(f"answered HTTP {status} at {request.url.path}") from None
        except (httpx2.HTTPError, TimeoutError) as error:
            raise _unavailable(f"is not answering ({type(error).__name__})") from None
        except (AuthlibBaseError, JoseError, ValueError, KeyError, TypeError) as error:
            raise _unavailable(f"sent an answer that cannot be read ({type(error).__name__})") from None

    async def _discover(self) -> _Client:
        settings, issuer = self._settings, self._settings.issuer.rstrip("/")
        async with httpx2.AsyncClient(verify=self._tls) as http:
            found = dict((await http.get(issuer + DISCOVERY)).raise_for_status().json())
        if str(found["issuer"]).rstrip("/") != issuer:
            raise _unavailable(f"calls itself {found['issuer']!r:.200}, which is not OIDC.issuer")
        used = [*_ENDPOINTS, *found.keys() & {"userinfo_endpoint"}]
        if not all(is_private(found[name]) for name in used):
            raise _unavailable("names an endpoint without https")
        methods = found.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        method = "client_secret_basic" if "client_secret_basic" in methods else "client_secret_post"
        offered = [each for each in ("groups", "offline_access") if each in found.get("scopes_supported", ())]
        scopes = ["email", "profile", *offered] if settings.scopes is None else settings.scopes
        signatures = found.get("id_token_signing_alg_values_supported", ())
        client = _Client(
            FrameworkIntegration("interlock"),
            client_id=settings.client_id,
            client_secret=settings.secret,
            # Not among the client's own settings, or a refresh would ask again for scopes that were not granted.
            authorize_params={"scope": " ".join(dict.fromkeys(["openid", *scopes]))},
            client_kwargs={
                "code_challenge_method": "S256",
                "token_endpoint_auth_method": method if settings.secret else "none",
                "verify": self._tls,
            },
        )
        client.server_metadata = {name: found[name] for name in ("issuer", *used)} | {
            "id_token_signing_alg_values_supported": [each for each in signatures if not each.startswith("HS")]
        }
        return client


def _unavailable(what: str) -> ProviderUnavailableError:
    log.warning("the identity provider %s", what)
    return ProviderUnavailableError(f"The identity provider {what}")
