"""What Slack sends, as far as it is read here. Both transports carry the same payloads."""

from typing import Any, cast

import msgspec
from msgspec import Struct


class Named(Struct):
    id: str


class Upload(Struct):
    """With `file_access` of `check_file_info`, as across organisations, Slack sends only the id."""

    id: str = ""
    name: str | None = None
    mimetype: str | None = None
    size: int | None = None
    url_private: str | None = None
    file_access: str | None = None


class Attachment(Struct):
    """A forwarded message, or the preview of a link. An app's message may have only blocks, or attachments."""

    is_share: bool | None = None
    is_msg_unfurl: bool | None = None
    author_name: str | None = None
    text: str | None = None
    fallback: str | None = None
    blocks: Any = None
    message_blocks: Any = None
    attachments: Any = None
    files: list[Upload] | None = None


class Message(Struct):
    type: str
    user: str = ""
    text: str = ""
    channel: str = ""
    channel_type: str = ""
    ts: str = ""
    thread_ts: str | None = None
    subtype: str | None = None
    bot_id: str | None = None
    files: list[Upload] | None = None
    attachments: list[Attachment] | None = None

    @property
    def forwarded(self) -> list[Attachment]:
        return [each for each in self.attachments or () if each.is_share or each.is_msg_unfurl]

    @property
    def uploads(self) -> list[Upload]:
        holders: list[Message | Attachment] = [self, *self.forwarded]
        return list({upload.id: upload for holder in holders for upload in holder.files or ()}.values())


class Authorization(Struct):
    team_id: str | None = None


class Event(Struct):
    event: Message
    team_id: str
    authorizations: list[Authorization] = []

    @property
    def installed_in(self) -> str | None:
        return next((each.team_id for each in self.authorizations if each.team_id), self.team_id)


class Action(Struct):
    value: str
    action_ts: str


class Card(Struct):
    ts: str
    thread_ts: str | None = None
    subtype: str | None = None

    @property
    def also_in_channel(self) -> bool:
        """A message in a channel gets its own `ts` as `thread_ts` once it has a reply."""
        return self.thread_ts == self.ts or self.subtype == "thread_broadcast"


class Selected(Struct):
    value: str


class Input(Struct):
    value: str | None = None
    selected_option: Selected | None = None
    selected_options: list[Selected] | None = None

    @property
    def text(self) -> str:
        chosen = [self.selected_option] if self.selected_option else self.selected_options or []
        return self.value or " ".join(each.value for each in chosen)


class ViewState(Struct):
    values: dict[str, dict[str, Input]]


class View(Struct):
    private_metadata: str
    state: ViewState = msgspec.field(default_factory=lambda: ViewState({}))
    id: str = ""
    app_installed_team_id: str | None = None


class Click(Struct):
    """On a message in a channel, or else in a modal."""

    user: Named
    trigger_id: str
    actions: tuple[Action]
    channel: Named | None = None
    message: Card | None = None
    view: View | None = None
    team: Named | None = None

    def __post_init__(self) -> None:
        if not (self.view or (self.channel and self.message)):
            raise ValueError("a click names its message or its modal")

    @property
    def installed_in(self) -> str | None:
        return (self.view.app_installed_team_id if self.view else None) or (self.team.id if self.team else None)


class Submission(Struct):
    user: Named
    view: View
    trigger_id: str
    team: Named | None = None

    @property
    def installed_in(self) -> str | None:
        return self.view.app_installed_team_id or (self.team.id if self.team else None)

    @property
    def typed(self) -> dict[str, str]:
        return {
            block_id: field.text for block_id, fields in self.view.state.values.items() for field in fields.values()
        }


class Command(Struct):
    team_id: str
    user_id: str

    @property
    def installed_in(self) -> str | None:
        return self.team_id


Payload = Event | Click | Submission | Command

_KINDS: dict[str, type[Payload]] = {"event_callback": Event, "block_actions": Click, "view_submission": Submission}


def parse(raw: dict[str, Any]) -> Payload | None:
    """None for a kind that is not handled. Raises `msgspec.ValidationError`."""
    kind = Command if "command" in raw else _KINDS.get(str(raw.get("type")))
    event = raw.get("event")
    if kind is None or (isinstance(event, dict) and event.get("type") not in ("app_mention", "message")):
        return None
    return cast("Payload", msgspec.convert(raw, kind))
