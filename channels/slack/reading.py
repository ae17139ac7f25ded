"""What a person's message holds for the agent: its text, the messages that it forwards, and its files."""

import html
import logging
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from interlock.channels.slack.payloads import Attachment, Message, Upload
from interlock.channels.slack.workspace import SlackError, Workspace
from interlock.schemas.codec import dumps
from interlock.schemas.errors import InterlockError
from interlock.schemas.files import File, UnusableFile, media_type_of, supported_type
from interlock.schemas.limits import MAX_FILE_BYTES, MAX_FILES, MAX_FILES_BYTES, MAX_NAME_LENGTH, check_size

log = logging.getLogger("interlock.slack")

_LINK = re.compile(r"<((?:https?|mailto):[^|>]*)(?:\|([^>]*))?>")
_WORDED = ("pretext", "title", "text", "value", "url")


def text_of(message: Message, bot_user: str) -> str:
    own = as_typed(message.text.replace(f"<@{bot_user}>", "")).strip()
    return "\n\n".join(filter(None, (own, *map(_quoted, message.forwarded))))


async def files_of(message: Message, workspace: Workspace, *, taken: bool) -> tuple[list[File], list[str]]:
    """The files, if they are `taken`; and why each of the others was not read."""
    files: list[File] = []
    unread = []
    for upload in message.uploads:
        try:
            if not taken or len(files) == MAX_FILES:
                raise UnusableFile(f"this agent takes {f'{MAX_FILES} at most' if taken else 'no files'}")
            room = min(MAX_FILE_BYTES, MAX_FILES_BYTES - sum(len(file.data) for file in files))
            files.append(await _fetched(upload, workspace, room))
        except (InterlockError, ValueError) as error:
            if isinstance(error, SlackError):
                log.warning("a file was not read: %s", error)
            unread.append(f"The file {dumps(upload.name or upload.id)} was not read: {error}")
    return files, unread


async def _fetched(upload: Upload, workspace: Workspace, room: int) -> File:
    if upload.file_access == "check_file_info":
        upload = msgspec.convert(await workspace.file_info(upload.id), Upload)
    if not upload.url_private:
        raise UnusableFile("it is deleted, or hidden from this app")
    supported_type(upload.mimetype, "it")
    check_size("it", upload.size or 0, room)
    data = await workspace.download(upload.url_private, room)
    check_size("it", len(data), room)
    return File(data, media_type_of(data, "it"), upload.name and upload.name[:MAX_NAME_LENGTH])


def _quoted(forwarded: Attachment) -> str:
    text = as_typed(forwarded.text or "")
    nested = map(as_typed, _words_in([forwarded.blocks, forwarded.message_blocks, forwarded.attachments]))
    more = [words for words in dict.fromkeys(nested) if words.strip() not in text]
    text = "\n".join([text, *more]).strip() or as_typed(forwarded.fallback or "(it has no text that can be read)")
    lines = (f"> {line}" for line in text.splitlines())
    return "\n".join([f"Forwarded from {dumps(forwarded.author_name or 'someone')}:", *lines])


def _words_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from [value] if name in _WORDED and isinstance(value, str) else _words_in(value)
    elif isinstance(node, list):
        for each in node:
            yield from _words_in(each)


def as_typed(text: str) -> str:
    """Undoes what Slack does to a message: it makes links of addresses, and escapes & < >."""

    def unlinked(link: re.Match[str]) -> str:
        url, label = link.groups()
        if label is None:
            return url
        return label if url in (label, f"http://{label}", f"mailto:{label}") else f"{label} ({url})"

    return html.unescape(_LINK.sub(unlinked, text))
