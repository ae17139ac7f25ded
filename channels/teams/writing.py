"""Prose, such as an answer or a question, with its Markdown drawn by us and not by Teams."""

from collections.abc import Iterator
from typing import Any

from microsoft_teams.cards import AdaptiveCard, OpenUrlAction, RichTextBlock, TextRun

from interlock.channels.teams.elements import MOST_BYTES, card_of, runs, size_of, words
from interlock.channels.view import markdown
from interlock.channels.view.narration import answer_of
from interlock.schemas.results import RunResult

_MOST_MESSAGES = 10
_RUN_LENGTH, _BLOCK_BYTES, _FRAME_BYTES = 2000, 8000, 1000
_STYLES: dict[str, dict[str, Any]] = {
    "bold": {"weight": "Bolder"},
    "italic": {"italic": True},
    "strike": {"strikethrough": True},
    "code": {"font_type": "Monospace"},
}


def written(text: str) -> Iterator[RichTextBlock]:
    """A block for each paragraph, or several for a long one, so that any block fits a message."""
    for paragraph in markdown.paragraphs(text):
        inlines: list[Any] = []
        size = 0
        for run in _runs(paragraph):
            if size > _BLOCK_BYTES:
                yield RichTextBlock(inlines=inlines)
                inlines, size = [], 0
            inlines.append(run)
            size += size_of(run)
        if inlines:
            yield RichTextBlock(inlines=inlines, spacing="Small" if paragraph.kind == "item" else None)


def answer_cards(run: RunResult) -> list[AdaptiveCard]:
    if run.error is not None:
        blocks = written(f"The run ended without an answer ({run.error.code}): {run.error.message}")
    elif isinstance(run.final_output, str):
        blocks = written(run.final_output)
    else:
        blocks = written(f"    {answer_of(run)}")  # as code
    pages: list[list[RichTextBlock]] = [[]]
    size = _FRAME_BYTES
    for block in blocks:
        if (size := size + size_of(block)) > MOST_BYTES:
            if len(pages) == _MOST_MESSAGES:
                pages[-1].append(words(f"The rest is cut. See interlock show {run.run_id}.", weight="Bolder"))
                break
            pages.append([])
            size = _FRAME_BYTES + size_of(block)
        pages[-1].append(block)
    return [card_of(*(page or [words("")])) for page in pages]


def _runs(paragraph: markdown.Paragraph) -> Iterator[TextRun]:
    if paragraph.kind == "item":
        marker = "•" if paragraph.number is None else f"{paragraph.number}."
        yield TextRun(text="\N{EM SPACE}" * paragraph.depth + f"{marker} ")
    for span in paragraph.spans:
        styles = {*span.styles, paragraph.kind}
        style = {name: value for each in _STYLES if each in styles for name, value in _STYLES[each].items()}
        if paragraph.quoted:
            style["is_subtle"] = True
        if span.link:
            style |= {"color": "Accent", "select_action": OpenUrlAction(url=span.text)}
        for at in range(0, len(span.text), _RUN_LENGTH):
            yield from runs(span.text[at : at + _RUN_LENGTH], **style)
