"""A message that is edited after it is posted, and what Slack's refusals mean for it."""

from msgspec import Struct

from interlock.channels.slack.routing import Place

REFUSED_CONTENT = frozenset({"invalid_blocks", "msg_blocks_too_long", "msg_too_long"})
MAY_HAVE_WORKED = frozenset({"unreachable", "internal_error", "fatal_error", "service_unavailable", "request_timeout"})
PASSING = MAY_HAVE_WORKED | {"ratelimited", "rate_limited"}
GONE = frozenset({"message_not_found", "cant_update_message", "edit_window_closed"})
# These last until a person acts, and concern one conversation.
CLOSED_TO_US = frozenset(
    {
        "cannot_reply_to_message",
        "channel_not_found",
        "ekm_access_denied",
        "is_archived",
        "messages_tab_disabled",
        "no_permission",
        "not_in_channel",
        "restricted_action",
        "restricted_action_non_threadable_channel",
        "restricted_action_read_only_channel",
        "restricted_action_thread_locked",
        "restricted_action_thread_only_channel",
        "team_access_not_granted",
    }
)


class Posted(Struct, frozen=True):
    """Where a message is, the thread for replies to it, and a fingerprint of what it shows."""

    thread: Place
    ts: str
    shows: str
