"""Prose as HTML. Every tag is the renderer's own, and none has an attribute but a link's address or a list's start."""

from markdown_it.token import Token
from markupsafe import Markup

from interlock.channels.view.markdown import MOST_MARKDOWN, tokens
from interlock.channels.view.prose import pieces
from interlock.schemas.text import visible

_LINK = Markup('<a href="{0}" rel="noopener noreferrer nofollow">{0}</a>')


def prose(text: str, most: int = MOST_MARKDOWN) -> Markup:
    """A page with many texts reads the Markdown of only those with at `most` so many characters."""
    return _rendered(tokens(text, most))


def headline(text: str) -> Markup:
    """The same, with its first paragraph as the page's heading."""
    parsed = tokens(text)
    if parsed[0].type not in ("paragraph_open", "heading_open"):
        return Markup("<h1>Question</h1>") + _rendered(parsed)
    rest = _rendered(parsed[3:]) if parsed[3:] else ""
    return Markup('<h1 dir="auto">{}</h1>{}').format(_html(parsed[1]), rest)


def worded(text: str) -> Markup:
    """Without Markdown."""
    return Markup().join(
        Markup("<mark>%s</mark>") % visible(piece) if hidden else piece for piece, hidden in pieces(text)
    )


def _rendered(parsed: list[Token]) -> Markup:
    return Markup('<div class="prose">%s</div>') % Markup().join(map(_html, parsed))


def _html(token: Token) -> Markup:
    match token.type:
        case "inline":
            return Markup().join(map(_html, token.children or ()))
        case "text":
            return worded(token.content)
        case "address":
            return _LINK.format(token.content)
        case "code_inline":
            return Markup("<code>%s</code>") % worded(token.content)
        case "fence" | "code_block":
            return Markup('<pre class="block">\n%s</pre>') % worded(token.content.removesuffix("\n"))
        case "ordered_list_open":
            return Markup('<ol dir="auto" start="%s">') % token.attrs.get("start", 1)
    # A heading of the text's must not pass for one of the page's.
    tag = "h3" if token.type.startswith("heading") else token.tag
    if token.nesting < 0:
        return Markup("</%s>") % tag
    return Markup('<%s dir="auto">' if tag in ("p", "h3", "ul", "table") and token.level == 0 else "<%s>") % tag
