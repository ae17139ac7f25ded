"""Guardrails made of lists of words."""

import re
from collections.abc import Iterable

from interlock.agents.checks import check_flag, names
from interlock.agents.guardrail import Guardrail, GuardrailResult, is_remark
from interlock.guardrails.folding import SPACED_LETTER, fold

# The vowel signs of Indic scripts are parts of words, though not to `\w`.
_IN_WORD = rf"(?:{SPACED_LETTER}|[\u0900-\u0963\u0966-\u0dff])"
# Folding parts a kana from its voicing mark, and a Korean syllable from its last consonant.
_REST_OF_LETTER = r"[\u3099\u309a\u11a8-\u11ff]"


def _any_of(field: str, terms: Iterable[str]) -> re.Pattern[str]:
    folded = [fold(term) for term in names(field, terms)]
    if not folded or not all(folded):
        raise ValueError(f"{field} needs at least one word or phrase, and no blank ones")
    edge = rf"(?:(?<!{_IN_WORD})|(?!{_IN_WORD}))"
    choices = "|".join(" ?".join(map(re.escape, term.split())) for term in folded)
    return re.compile(f"{edge}(?:{choices})(?!{_REST_OF_LETTER}){edge}")


class ForbiddenTerms(Guardrail):
    """Blocks text that holds one of these words or phrases. With `retry`, a model is asked again."""

    def __init__(
        self, terms: Iterable[str], *, message: str = "the text holds a forbidden term", retry: bool = False
    ) -> None:
        check_flag("ForbiddenTerms.retry", retry)
        self._terms = _any_of("ForbiddenTerms.terms", terms)
        self._failed = GuardrailResult(False, message, retry=retry)

    def check(self, text: str) -> GuardrailResult:
        return self._failed if self._terms.search(fold(text)) else GuardrailResult(True)


class TopicGate(Guardrail):
    """Blocks text that holds none of these words or phrases."""

    def __init__(self, keywords: Iterable[str], *, message: str = "that is outside this agent's topics") -> None:
        self._keywords = _any_of("TopicGate.keywords", keywords)
        self._failed = GuardrailResult(False, message)

    def check(self, text: str) -> GuardrailResult:
        return GuardrailResult(True) if is_remark() or self._keywords.search(fold(text)) else self._failed
