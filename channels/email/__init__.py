"""E-mail over SMTP. It tells people of requests and links to the inbox; no mail decides anything."""

from interlock.channels.email.channel import Email

__all__ = ["Email"]
