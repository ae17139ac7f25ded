"""Reasoning that a server leaves at the start of the text, between tags."""

import re

from msgspec import structs

from interlock.models.quirks.endings import incomplete
from interlock.schemas.messages import LLMResponse

INLINE = "inline"
_TAGS = {"<think>": "</think>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
# Where the server's template has opened the tag, only its end is in the text.
_END_ALONE = re.compile(r"^</think>\n", re.MULTILINE)


def without_reasoning(reply: LLMResponse) -> LLMResponse:
    """Moves it from the text to `opaque`."""
    text = reply.content
    if closing := _closing_of(text.lstrip()):
        _, closed, answer = text.partition(closing)
        if not (closed or reply.truncated or reply.tool_calls):
            raise incomplete("it ended in the middle of its reasoning")
    elif (end := _END_ALONE.search(text)) and not re.search("<think>|```", text[: end.start()]):
        answer = text[end.end() :]
    else:
        return reply
    answer = answer.lstrip()
    return structs.replace(reply, content=answer, opaque=(reply.opaque or {}) | {INLINE: text.removesuffix(answer)})


def was_opened_by_server(reply: LLMResponse) -> bool:
    return INLINE in (reply.opaque or {}) and not _closing_of((reply.opaque or {})[INLINE].lstrip())


def _closing_of(text: str) -> str | None:
    return next((closing for opening, closing in _TAGS.items() if text.startswith(opening)), None)


class AnswerOnly:
    """Holds a stream's text back until it is known not to be reasoning."""

    def __init__(self, *, opened: bool = False) -> None:
        self._held = ""
        self._closing = "</think>" if opened else None
        self._thought = False
        self._answering = False

    def take(self, piece: str) -> str:
        if self._answering:
            return piece
        text = self._held + piece
        if not self._thought:
            self._closing = self._closing or _closing_of(text.lstrip())
            if self._closing is None:
                self._held = text
                self._answering = not any(opening.startswith(text.lstrip()) for opening in _TAGS)
                return text if self._answering else ""
            _, closed, after = text.partition(self._closing)
            self._held, self._thought, text = "" if closed else text[-len(self._closing) :], bool(closed), after
        self._answering = bool(text.strip())
        return text.lstrip()
