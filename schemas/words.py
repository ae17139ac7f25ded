"""The words by which a request is found. What is stored and what is typed are split in the same way."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice

from interlock.schemas.requests import Request
from interlock.schemas.text import MASK

INDEXED_WORDS = 12
_VALUES_READ = 50
_CHARACTERS_READ = 2000

# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_DIGIT = re.compile(r"\d")


def words_in(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(text.casefold())


def most_telling_first(words: Iterable[str]) -> list[str]:
    return sorted(words, key=lambda word: (not _is_like_an_id(word), -len(word), word))


def all_words(request: Request) -> set[str]:
    return {word for text in _texts(request) for word in words_in(text)}


def indexed_words(request: Request) -> tuple[list[str], bool]:
    """Those that get an entry in the index, and whether there may be more. Ids come first, then short values."""
    texts = list(islice(_texts(request), _VALUES_READ + 1))
    values = [words_in(text[:_CHARACTERS_READ]) for text in texts]
    cut = [words for text, words in zip(texts, values, strict=True) if len(text) > _CHARACTERS_READ]
    for words in cut:
        del words[-1:]  # it may be half of one
    found = list(dict.fromkeys(word for words in sorted(values, key=len) for word in words))
    if len(found) > INDEXED_WORDS:
        found.sort(key=lambda word: not _is_like_an_id(word))
    return found[:INDEXED_WORDS], bool(cut) or len(texts) > _VALUES_READ or len(found) > INDEXED_WORDS


def _is_like_an_id(word: str) -> bool:
    return len(word) > 2 and _DIGIT.search(word) is not None


def _texts(request: Request) -> Iterator[str]:
    details = request.question.details if request.question else None
    return _values([request.prompt or None, request.arguments, details])


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif isinstance(value, str):
        yield value.replace(MASK, " ")
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield str(value)
