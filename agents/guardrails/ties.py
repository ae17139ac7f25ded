"""Where a text may be cut without changing what RedactPII finds in it.

A cut follows a break, which no address or id holds. Numbers reach across breaks, so each kind names its *ties*: the
spans that must stay in one piece. They are sought in the text up to its last break, followed by `UNWRITTEN`.
"""

import re
from collections.abc import Iterable, Iterator

Spans = Iterator[tuple[int, int]]

# Digits continue whatever has begun, so they stand for the text to come. An IBAN needs the most.
UNWRITTEN = "0" * 34

_THROUGH_LAST_BREAK = re.compile(r'.*(?:[\s,;"]|[^\w\x00-\x7f])', re.DOTALL)
_THROUGH_LAST_DIGIT = re.compile(r".*[0-9]", re.DOTALL)


def last_break(text: str, end: int) -> int:
    """The position after it."""
    found = _THROUGH_LAST_BREAK.match(text, 0, end)
    return found.end() if found else 0


def last_cut(text: str, end: int, ties: Iterable[tuple[int, int]]) -> int:
    for start, stop in sorted(ties, reverse=True):
        if start < end < stop:
            end = last_break(text, start)
    return end


def spans_of(pattern: re.Pattern[str], text: str, *, beyond: int = 0) -> Spans:
    return ((match.start(), match.end() + beyond) for match in pattern.finditer(text))


def lead_ins(words: re.Pattern[str], text: str, reach: int) -> Spans:
    """Ties each of these words to the digits that are at most `reach` characters after it."""
    for word in words.finditer(text):
        if digits := _THROUGH_LAST_DIGIT.match(text, word.end(), word.end() + reach + 1):
            yield word.start(), digits.end()
