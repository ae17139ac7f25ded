"""From a bearer token to a person, and to a client that reaches only their tenant."""

from dataclasses import dataclass
from typing import Any

from litestar.connection import ASGIConnection

from interlock.actors.channel import Deployment
from interlock.broker.async_client import AsyncClient
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.tokens import Right, Token


@dataclass(frozen=True)
class Identity:
    """Who is calling. `client` is confined to the token's tenant."""

    token: Token
    client: AsyncClient

    @property
    def voter(self) -> Voter:
        return self.token.voter(self.client.channel)

    def require(self, right: Right) -> None:
        if right not in self.token.rights:
            raise StateError(f"this token lacks the {right} right", code=ErrorCode.FORBIDDEN)


class Access:
    """Holds the server's one connection. `client` reaches every tenant, so requests act through an `Identity`."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.stopping = False  # set at shutdown, so that open streams can end
        self.client = AsyncClient(deployment.address.url, namespace=deployment.address.namespace, channel="http")

    async def identify(self, secret: str, *, channel: str = "http") -> Identity | None:
        """None unless the secret is that of a valid token. `channel` is the name under which decisions are audited."""
        token = await self.client.tokens.verify(secret)
        return None if token is None else self.identity(token, channel=channel)

    def identity(self, token: Token, *, channel: str = "http") -> Identity:
        return Identity(token, self.client.confined_to(token.tenant, channel=channel))

    async def close(self) -> None:
        await self.client.close()


def access_of(request: ASGIConnection[Any, Any, Any, Any]) -> Access:
    access: Access = request.app.state.access
    return access


async def bearer_of(connection: ASGIConnection[Any, Any, Any, Any]) -> Identity:
    scheme, _, secret = connection.headers.get("Authorization", "").strip().partition(" ")
    identity = await access_of(connection).identify(secret) if scheme.lower() == "bearer" else None
    if identity is None:
        raise StateError(
            "send a valid token as `Authorization: Bearer TOKEN`; `interlock tokens create` makes one",
            code=ErrorCode.UNAUTHENTICATED,
        )
    return identity
