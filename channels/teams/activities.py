"""The parts of an activity that are used."""

import re
from typing import Any
from xml.sax.saxutils import unescape

from msgspec import Struct, field

from interlock.channels.teams.routing import Place

_MENTION = re.compile(r"<at\b[^>]*>(.*?)</at>")


class Account(Struct, rename="camel"):
    id: str = ""
    aad_object_id: str | None = None


class Conversation(Struct, rename="camel"):
    id: str
    tenant_id: str = ""
    conversation_type: str = ""


class Entity(Struct):
    text: str | None = None
    mentioned: Account | None = None


class Attachment(Struct, rename="camel"):
    content_type: str = ""
    name: str | None = None


class Activity(Struct, rename="camel", kw_only=True):
    type: str
    id: str = ""
    name: str | None = None
    channel_id: str
    service_url: str
    sender: Account = field(name="from")
    recipient: Account
    conversation: Conversation
    text: str | None = None
    entities: list[Entity] | None = None
    attachments: list[Attachment] | None = None
    value: Any = None

    @property
    def place(self) -> Place:
        return Place.of(self.conversation.id)

    @property
    def is_for_the_bot(self) -> bool:
        return self.conversation.conversation_type == "personal" or bool(self._mentions_of_the_bot)

    @property
    def said(self) -> str:
        """The text as it was typed, less the bot's name."""
        text = self.text or ""
        for mention in self._mentions_of_the_bot:
            text = text.replace(mention, "")
        return unescape(_MENTION.sub(r"@\1", text), {"&nbsp;": " ", "&quot;": '"'}).strip()

    @property
    def unread(self) -> list[str]:
        """Teams also attaches each message's own text, as HTML."""
        others = [each for each in self.attachments or () if each.content_type != "text/html"]
        return [f"The attachment {each.name or each.content_type!r} was not read: only text is" for each in others]

    @property
    def _mentions_of_the_bot(self) -> list[str]:
        mentions = [each for each in self.entities or () if each.mentioned]
        return [each.text or "" for each in mentions if each.mentioned and each.mentioned.id == self.recipient.id]
