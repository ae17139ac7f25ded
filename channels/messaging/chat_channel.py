"""What the channels of Slack and Teams have in common: a name, routes, and the app that they belong to."""

from typing import Any, ClassVar, Generic, TypeVar

from interlock.agents.channel import Channel, Deployment
from interlock.channels.messaging.app_checks import check_app
from interlock.channels.messaging.routing import Routing
from interlock.schemas.errors import ConfigurationError

R = TypeVar("R", bound=Routing[Any])


class ChatChannel(Channel, Generic[R]):
    _chat: ClassVar[str]
    _everyone: ClassVar[str]  # what that chat calls all of its people

    def __init__(self, name: str, routing: R) -> None:
        self._name = name
        self._routing = routing
        self._attached: Deployment | None = None

    @property
    def name(self) -> str:
        return self._name

    def attach(self, deployment: Deployment) -> None:
        self._routing = self._routing.with_tools_of(deployment.agents).with_default_agent(deployment.agents)
        check_app(deployment, self._routing, chat=self._chat, everyone=self._everyone)
        self._attached = deployment

    async def aclose(self) -> None:
        if incoming := vars(self).pop("_incoming", None):
            await incoming.close()

    @property
    def _deployment(self) -> Deployment:
        if self._attached is None:
            chat = self._chat
            raise ConfigurationError(f"this {chat} belongs to no app; pass it as App(..., channels=[{chat.lower()}])")
        return self._attached
