"""Where people meet requests. Each channel uses the client, and none a Redis key."""

from interlock.agents.channel import Channel, DeliveryError, Deployment
from interlock.schemas.decisions import Voter
from interlock.schemas.notices import Notice, NoticeKind

__all__ = ["Channel", "DeliveryError", "Deployment", "Notice", "NoticeKind", "Voter"]
