"""From a bearer token to a person, and to a client that reaches only their tenant."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from litestar.connection import ASGIConnection

from interlock.agents.channel import Deployment
from interlock.agents.spec import Modelless
from interlock.client.async_client import AsyncClient
from interlock.client.inspection import probe
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import ErrorCode, StateError, Trouble
from interlock.schemas.scope import Scope
from interlock.schemas.text import person_key
from interlock.schemas.tokens import LINK_LABEL, SESSION_LABEL, Right, Token

_READY_WITHIN = 2.0


@dataclass(frozen=True)
class Identity:
    """Who is calling. `client` is confined to the token's tenant."""

    token: Token
    client: AsyncClient

    @property
    def voter(self) -> Voter:
        if not person_key(self.token.person):
            raise StateError("this token's name is only invisible characters; make a new one", code=ErrorCode.FORBIDDEN)
        return self.token.voter(self.client.channel)

    @property
    def scope(self) -> Scope:
        return Scope(self.token.tenant, self.token.person)

    def require(self, *any_of: Right) -> None:
        if set(any_of).isdisjoint(self.token.rights):
            raise StateError(f"this token lacks the {' or '.join(any_of)} right", code=ErrorCode.FORBIDDEN)


class Access:
    """Holds the server's one connection. `client` reaches every tenant, so requests act through an `Identity`."""

    def __init__(self, deployment: Deployment, front_agents: Collection[str] = ()) -> None:
        self.deployment = deployment
        self._front_agents = front_agents
        self.stopping = False  # set at shutdown, so that open streams can end
        self.client = AsyncClient(deployment.address.url, namespace=deployment.address.namespace, channel="http")
        self._probing: asyncio.Task[Trouble | None] | None = None

    async def trouble(self) -> Trouble | None:
        """Callers share one probe, since they need no token and each would hold a connection."""
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(probe(self.client.connection, within=_READY_WITHIN))
        return await asyncio.shield(self._probing)

    def check_agent(self, caller: Identity, agent: str) -> None:
        """An end user who started a sub-agent would pass its parent's guardrails and gates, so `only` must name it."""
        served, token = self.deployment.agents, caller.token
        names = self._front_agents if token.is_chat and token.only is None else served
        known = [name for name in names if not isinstance(served[name], Modelless)]
        if agent not in (known := sorted(filter(caller.client.connection.reaches, known))):
            message = f"there is no agent named {agent!r}; use one of: {', '.join(known)}"
            raise StateError(message, code=ErrorCode.UNKNOWN_AGENT)

    async def identify(self, secret: str) -> Identity | None:
        """None unless the secret is that of a valid token of the API. The inbox's links and sessions are not."""
        token = await self.client.tokens.verify(secret)
        return None if token is None or token.label in (LINK_LABEL, SESSION_LABEL) else self.identity(token, "http")

    def identity(self, token: Token, channel: str) -> Identity:
        """`channel` is the name under which decisions are audited."""
        return Identity(token, self.client.confined_to(token.tenant, channel=channel, only=token.only))


def access_of(request: ASGIConnection[Any, Any, Any, Any]) -> Access:
    access: Access = request.app.state.access
    return access


async def bearer_of(connection: ASGIConnection[Any, Any, Any, Any]) -> Identity:
    """A chat token is refused unless the route lists that right, even where any other token would do."""
    scheme, _, secret = connection.headers.get("Authorization", "").strip().partition(" ")
    identity = await access_of(connection).identify(secret) if scheme.lower() == "bearer" else None
    if identity is None:
        raise StateError(
            "send a valid token as `Authorization: Bearer TOKEN`; `interlock tokens create` makes one",
            code=ErrorCode.UNAUTHENTICATED,
        )
    if identity.token.is_chat and Right.CHAT not in connection.route_handler.opt.get("rights", ()):
        raise StateError("a chat token cannot use this route", code=ErrorCode.FORBIDDEN)
    return identity
