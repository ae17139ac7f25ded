"""Block Kit pieces that stay inside Slack's limits.

Text from a model or a person goes only into `plain_text`, where Slack parses no mention, link or markup.
"""

from typing import Any

from interlock.schemas.text import visible

Block = dict[str, Any]

MESSAGE_LENGTH = 12_000  # Slack refuses a message with about 13,000 characters of text
SECTION_LENGTH = 2900
INPUT_LENGTH = 3000
LABEL_LENGTH = 75
_CUT = " … [cut]"


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - len(_CUT)] + _CUT


def plain(text: str, length: int = SECTION_LENGTH) -> Block:
    shown = visible(text)
    return {"type": "plain_text", "text": cut(shown, length) if shown.strip() else "(blank)", "emoji": False}


def markup(trusted: str) -> Block:
    return {"type": "mrkdwn", "text": trusted, "verbatim": True}


def section(text: Block) -> Block:
    return {"type": "section", "text": text}


def context(*texts: Block) -> Block:
    return {"type": "context", "elements": list(texts)}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def sections(text: str) -> list[Block]:
    """The whole text, over as many sections as it takes."""
    shown = visible(text) or " "
    return [section(plain(shown[at : at + SECTION_LENGTH])) for at in range(0, len(shown), SECTION_LENGTH)]
