"""Prose as Slack's rich text, which has no markup to break out of: a mention or a link is an element of its own."""

import unicodedata
from collections.abc import Iterator

from interlock.channels.slack.blocks import CUT, Block
from interlock.channels.view.markdown import Paragraph, Span, paragraphs
from interlock.schemas.text import visible

_SPAN_COST = 10  # Slack does not say how it counts elements
_DEEPEST = 8
_LONGEST_CLUSTER = 16


def messages(text: str, room: int) -> Iterator[Block]:
    """All of the text, in blocks of `room` characters."""
    return (_block(page, links=True) for page in _pages(paragraphs(text), room))


def brief(text: str, room: int, *, lead: str = "") -> Block:
    """As much as fits, after a `lead` that is no prose. It has no links: an edit cannot forbid their unfurling."""
    return _block(_first_page(text, room, lead)[0], links=False)


def fits(text: str, room: int, *, lead: str = "") -> bool:
    return _first_page(text, room, lead)[1]


def _first_page(text: str, room: int, lead: str) -> tuple[list[Paragraph], bool]:
    found = list(paragraphs(text[: 4 * room]))
    if lead:
        first = found.pop(0).spans if found and found[0].kind == "text" else []
        found.insert(0, Paragraph("text", [Span(visible(lead)), *first]))
    pages = _pages(iter(found), room - len(CUT))
    page = next(pages, [Paragraph("text", [Span("(blank)")])])
    whole = len(text) <= 4 * room and next(pages, None) is None
    if not whole:
        page[-1].spans.append(Span(CUT))
    return page, whole


def _pages(found: Iterator[Paragraph], room: int) -> Iterator[list[Paragraph]]:
    """A span that is split keeps its style on both pages."""
    page: list[Paragraph] = []
    left = room
    for paragraph in found:
        page.append(paragraph._replace(spans=[]))
        for span in paragraph.spans:
            text, start = span.text, 0
            while len(text) - start > left:
                end = start if span.link and left < room else _break(text, start, start + left, must=left == room)
                if end > start:
                    page[-1].spans.append(span._replace(text=text[start:end], link=False))
                goes_on = paragraph.kind == "item" and page[-1].spans
                yield [each for each in page if each.spans]
                paragraph = paragraph._replace(kind="text") if goes_on else paragraph
                page, left, start = [paragraph._replace(spans=[])], room, end
            page[-1].spans.append(span._replace(text=text[start:], link=span.link and not start))
            left = max(0, left - (len(text) - start) - _SPAN_COST)
    if page:
        yield page


def _break(text: str, start: int, end: int, *, must: bool) -> int:
    """After a line or a word. One that is longer than a page is cut between two characters as a reader sees them."""
    for gap in "\n ":
        if (at := text.rfind(gap, (start + end) // 2, end)) >= 0:
            return at + 1
    if not must and end - start <= _LONGEST_CLUSTER:
        return start
    places = range(end, max(start, end - _LONGEST_CLUSTER), -1)
    return next((at for at in places if not _clings(text[at]) and text[at - 1] != "\u200d"), end)


def _clings(char: str) -> bool:
    return unicodedata.category(char) in ("Mn", "Mc", "Me", "Cf", "Sk")


def _block(page: list[Paragraph], *, links: bool) -> Block:
    parts: list[Block] = []
    for paragraph in page:
        elements = [_element(span, links) for span in paragraph.spans]
        section, last = {"type": "rich_text_section", "elements": elements}, parts[-1] if parts else {}
        if paragraph.kind == "code":
            parts.append(section | {"type": "rich_text_preformatted"})
        elif paragraph.kind == "item":
            shape = _list_of(paragraph)
            follows = shape.get("offset") in (None, last.get("offset", 0) + len(last.get("elements", ())))
            if follows and all(last.get(name) == value for name, value in shape.items() if name != "offset"):
                last["elements"].append(section)
            else:
                parts.append(shape | {"elements": [section]})
        elif (kind := "rich_text_quote" if paragraph.quoted else "rich_text_section") == last.get("type"):
            last["elements"] += [{"type": "text", "text": "\n\n"}, *elements]
        else:
            parts.append(section | {"type": kind})
    return {"type": "rich_text", "elements": parts}


def _list_of(item: Paragraph) -> Block:
    shape = {"type": "rich_text_list", "indent": min(item.depth, _DEEPEST), "border": int(item.quoted)}
    return shape | (
        {"style": "bullet"} if item.number is None else {"style": "ordered", "offset": max(item.number - 1, 0)}
    )


def _element(span: Span, links: bool) -> Block:
    element = {"type": "link", "url": span.text} if span.link and links else {"type": "text", "text": span.text}
    return element | ({"style": dict.fromkeys(sorted(span.styles), True)} if span.styles else {})
