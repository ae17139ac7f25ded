"""Redacting card numbers, US social security numbers, IBANs and e-mail addresses.

Patterns are lookaheads, so that a candidate that fails its checksum cannot hide a real one that overlaps it.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from stdnum import iban, luhn, numdb
from stdnum.us import ssn

from interlock.agents.checks import names
from interlock.agents.guardrail import Guardrail, GuardrailResult

Spans = Iterator[tuple[int, int]]

_GAP = r"[\s.\-]{0,3}+"
_CARD = re.compile(rf"(?<![0-9])(?=((?:2[2-7]|[3-6][0-9])[0-9]{{2}}(?:{_GAP}[0-9]){{9,15}})(?![0-9]))")
_GROUPED_SSN = re.compile(r"(?<![0-9])(?=([0-9]{3}[\s.\-]{1,3}[0-9]{2}[\s.\-]{1,3}[0-9]{4})(?![0-9]))")
_LABELLED_SSN = re.compile(rf"(?i:ssn|ss#|social[ _-]?security)[^0-9]{{0,30}}+([0-9](?:{_GAP}[0-9]){{8}})(?![0-9])")
_IBAN_START = re.compile(rf"([A-Za-z]{{2}}){_GAP}(?=[0-9]{{2}})")
_EMAIL = re.compile(r"(?<![\w.+%'-])(?=([\w.+%'-]++@(?:[\w-]{1,63}+\.){1,8}[^\W\d_][\w-]{0,62}[^\W_]))")
_BEFORE_ADDRESS = re.compile(r"(?:(?<=\\)[nrt])?['.]*+")
_DIGITS = re.compile(r"[0-9]+")
_SEPARATORS = re.compile(r"[\s.\-]")
_ESCAPED_GAP = re.compile(r"\\[nrt]")


def _cards(text: str) -> Spans:
    is_valid = cache(luhn.is_valid)
    for match in _CARD.finditer(text):
        digits = ""
        # An expiry date or a security code may follow, so each group could be the last.
        for group in _DIGITS.finditer(text, *match.span(1)):
            digits += group[0]
            if len(digits) >= 13 and is_valid(digits):
                yield match.start(), group.end()


def _ssns(text: str) -> Spans:
    for pattern in (_GROUPED_SSN, _LABELLED_SSN):
        yield from (match.span(1) for match in pattern.finditer(text) if ssn.is_valid(_SEPARATORS.sub("", match[1])))


def _ibans(text: str) -> Spans:
    is_valid = cache(iban.is_valid)
    for start in _IBAN_START.finditer(text):
        pattern = _rest_of_iban(start[1].upper())
        rest = pattern.match(text, start.end()) if pattern else None
        if rest and is_valid(start[1] + _SEPARATORS.sub("", rest[0]), check_country=False):
            yield start.start(), rest.end()


@cache
def _rest_of_iban(country: str) -> re.Pattern[str] | None:
    layout = numdb.get("iban").info(country)[0][1].get("bban")
    if layout is None:
        return None
    length = 2 + sum(map(int, _DIGITS.findall(layout)))
    return re.compile(rf"(?:{_GAP}[A-Za-z0-9]){{{length}}}")


def _emails(text: str) -> Spans:
    return (match.span(1) for match in _EMAIL.finditer(text))


_FINDERS: dict[str, Callable[[str], Spans]] = {"card": _cards, "ssn": _ssns, "iban": _ibans, "email": _emails}


def _plain(char: str) -> str:
    """The ASCII character that this one stands for. One for one, so that positions hold."""
    category = unicodedata.category(char)
    if category == "Nd":
        return str(int(char))
    if category in ("Pd", "Cf") or char == "\u2212":
        return "-"
    if category in ("Mn", "Mc"):
        return "_"
    usual = unicodedata.normalize("NFKC", char)
    return usual if len(usual) == 1 and category != "No" else char


class RedactPII(Guardrail):
    """Replaces what it finds with `[card]`, `[ssn]`, `[iban]` or `[email]`, and lets the text pass."""

    def __init__(self, kinds: Iterable[str] = tuple(_FINDERS)) -> None:
        self._kinds = [kind.lower() for kind in names("RedactPII.kinds", kinds)]
        if not self._kinds or not set(self._kinds) <= set(_FINDERS):
            raise ValueError(f"RedactPII.kinds takes some of {', '.join(_FINDERS)}, not {self._kinds}")

    def check(self, text: str) -> GuardrailResult:
        plain = text.translate({ord(char): _plain(char) for char in set(text)})
        # A tool's result is often JSON, where a line end is a backslash and a letter.
        readings = {plain, _ESCAPED_GAP.sub("  ", plain)}
        found = [(*span, kind) for kind in self._kinds for reading in readings for span in _FINDERS[kind](reading)]
        pieces, done = [], 0
        for start, end, kind in sorted(found, key=lambda each: (each[0], -each[1])):
            if kind == "email" and (lead := _BEFORE_ADDRESS.match(text, start)):
                start = lead.end()
            if start >= done:
                pieces += [text[done:start], f"[{kind}]"]
            done = max(done, end)
        return GuardrailResult(True, text="".join(pieces) + text[done:] if found else None)
