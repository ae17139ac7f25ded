"""Approvals, questions and runs in Microsoft Teams."""

from interlock.channels.teams.channel import Teams
from interlock.channels.teams.routing import Route

__all__ = ["Route", "Teams"]
