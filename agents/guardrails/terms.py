"""Guardrails made of lists of words."""

import re
from collections.abc import Iterable

from interlock.agents.checks import check_flag, names
from interlock.agents.guardrail import Guardrail, GuardrailResult, is_remark
from interlock.guardrails.folding import fold

# Thai, Lao, Chinese, Japanese and Korean put no space at the end of a word.
_SPACED_LETTER = r"[^\W\u0e00-\u0eff\u1100-\u11ff\u2e80-\ud7ff]"


def _any_of(field: str, terms: Iterable[str]) -> re.Pattern[str]:
    folded = [fold(term) for term in names(field, terms)]
    if not folded or not all(folded):
        raise ValueError(f"{field} needs at least one word or phrase, and no blank ones")
    edge = rf"(?:(?<!{_SPACED_LETTER})|(?!{_SPACED_LETTER}))"
    choices = "|".join(" ?".join(map(re.escape, term.split())) for term in folded)
    return re.compile(f"{edge}(?:{choices}){edge}")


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
