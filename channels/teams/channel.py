"""The Teams channel. The modules that need Microsoft's SDK are imported only once it is known to be there."""

import logging
import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from interlock.agents.checks import import_extra, names
from interlock.channels.messaging.chat_channel import ChatChannel
from interlock.channels.teams.routing import Place, Route, Routing
from interlock.channels.teams.settings import Settings
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.scope import DEFAULT_TENANT, Scope

if TYPE_CHECKING:
    from interlock.channels.teams.connector import Connector
    from interlock.channels.teams.incoming import Incoming

log = logging.getLogger("interlock.teams")

_NO_DOTENV = "PYTHON_DOTENV_DISABLED"


class Teams(ChatChannel[Routing]):
    """One bot in one Entra tenant. Requests go to the first of `routes` that matches, or else to `channel`.

    `channel` is for the first of `tenants`, and each other needs a route. `agent` answers mentions and direct messages.
    What is not given of the bot's registration comes from TEAMS_CLIENT_ID, TEAMS_CLIENT_SECRET and TEAMS_TENANT_ID.
    """

    _chat, _everyone = "Teams", "the organisation"

    def __init__(
        self,
        channel: str,
        *,
        routes: Iterable[Route] = (),
        agent: str | None = None,
        tenants: Collection[str] = (DEFAULT_TENANT,),
        client_id: str | None = None,
        client_secret: str | None = None,
        tenant_id: str | None = None,
        name: str = "teams",
    ) -> None:
        _import_sdk()
        routing = Routing.of(channel, routes, names("Teams.tenants", tenants), agent)
        self._given = client_id, tenant_id, client_secret
        super().__init__(name, routing)

    def check(self) -> None:
        Settings.read(*self._given)

    def wants(self, kind: NoticeKind, *, agent: str, scope: Scope, metadata: dict[str, Any]) -> bool:
        return self._routing.wants(kind, scope, Place.of_run(scope, metadata))

    async def deliver(self, notice: Notice, notes: dict[str, str]) -> None:
        from interlock.channels.teams.outgoing import Outgoing

        await Outgoing(self._connector, self._routing, self._deployment, notice, notes).deliver()

    async def handle_activity(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, dict[str, str], bytes]:
        """Answers a POST from Teams: 401 unless its token is for this bot, and it comes from this Entra tenant."""
        try:
            incoming = self._incoming
        except ConfigurationError as error:
            log.error("refused an activity: %s", error)
            return 401, {}, b""
        return await incoming.respond(body, headers.get("authorization", ""))

    @cached_property
    def _connector(self) -> "Connector":
        from interlock.channels.teams.connector import Connector

        return Connector(Settings.read(*self._given))

    @cached_property
    def _incoming(self) -> "Incoming":
        from interlock.channels.teams.incoming import Incoming

        return Incoming(self._connector, self._routing, self._deployment)


def _import_sdk() -> None:
    """Left to itself, the SDK loads any `.env` file from here upwards, and warns of a feature that we do not use."""
    ours = _NO_DOTENV not in os.environ
    os.environ.setdefault(_NO_DOTENV, "1")
    try:
        with warnings.catch_warnings(action="ignore"):
            import_extra("microsoft_teams.apps", extra="teams", needed_by="Teams")
    finally:
        if ours:
            del os.environ[_NO_DOTENV]
