"""Words that are there to be read, such as an answer or a note. What is being approved is in text.py's care.

Prose keeps the invisible characters that emoji and scripts are written with.
"""

import re
import unicodedata
from collections.abc import Iterator

from msgspec import structs

from interlock.channels.view import contents
from interlock.schemas.requests import PendingAction, Settlement
from interlock.schemas.text import visible

# The sections of a request that are `readable`. A tool gets them as typed, so they are not Markdown.
HEADINGS = ("Answer", "Options")

_LINE_END = re.compile("\r\n|[\r\u2028\u2029]")
_TAGS = "|".join("".join(chr(0xE0000 + ord(char)) for char in land) for land in ("gbeng", "gbsct", "gbwls"))
# A flag that is spelled with tags, or any one character that might not show.
_DOUBTFUL = re.compile(f"\U0001f3f4(?:{_TAGS})\U000e007f|[^\t\n -~]")
_SELECTOR = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")
# Emoji that are newer than Python's tables, and Arabic's signs before numbers.
_DRAWN = re.compile("[\U0001f000-\U0001faff\u0600-\u0605\u06dd]")
_JOINERS = "\u200b\u200c\u200d"
_DIRECTION_MARKS = "\u061c\u200e\u200f"


def is_prose(action: PendingAction) -> bool:
    """Whether its prompt is. That of an approval or an authorization says what is being approved."""
    return action.question is not None and action.question.form != "authorize"


def outcome_and_note(settlement: Settlement) -> tuple[str, str]:
    """The outcome in words, of which only a person's note is prose."""
    whole, bare = contents.outcome(settlement), contents.outcome(structs.replace(settlement, note=""))
    return (f"{bare}: ", settlement.note) if whole == f"{bare}: {settlement.note}" else (whole, "")


def readable(text: str) -> str:
    """Like `visible`, but for what writing needs. Direction overrides are still spelled out."""
    return "".join(visible(piece) if hidden else piece for piece, hidden in pieces(text))


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The text with plain line ends, in pieces, each with whether it has to be spelled out."""
    text, start = _LINE_END.sub("\n", text), 0
    right_to_left = any(char.isalpha() and unicodedata.bidirectional(char) in ("R", "AL") for char in set(text))
    for found in _DOUBTFUL.finditer(text):
        char, at = found[0], found.start()
        if len(char) == 1 and not _shows(char) and not _is_needed(text, at, right_to_left):
            yield from ((text[start:at], False), (char, True))
            start = at + 1
    yield text[start:], False


def _shows(char: str) -> bool:
    return visible(char) == char or bool(_DRAWN.match(char))


def _is_needed(text: str, at: int, right_to_left: bool) -> bool:
    """Among ASCII, or many in a row, these could only hide something."""
    before, char, after = text[max(at - 1, 0) : at], text[at], text[at + 1 : at + 2]
    if _SELECTOR.match(char):
        return (not before.isascii() and _shows(before)) or after == "\u20e3"
    if char in _JOINERS:
        return any(not each.isascii() and _shows(each) for each in (before, after))
    return char in _DIRECTION_MARKS and right_to_left and _shows(before)
