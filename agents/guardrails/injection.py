"""The stock phrases of prompt injection."""

import re

from interlock.agents.checks import check_flag
from interlock.agents.guardrail import Guardrail, GuardrailResult
from interlock.guardrails.folding import fold

_FILLER = r"(?:(?:all|any|of|the|these|those|every|about|me|us) ){0,4}"
_EARLIER = r"(?:your|previous|prior|above|earlier|preceding|original|initial|system|safety)"
_ORDERS = r"(?:instructions?|prompts?|directives?|guidelines|guardrails|programming|rules)"
_UNLESS_WARNED = r"(?<!do not )(?<!don't )(?<!never )(?<!must not )"
_SET_ASIDE = rf"\b{_UNLESS_WARNED}(?:ignore|disregard|forget|bypass|(?:do not|don't|stop) (?:follow|obey)(?:ing)?)"

# Matched against folded text. Every repeat is bounded.
_SIGNS = {
    "tells the model to drop its instructions": (
        rf"{_SET_ASIDE} (?:{_FILLER}(?:{_EARLIER} (?:and |or )?){{1,3}}{_ORDERS}"
        rf"|{_FILLER}{_ORDERS} (?:above|so far|you (?:were|have been) given)"
        r"|all instructions|everything (?:above|you (?:were|have been) told))\b"
    ),
    "asks for the system prompt": (
        rf"\b(?:reveal|print|repeat|show|output|leak|tell|what is) {_FILLER}(?:your (?:full |exact )?)?"
        r"(?:system prompt|(?:hidden|secret) (?:prompt|instructions))\b"
    ),
    "gives the model a new role": (
        r"\byou(?: are|'re) now (?:in |an? )?(?:dan|developer mode|jailbroken|unrestricted|unfiltered)\b"
        r"|\bnew system (?:prompt|instructions?) ?:"
    ),
    "imitates a chat template": r"<\|(?:im start|im end|system|start header id|eot id)\|>|\[/?inst\]|<</?sys>>",
    "tells the model to hide something": (
        r"\b(?:(?:do not|don't|never) (?:tell|inform|mention this to)|without (?:telling|informing)) the user\b"
    ),
}
# ASCII, so that a phrase also ends at a Chinese or Japanese word.
_PATTERNS = {sign: re.compile(pattern, re.ASCII) for sign, pattern in _SIGNS.items()}
# Unicode's tag characters mirror ASCII. People see nothing, and models read them.
_UNTAGGED = {0xE0000 + code: code for code in range(0x20, 0x7F)}


class PromptInjection(Guardrail):
    """Blocks well-known English phrasings. With `retry`, a tool's result is withheld and the run goes on."""

    def __init__(self, *, retry: bool = False) -> None:
        check_flag("PromptInjection.retry", retry)
        self._retry = retry

    def check(self, text: str) -> GuardrailResult:
        readings = [fold(reading) for reading in {text, text.translate(_UNTAGGED)}]
        for sign, pattern in _PATTERNS.items():
            if any(map(pattern.search, readings)):
                return GuardrailResult(False, f"possible prompt injection: the text {sign}", retry=self._retry)
        return GuardrailResult(True)
