"""The Markdown in prose. It is still only text: it has no HTML and no images, and a link shows its own address."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from interlock.channels.view.prose import readable

MOST_MARKDOWN = 100_000  # characters; a longer text is shown as it was typed
_DEEPEST = 20  # the parser drops what is nested deeper

# No login, as in https://bank.example@evil.example.
_ADDRESS = re.compile(r"(?=.{,2000}$)(?:https?://[\w.:-]+(?:[/?#]\S*)?|mailto:\S+)", re.IGNORECASE | re.ASCII)
_BARE_ADDRESS = re.compile(r"(https?://(?:[^\s<>()\"`]|\([^\s<>()]{,200}\))+(?<![.,;:!?'*،؛؟。]))", re.IGNORECASE)

Style = Literal["bold", "italic", "strike", "code"]
_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}


class Span(NamedTuple):
    """The `text` of a `link` is its address."""

    text: str
    styles: frozenset[Style] = frozenset()
    link: bool = False


class Paragraph(NamedTuple):
    """An item is `depth` lists down, and has a `number` if its list is ordered. A table is text, a row to a line."""

    kind: Literal["text", "item", "code"]
    spans: list[Span]
    quoted: bool = False
    depth: int = 0
    number: int | None = None


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_ADDRESS.fullmatch(url))


# The definition of a reference would be text that nobody sees.
MARKDOWN = _Markdown("js-default", {"breaks": True, "maxNesting": _DEEPEST}).disable("reference")


def tokens(text: str, most: int = MOST_MARKDOWN) -> list[Token]:
    """The parsed text. A link or an image is its words and then an `address`, so there is neither in it."""
    if len(text) <= most:
        parsed = MARKDOWN.parse(text)
        if all(token.level < _DEEPEST - 1 for token in parsed):
            for token in parsed:
                token.children = token.children and list(_inert(token.children))
            if any(token.content.strip() for token in parsed):
                return parsed
    typed = Token("inline", "", 0, children=[_words(text)])
    return [Token("paragraph_open", "p", 1), typed, Token("paragraph_close", "p", -1)]


def paragraphs(text: str) -> Iterator[Paragraph]:
    """For a channel whose messages do not nest. Each has some text, which is `readable`."""
    numbers: list[int | None] = []  # of the latest item of each open list
    quotes, starts_item, table, last = 0, False, list[Span](), ""
    for token in tokens(text):
        spans: list[Span] = []
        match token.type:
            case "bullet_list_open" | "ordered_list_open":
                numbers.append(int(token.attrs.get("start", 1)) - 1 if token.tag == "ol" else None)
            case "bullet_list_close" | "ordered_list_close":
                numbers.pop()
            case "list_item_open":
                numbers[-1], starts_item = None if numbers[-1] is None else numbers[-1] + 1, True
            case "list_item_close":
                starts_item = False
            case "blockquote_open" | "blockquote_close":
                quotes += token.nesting
            case "fence" | "code_block" if token.content.strip():
                yield Paragraph("code", [Span(readable(token.content.removesuffix("\n")))], quotes > 0)
            case "inline" if last in ("th_open", "td_open"):
                table += [*_spans(token, bold=last == "th_open"), Span(" | ")]
            case "inline":
                spans = _spans(token, bold=last == "heading_open")
            case "tr_close":
                table[-1] = Span("\n")
            case "table_close":
                spans, table = table[:-1], []
        if spans and starts_item:
            yield Paragraph("item", spans, quotes > 0, len(numbers) - 1, numbers[-1])
        elif spans:
            yield Paragraph("text", spans, quotes > 0)
        starts_item, last = starts_item and not spans, token.type


def unformatted(text: str) -> str:
    """For a place that has no formatting, such as a link's own text."""
    return " ".join("".join(span.text for span in each.spans) for each in paragraphs(text))


def _words(text: str) -> Token:
    return Token("text", "", 0, content=text)


def _inert(children: list[Token]) -> Iterator[Token]:
    link = None
    label: list[Token] = []
    for token in children:
        if token.type == "link_open":
            link, label = token, []
        elif token.type == "link_close" and link:
            yield from _with_address([] if link.markup == "autolink" else label, str(link.attrs["href"]))
            link = None
        elif link:
            label.append(token)
        elif token.type == "image":
            yield from _with_address(token.children or [], str(token.attrs["src"]))
        elif token.type in ("text", "text_special"):
            for n, piece in enumerate(_BARE_ADDRESS.split(token.content)):
                yield _address(piece) if n % 2 else _words(piece)
        else:
            yield token


def _with_address(label: list[Token], address: str) -> list[Token]:
    """Nothing in the words is a link, even if they look like an address."""
    words = [
        _words(each.content) if each.type in ("image", "text_special") else each for each in label if each.tag != "a"
    ]
    if "".join(each.content for each in words) in ("", address):
        return [_address(address)]
    return [*words, _words(" ("), _address(address), _words(")")] if address else words


def _address(typed: str) -> Token:
    """It is shown in ASCII, as it is followed, so that no letter can pass for another."""
    address = MARKDOWN.normalizeLink(typed)
    return Token("address", "a", 0, content=address) if MARKDOWN.validateLink(address) else _words(typed)


def _spans(inline: Token, *, bold: bool) -> list[Span]:
    opened: dict[Style, int] = {"bold": int(bold), "italic": 0, "strike": 0}
    spans = []
    for token in inline.children or ():
        if token.tag in _STYLES:
            opened[_STYLES[token.tag]] += token.nesting
        elif text := "\n" if token.tag == "br" else token.content:
            opened["code"] = token.tag == "code"
            styles = frozenset(style for style, count in opened.items() if count)
            spans.append(Span(text, styles, token.type == "address"))
    alike = groupby(spans, lambda span: (span.styles, span.link and span))
    return [Span(readable("".join(each.text for each in run)), styles, bool(link)) for (styles, link), run in alike]
