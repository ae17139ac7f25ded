"""The Slack channel. The modules that need slack-sdk are imported only once it is known to be there."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from interlock.agents.checks import import_extra, names
from interlock.agents.people import SLACK_PREFIX
from interlock.channels.messaging.chat_channel import ChatChannel
from interlock.channels.slack.routing import Place, Route, Routing, channel_id, slack_id
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.scope import DEFAULT_TENANT, Scope
from interlock.schemas.text import person_key, unquoted

if TYPE_CHECKING:
    from interlock.channels.slack.incoming import Incoming
    from interlock.channels.slack.workspace import Workspace

log = logging.getLogger("interlock.slack")


class Slack(ChatChannel[Routing]):
    """One workspace, which serves `tenants`. Requests go to the first of `routes` that matches, or else to `channel`.

    `agent` answers mentions and direct messages. `user_groups` maps approver groups to Slack user group ids.
    Tokens that are not given come from SLACK_BOT_TOKEN, SLACK_SIGNING_SECRET and SLACK_APP_TOKEN.
    """

    _chat, _everyone = "Slack", "the workspace"

    def __init__(
        self,
        channel: str,
        *,
        routes: Iterable[Route] = (),
        agent: str | None = None,
        tenants: Collection[str] = (DEFAULT_TENANT,),
        user_groups: Mapping[str, str] | None = None,
        bot_token: str | None = None,
        signing_secret: str | None = None,
        app_token: str | None = None,
        name: str = "slack",
    ) -> None:
        for module in ("slack_sdk", "aiohttp"):
            import_extra(module, extra="slack", needed_by="Slack")
        served = names("Slack.tenants", tenants)
        routing = Routing(channel_id("Slack.channel", channel), tuple(routes), served, agent, {})
        if not served:
            raise ValueError("Slack.tenants is empty, so it would serve nobody")
        if not all(isinstance(route, Route) for route in routing.routes):
            raise TypeError('Slack.routes takes a list such as [Route("C0123ABCD", tool="deploy")]')
        hint = "it ends the address of the group's page"
        self._user_groups = {
            person_key(group).removeprefix("group:"): slack_id("Slack.user_groups", id, starts="S", hint=hint)
            for group, id in (user_groups or {}).items()
        }
        self._given = {"BOT_TOKEN": bot_token, "SIGNING_SECRET": signing_secret, "APP_TOKEN": app_token}
        super().__init__(name, routing)

    @property
    def has_app_token(self) -> bool:
        return bool(self._setting("APP_TOKEN"))

    def check(self) -> None:
        self._token("BOT_TOKEN", "xox", "the Bot User OAuth Token under OAuth & Permissions")

    def wants(self, kind: NoticeKind, *, agent: str, scope: Scope, metadata: dict[str, Any]) -> bool:
        return self._routing.wants(kind, scope, Place.of_run(scope, metadata))

    async def deliver(self, notice: Notice, notes: dict[str, str]) -> None:
        from interlock.channels.slack.outgoing import Outgoing

        await Outgoing(self._workspace, self._routing, self._deployment, notice, notes).deliver()

    async def handle_http(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, dict[str, str], bytes]:
        """Answers a POST from Slack: 401 unless it is signed with this channel's secret, and for its workspace."""
        from interlock.channels.slack.signed_http import respond

        try:
            secret = self._token("SIGNING_SECRET", "", "the Signing Secret under Basic Information")
            incoming = self._incoming
        except ConfigurationError as error:
            log.error("refused a request: %s", error)
            return 401, {}, b""
        return await respond(incoming, secret, body, headers)

    async def listen(self) -> None:
        """Serves Socket Mode until it is cancelled."""
        from interlock.channels.slack.socket_mode import listen

        await listen(self._token("APP_TOKEN", "xapp-", "an App-Level Token under Basic Information"), self._incoming)

    async def verify(self) -> str:
        """Raises unless Slack takes the bot token and clicks have a way in. Returns the workspace's id."""
        team = (await self._workspace.identity()).team
        if self.has_app_token:
            self._token("APP_TOKEN", "xapp-", "an App-Level Token under Basic Information")
        elif not self._setting("SIGNING_SECRET"):
            raise ConfigurationError(
                "clicks cannot reach it; set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP"
            )
        return team

    async def vouch_for(self, voter: Voter, approvers: Collection[str]) -> Voter | None:
        user = voter.alias or voter.name
        if voter.channel not in ("slack", "") or not user.startswith(SLACK_PREFIX):
            return None
        return await self._workspace.voter(user.removeprefix(SLACK_PREFIX).upper(), approvers)

    @cached_property
    def _workspace(self) -> "Workspace":
        from interlock.channels.slack.workspace import Workspace

        self.check()
        return Workspace(self._setting("BOT_TOKEN"), self._user_groups)

    @cached_property
    def _incoming(self) -> "Incoming":
        from interlock.channels.slack.incoming import Incoming

        return Incoming(self._workspace, self._routing, self._deployment)

    def _setting(self, name: str) -> str:
        given = self._given[name]
        return unquoted(os.environ.get(f"SLACK_{name}", "") if given is None else given)

    def _token(self, name: str, starts: str, where: str) -> str:
        token = self._setting(name)
        if not token or not token.startswith(starts):
            problem = f"does not start with {starts}" if token else "is not set"
            raise ConfigurationError(
                f"SLACK_{name} (or {name.lower()}= of the channel {self.name!r}) {problem}; "
                f"it is {where} in your Slack app's settings"
            )
        return token
