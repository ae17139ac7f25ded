"""The web inbox: pages on which people read runs and decide requests. Workers import this, so it loads no page."""

from interlock.channels.web.inbox.links import sign_in_link
from interlock.channels.web.inbox.oidc.settings import OIDC

__all__ = ["OIDC", "sign_in_link"]
