"""One spelling for text that reads the same."""

import re
import unicodedata

# A tool's result is often JSON, where a line end is a backslash and a letter.
_GAPS = re.compile(r"(?:[\s_\-\u2010-\u2015]|\\[nrt])++")
_EMPHASIS = "*`"


def fold(text: str) -> str:
    """Without case, accents, invisible characters and Markdown emphasis; each gap between words is one space."""
    text = _decomposed(text).casefold()
    dropped = {ord(char): None for char in set(text) if char in _EMPHASIS or _is_decoration(char)}
    return _GAPS.sub(" ", text.translate(dropped)).replace("\u2019", "'").strip()


def _decomposed(text: str) -> str:
    # A character at a time: on a whole text, Unicode's sorting of a long run of accents is quadratic.
    return text.translate({ord(char): unicodedata.normalize("NFKD", char) for char in set(text)})


def _is_decoration(char: str) -> bool:
    return "\u0300" <= char <= "\u036f" or "\ufe00" <= char <= "\ufe0f" or unicodedata.category(char) == "Cf"
