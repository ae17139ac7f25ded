"""Approvals, questions and runs in Slack."""

from interlock.channels.slack.channel import Slack
from interlock.channels.slack.routing import Route

__all__ = ["Route", "Slack"]
