"""Guardrails made of lists of words."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache

from interlock.agents.checks import check_flag, names
from interlock.agents.guardrail import Guardrail, GuardrailResult, is_remark
from interlock.guardrails.folding import SPACED_LETTER, fold

# The vowel signs of Indic scripts are parts of words, though not to `\w`.
_IN_WORD = rf"(?:{SPACED_LETTER}|[\u0900-\u0963\u0966-\u0dff])"
# Folding parts a kana from its voicing mark, and a Korean syllable from its last consonant.
_REST_OF_LETTER = r"[\u3099\u309a\u11a8-\u11ff]"
_EDGE = re.compile(rf"(?:(?<!{_IN_WORD})|(?!{_IN_WORD}))")
_GOES_ON = re.compile(f"{_IN_WORD}|{_REST_OF_LETTER}")
_CUTS_TRIED = 256


def _folded(field: str, terms: Iterable[str]) -> list[str]:
    folded = [fold(term) for term in names(field, terms)]
    if not folded or not all(folded):
        raise ValueError(f"{field} needs at least one word or phrase, and no blank ones")
    return folded


def _any_of(folded: list[str]) -> re.Pattern[str]:
    choices = "|".join(" ?".join(map(re.escape, term.split())) for term in folded)
    return re.compile(f"{_EDGE.pattern}(?:{choices})(?!{_REST_OF_LETTER}){_EDGE.pattern}")


@lru_cache(4096)
def _ends_a_word(char: str) -> bool:
    """Whether a word that stands before this character ends there."""
    return not _GOES_ON.match(fold(f"a{char}a"), 1)


class ForbiddenTerms(Guardrail):
    """Blocks text that holds one of these words or phrases. With `retry`, a model is asked again."""

    def __init__(
        self, terms: Iterable[str], *, message: str = "the text holds a forbidden term", retry: bool = False
    ) -> None:
        check_flag("ForbiddenTerms.retry", retry)
        folded = _folded("ForbiddenTerms.terms", terms)
        self._terms = _any_of(folded)
        self._unspaced = sorted(term.replace(" ", "") for term in folded)
        self._longest = max(map(len, folded))
        self._failed = GuardrailResult(False, message, retry=retry)

    def check(self, text: str) -> GuardrailResult:
        return self._failed if self._terms.search(fold(text)) else GuardrailResult(True)

    def settled(self, text: str) -> int:
        for cut in range(len(text), max(len(text) - _CUTS_TRIED, 0), -1):
            between_words = text[cut - 1].isspace() or (cut < len(text) and _ends_a_word(text[cut]))
            if between_words and not self._may_have_begun(text, cut):
                return cut
        return 0

    def _may_have_begun(self, text: str, cut: int) -> bool:
        start = max(cut - 4 * self._longest - 64, 0)
        before = fold(text[start:cut])
        if start and len(before) <= self._longest + 2:
            return True  # it is nearly all gaps and invisible characters, and a term may reach across those
        for edge in _EDGE.finditer(before, max(len(before) - self._longest, 0)):
            begun = before[edge.start() :].replace(" ", "")
            longer = bisect_right(self._unspaced, begun)
            if begun and longer < len(self._unspaced) and self._unspaced[longer].startswith(begun):
                return True
        return False


class TopicGate(Guardrail):
    """Blocks text that holds none of these words or phrases."""

    def __init__(self, keywords: Iterable[str], *, message: str = "that is outside this agent's topics") -> None:
        self._keywords = _any_of(_folded("TopicGate.keywords", keywords))
        self._failed = GuardrailResult(False, message)

    def check(self, text: str) -> GuardrailResult:
        return GuardrailResult(True) if is_remark() or self._keywords.search(fold(text)) else self._failed
