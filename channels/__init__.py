"""Where people meet requests. Each channel uses the client, and none a Redis key."""

from typing import TYPE_CHECKING

from interlock.schemas.lazy_names import on_demand

if TYPE_CHECKING:
    from interlock.agents.channel import Channel, DeliveryError, Deployment
    from interlock.schemas.decisions import Voter
    from interlock.schemas.notices import Notice, NoticeKind
else:
    __getattr__, __dir__ = on_demand(__name__, __name__)

__all__ = ["Channel", "DeliveryError", "Deployment", "Notice", "NoticeKind", "Voter"]
