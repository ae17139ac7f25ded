"""What a channel implements in order to hear of runs. It answers through a client, like any other program."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from interlock.agents.people import People
from interlock.agents.spec import AgentSpec
from interlock.schemas.address import Address
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import InterlockError
from interlock.schemas.notices import Notice, NoticeKind
from interlock.schemas.scope import Scope


@dataclass(frozen=True)
class Deployment:
    """What a channel may know of its app. `agents` includes sub-agents."""

    address: Address
    agents: Mapping[str, AgentSpec]
    people: People


class DeliveryError(InterlockError):
    """A notice did not get through. It is tried again, unless `permanent`, which makes it a dead letter at once."""

    def __init__(self, message: str, *, retry_after: float | None = None, permanent: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.permanent = permanent


class Postponed(DeliveryError):
    """Nothing failed: the channel keeps to a pace of its own."""


class Channel(ABC):
    """Gets each run's notices in order, at least once, after they are stored. `name` is unique within an app."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def attach(self, deployment: Deployment) -> None:  # noqa: B027
        """Called when the app is made. It may refuse the app's settings, and must connect to nothing."""

    def check(self) -> None:  # noqa: B027
        """Called before a worker starts delivering. Raise `ConfigurationError` for a missing setting."""

    def wants(self, kind: NoticeKind, *, agent: str, scope: Scope, metadata: dict[str, Any]) -> bool:
        """Called inside each commit, so it must be quick and do no I/O."""
        return True

    async def vouch_for(self, voter: Voter, approvers: Collection[str]) -> Voter | None:
        """How an earlier voter stands with this channel today. None leaves what was stated with their vote."""
        return None

    @abstractmethod
    async def deliver(self, notice: Notice, notes: dict[str, str]) -> None:
        """`notes` is this channel's own memory for the run, such as a card's address. Changes to it are stored.

        Any exception means another try later.
        """
