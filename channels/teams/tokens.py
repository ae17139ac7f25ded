"""The bot's own token, and the check of those that Teams sends. Both libraries block, so they run in threads."""

import asyncio
import threading

import jwt
from microsoft_teams.api.auth.cloud_environment import PUBLIC, with_overrides
from microsoft_teams.apps.auth import TokenValidator
from msal import ConfidentialClientApplication  # type: ignore[import-untyped]

from interlock.channels.teams.settings import Settings
from interlock.schemas.errors import InterlockError

TIMEOUT = 10


class TokenError(InterlockError):
    """Microsoft gave no token, or no keys to check one with."""


class Tokens:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Not the SDK's inbound validator, which also takes tokens that vouch for no service address.
        cloud = with_overrides(PUBLIC, openid_metadata_url=settings.openid_url)
        self._validator = TokenValidator.for_service(settings.client_id, cloud=cloud)
        self._entra: ConfidentialClientApplication | None = None
        self._one_at_a_time = threading.Lock()

    async def own(self) -> str:
        return await asyncio.to_thread(self._acquire)

    def forget(self) -> None:
        self._entra = None

    async def vouches(self, token: str, service_url: str) -> bool:
        """Whether Microsoft signed it for this bot and this address. Given no address, the SDK would check none."""
        if not service_url:
            return False
        try:
            await asyncio.to_thread(lambda: asyncio.run(self._validator.validate_token(token, service_url)))
        except jwt.PyJWKClientConnectionError as error:
            raise TokenError(f"Microsoft's signing keys cannot be fetched: {error}") from None
        except jwt.PyJWTError:
            return False
        return True

    def _acquire(self) -> str:
        """As the SDK's `TokenManager` does, but that has no timeout, and connects on the event loop."""
        settings = self._settings
        try:
            with self._one_at_a_time:
                entra = self._entra = self._entra or ConfidentialClientApplication(
                    settings.client_id,
                    client_credential=settings.client_secret,
                    authority=f"{settings.login_url}/{settings.tenant_id}",
                    instance_discovery=False,
                    timeout=TIMEOUT,
                )
                answer = entra.acquire_token_for_client([PUBLIC.bot_scope])
        except (OSError, ValueError, RuntimeError) as error:
            raise TokenError(f"Entra gave no token: {error}") from None
        if "access_token" not in answer:
            raise TokenError(
                f"Entra gave no token: {answer.get('error_description') or answer.get('error')}; "
                "check TEAMS_CLIENT_ID, TEAMS_CLIENT_SECRET and TEAMS_TENANT_ID"
            )
        return str(answer["access_token"])
