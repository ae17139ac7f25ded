"""Pieces of Adaptive Cards in which text stays text.

A `TextBlock` reads Markdown and mentions, so a model's or a person's text goes into a `TextRun`, which does not.
"""

import re
from collections.abc import Mapping
from typing import Any

from microsoft_teams.cards import (
    AdaptiveCard,
    Mention,
    MentionedEntity,
    RichTextBlock,
    TeamsCardProperties,
    TextBlock,
    TextRun,
)

from interlock.channels.view.prose import readable
from interlock.schemas.text import visible

# Teams counts a message in UTF-16, and the lower of the limits that Microsoft has published is 40 KB.
MOST_BYTES = 38_000
# A run does fill in `{{DATE(...)}}`, but nothing is read across two runs.
_BETWEEN_RUNS = re.compile(r"(?<=\{)(?=\{(?:DATE|TIME))|(?<=<)(?=/?at\b)", re.IGNORECASE)
_COLLAPSING = re.compile("^ |(?<= ) ", re.MULTILINE)  # clients draw a run as HTML, which would drop these
_MARKUP = re.compile(r"[*`~]|<(?=[/\w])|(?<=\])\(|(?<=\{)\{|(?<![^\W_])_|_(?![^\W_])")
_TO_FULL_WIDTH = 0xFEE0


def runs(text: str, **style: Any) -> list[Any]:
    if style.get("font_type") == "Monospace":
        text = _COLLAPSING.sub("\N{NO-BREAK SPACE}", text.expandtabs(4))
    return [TextRun(text=piece, **style) for piece in _BETWEEN_RUNS.split(text)]


def words(text: str, **style: Any) -> RichTextBlock:
    """With hidden characters spelled out."""
    return RichTextBlock(inlines=runs(visible(text) if text.strip() else "(blank)", **style))


def remark(text: str, **style: Any) -> RichTextBlock:
    """For what is only read, such as a note: emoji and scripts keep the hidden characters that they need."""
    return RichTextBlock(inlines=runs(readable(text) or " ", **style))


def label(text: str) -> str:
    """For a place that takes no runs, and where some clients read Markdown. Its marks become their wide twins."""
    return _MARKUP.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), " ".join(readable(text).split())) or "(blank)"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]} … [cut]"


def card_of(*body: Any, actions: list[Any] | None = None, mentioning: Mapping[str, str] | None = None) -> AdaptiveCard:
    """`mentioning` has names by Entra object id."""
    names = {id: re.sub(r"[^\w .@:-]", "", name) for id, name in (mentioning or {}).items()}
    entities = [
        Mention(text=f"<at>{name}</at>", mentioned=MentionedEntity(id=id, name=name)) for id, name in names.items()
    ]
    called = [TextBlock(text=" ".join(each.text or "" for each in entities), wrap=True)] if entities else []
    teams = TeamsCardProperties(width="full", entities=entities or None)
    return AdaptiveCard(version="1.5", body=[*body, *called], actions=actions or None, msteams=teams)


def fits(card: AdaptiveCard) -> bool:
    return size_of(card) <= MOST_BYTES


def size_of(part: AdaptiveCard | RichTextBlock | TextRun) -> int:
    """With the comma that follows it."""
    return len(f"{part.model_dump_json(exclude_none=True)},".encode("utf-16-le"))
