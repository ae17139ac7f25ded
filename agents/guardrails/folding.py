"""One spelling for text that reads the same."""

import re
import unicodedata

# Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean put no space at the end of a word.
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\ud7ff"
SPACED_LETTER = rf"[^\W{UNSPACED}]"

# A tool's result is often JSON, where a line end is a backslash and a letter.
_GAPS = re.compile(r"(?:[\s_\-\u2010-\u2015]|\\[nrt])++")
_EMPHASIS = "*`"
# Accents, the optional vowels of Hebrew and Arabic, Arabic's stretching stroke, and variation selectors.
_DECORATION = re.compile(r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")


def fold(text: str) -> str:
    """Without case, accents, invisible characters and Markdown emphasis; each gap between words is one space."""
    text = _decomposed(text).casefold().replace("\u0131", "i")  # the capital of Turkish's dotless i is I
    dropped = {ord(char): None for char in set(text) if char in _EMPHASIS or _is_decoration(char)}
    return _GAPS.sub(" ", text.translate(dropped)).replace("\u2019", "'").strip()


def _decomposed(text: str) -> str:
    # A character at a time: on a whole text, Unicode's sorting of a long run of accents is quadratic.
    return text.translate({ord(char): unicodedata.normalize("NFKD", char) for char in set(text)})


def _is_decoration(char: str) -> bool:
    return bool(_DECORATION.match(char)) or unicodedata.category(char) == "Cf"
