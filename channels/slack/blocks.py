"""Block Kit pieces that stay inside Slack's limits.

Text from a model or a person goes only into `plain_text` or rich text, where Slack parses no mention, link or markup.
"""

from collections.abc import Callable
from typing import Any

from interlock.channels.view.prose import readable
from interlock.schemas.text import visible

Block = dict[str, Any]

MESSAGE_LENGTH = 12_000  # Slack refuses a message with about 13,000 characters of text
SECTION_LENGTH = 2900
INPUT_LENGTH = 3000
LABEL_LENGTH = 75
CUT = " … [cut]"


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - len(CUT)] + CUT


def plain(text: str, length: int = SECTION_LENGTH) -> Block:
    return _plain_text(visible(text), length)


def worded(text: str, length: int = SECTION_LENGTH) -> Block:
    """Prose, for a place that takes no formatting."""
    return _plain_text(readable(text), length)


def _plain_text(shown: str, length: int) -> Block:
    return {"type": "plain_text", "text": cut(shown, length) if shown.strip() else "(blank)", "emoji": False}


def markup(trusted: str) -> Block:
    return {"type": "mrkdwn", "text": trusted, "verbatim": True}


def section(text: Block) -> Block:
    return {"type": "section", "text": text}


def context(*texts: Block) -> Block:
    return {"type": "context", "elements": list(texts)}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def sections(text: str, show: Callable[[str], str] = visible) -> list[Block]:
    """The whole text, over as many sections as it takes."""
    shown = show(text) or " "
    return [
        section(_plain_text(shown[at : at + SECTION_LENGTH], SECTION_LENGTH))
        for at in range(0, len(shown), SECTION_LENGTH)
    ]
