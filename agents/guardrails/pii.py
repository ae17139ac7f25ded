"""Redacting card numbers, US social security numbers, IBANs, e-mail addresses and phone numbers.

Patterns are lookaheads, so that a candidate that fails its checksum cannot hide a real one that overlaps it.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from stdnum import iban, numdb
from stdnum.us import ssn

from interlock.agents.checks import names
from interlock.agents.guardrail import Guardrail, GuardrailResult
from interlock.guardrails.cards import GAP, card_ties, find_cards
from interlock.guardrails.emails import find_emails
from interlock.guardrails.folding import UNSPACED
from interlock.guardrails.phones import Phones
from interlock.guardrails.ties import UNWRITTEN, Spans, last_break, last_cut, lead_ins, spans_of

_SSN_WITH_GAPS = r"[0-9]{3}[\s\-]{1,3}[0-9]{2}[\s\-]{1,3}[0-9]{4}"
_SSN_WITH_DOTS = r"(?<![@v/])(?<!==)(?<![Vv]ersion )[0-9]{3}\.\s?[0-9]{2}\.\s?[0-9]{4}"
_GROUPED_SSN = re.compile(rf"(?<![0-9])(?<![0-9][.\-])(?=({_SSN_WITH_GAPS}|{_SSN_WITH_DOTS})(?![.\-]?[0-9]))")
_SSN_WORD = r"(?<![A-Za-z])(?i:ssn)|(?i:ssn)(?![a-z])|(?i:ss#|social[ _-]?security)"  # not in `className`
_LABELLED_SSN = re.compile(rf"(?:{_SSN_WORD})[^0-9]{{0,30}}+([0-9](?:{GAP}[0-9]){{8}})(?![0-9])")
_SSN_LABEL = re.compile(_SSN_WORD)
_SSN_DIGITS = re.compile(rf"[0-9](?:{GAP}[0-9]){{8,}}+")
_SSN_PRELUDE = re.compile(r"(?i:social|version) ")
_IBAN_START = re.compile(rf"([A-Za-z]{{2}}){GAP}(?=[0-9]{{2}})")
# A UUID, or a hash. Some IBANs are hexadecimal too, but have only digits after their country.
_HEX_ID = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![0-9a-z])(?:0x)?(?![a-f]{0,2}[0-9]++(?![a-f]))[0-9a-f]{24,}+(?![a-z])",
    re.IGNORECASE,
)
_LETTER = re.compile(r"[A-Za-z0-9+/]")
_AFTER_LETTER = re.compile(r"(?<=[A-Za-z0-9+])")
_DIGITS = re.compile(r"[0-9]+")
_SEPARATORS = re.compile(r"[\s.\-]")
_ESCAPED_GAP = re.compile(r"\\[nrt]")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def _ssns(text: str) -> Spans:
    for pattern in (_GROUPED_SSN, _LABELLED_SSN):
        yield from (match.span(1) for match in pattern.finditer(text) if ssn.is_valid(_SEPARATORS.sub("", match[1])))


def _ssn_ties(text: str) -> Spans:
    yield from spans_of(_SSN_DIGITS, text)
    yield from lead_ins(_SSN_LABEL, text, 30)
    yield from lead_ins(_SSN_PRELUDE, text, 0)


def _ibans(text: str) -> Spans:
    is_valid = cache(iban.is_valid)
    for start, end in _iban_shapes(text):
        if _AFTER_LETTER.match(text, start) and _LETTER.match(text, end):
            continue  # the middle of a token, as in Base64
        if is_valid(_SEPARATORS.sub("", text[start:end]), check_country=False):
            yield start, end


def _iban_shapes(text: str) -> Spans:
    for start in _IBAN_START.finditer(text):
        pattern = _rest_of_iban(start[1].upper())
        if rest := pattern and pattern.match(text, start.end()):
            yield start.start(), rest.end()


@cache
def _rest_of_iban(country: str) -> re.Pattern[str] | None:
    layout = numdb.get("iban").info(country)[0][1].get("bban")
    if layout is None:
        return None
    length = 2 + sum(map(int, _DIGITS.findall(layout)))
    return re.compile(rf"(?:{GAP}[A-Za-z0-9]){{{length}}}")


class _Kind(NamedTuple):
    find: Callable[[str], Spans]
    ties: Callable[[str], Iterable[tuple[int, int]]] = lambda text: ()


_USUAL_KINDS = {
    "card": _Kind(find_cards, card_ties),
    "ssn": _Kind(_ssns, _ssn_ties),
    "iban": _Kind(_ibans, _iban_shapes),
    "email": _Kind(find_emails),
}


def _plain(char: str) -> str:
    """The ASCII character that this one stands for. One for one, so that positions hold."""
    category = unicodedata.category(char)
    if category == "Nd":
        return str(int(char))
    if char == "\u2014":  # a dash between words, which would otherwise join an address
        return " "
    if category in ("Pd", "Cf") or char == "\u2212":
        return "-"
    if category in ("Mn", "Mc"):
        return "\u4e00" if _UNSPACED.match(char) else "_"  # a letter, of a script like its own
    usual = unicodedata.normalize("NFKC", char)
    return usual if len(usual) == 1 and category != "No" else char


def _in_plain_characters(text: str) -> str:
    return text if text.isascii() else text.translate({ord(char): _plain(char) for char in set(text)})


def _readings(plain: str) -> tuple[str, str]:
    """The text in which addresses are sought, and the one for numbers."""
    # A tool's result is often JSON, where a line end is a backslash and a letter.
    plain = _ESCAPED_GAP.sub("  ", plain)
    return plain, _HEX_ID.sub(lambda found: "#" * len(found[0]), plain)


class RedactPII(Guardrail):
    """Replaces what it finds with its kind, such as `[card]`, and lets the text pass.

    The kind `phone` must be asked for. It takes any number with a `+`, and the national ones of `phone_regions`.
    """

    def __init__(
        self, kinds: Iterable[str] = tuple(_USUAL_KINDS), *, phone_regions: Iterable[str] | None = None
    ) -> None:
        wanted, known = [kind.lower() for kind in names("RedactPII.kinds", kinds)], dict(_USUAL_KINDS)
        if "phone" in wanted:
            phones = Phones(["US"] if phone_regions is None else phone_regions)
            known["phone"] = _Kind(phones.find, phones.ties)
        elif phone_regions is not None:
            raise ValueError('RedactPII.phone_regions needs "phone" among the kinds')
        if not wanted or not set(wanted) <= set(known):
            raise ValueError(f"RedactPII.kinds takes some of {', '.join(_USUAL_KINDS)}, phone, not {wanted}")
        self._kinds = {kind: known[kind] for kind in wanted}

    def check(self, text: str) -> GuardrailResult:
        pieces, done = [], 0
        for start, end, kind in self.find(text):
            pieces += [text[done:start], f"[{kind}]"]
            done = end
        return GuardrailResult(True, text="".join(pieces) + text[done:] if pieces else None)

    def settled(self, text: str) -> int:
        plain = _in_plain_characters(text)
        end = last_break(plain, len(plain))
        numbers = _readings(plain[:end])[1] + UNWRITTEN
        return last_cut(plain, end, [tie for kind in self._kinds.values() for tie in kind.ties(numbers)])

    def find(self, text: str) -> list[tuple[int, int, str]]:
        """The start, end and kind of each part that `check` replaces, in order."""
        plain, numbers = _readings(_in_plain_characters(text))
        found = [
            (*span, name)
            for name, kind in self._kinds.items()
            for span in kind.find(plain if name == "email" else numbers)
        ]
        merged: list[tuple[int, int, str]] = []
        for start, end, kind in sorted(found, key=lambda each: (each[0], -each[1])):
            if not merged or start >= merged[-1][1]:
                merged.append((start, end, kind))
            elif end > merged[-1][1]:
                merged[-1] = (merged[-1][0], end, merged[-1][2])
        return merged
