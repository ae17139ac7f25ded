"""Card numbers. One number in ten passes the checksum, so it must also look like a card's, or be called one."""

import re
from functools import cache

from stdnum import luhn

from interlock.guardrails.ties import Spans, lead_ins, spans_of

GAP = r"[\s.\-]{0,3}+"

_CANDIDATE = re.compile(rf"(?<![0-9])(?=([0-9]{{4}}(?:{GAP}[0-9]){{8,15}})(?![0-9]))")
_DIGITS = re.compile(r"[0-9]+")
# The starts and lengths that the large networks issue. Rarer ones are too like barcodes, timestamps and snowflake ids.
_ISSUED = re.compile(r"(?:2[2-7]|[3-6].).{14}|3[47].{13}|(?:1800|2131).{11}|3[0689].{12}|62.{17}")
_PRINTED = re.compile(r"(?:2[2-7]|[3-6].).{11,}|(?:1800|2131).{11}")
_PRINTED_GROUPS = {(4, 6, 4), (4, 6, 5), *((4, 4, 4, n) for n in range(1, 8)), *((4, 4, 4, 4, n) for n in (1, 2, 3))}
_TIME = re.compile(r"(?!.{15}$)1|19|20")
_NEAR = 40
_CARD_WORD = re.compile(
    r"(?<![a-z])(?:(?:credit|debit|master)?cards?(?:n[ou]|holder|(?![a-z]))|cc(?:n|num)?(?![a-z])|pan\b|visa|amex|maestro"
    r"|carte\b|tarjeta|cart[a\u00e3]o|carta\b)|karte|\u043a\u0430\u0440\u0442|\u5361|\u30ab\u30fc\u30c9|\uce74\ub4dc",
    re.IGNORECASE,
)
_OTHER_WORD = re.compile(r"(?<![A-Za-z])(?i:id|order|invoice|tracking|serial|seed|timestamp)|Id")
_OTHER_NAME = re.compile(rf"(?:{_OTHER_WORD.pattern})[\W_]{{0,4}}$")
# Only after a lone zero is a comma taken for a decimal one: `7,4111111111111111` is also a row of a table.
_FRACTION = re.compile(r"(?:(?<=[0-9]\.)|(?<=(?<![\w.)\]])\.))[0-9]|(?<=(?<![0-9,])0,)[0-9]++(?!,\S)")
_DECIMALS = re.compile(r"\.[0-9]")
_LONG_NUMBER = re.compile(rf"[0-9](?:{GAP}[0-9]){{11,}}+")
_AFTER_COMMA = re.compile(r",[0-9]")


def find_cards(text: str) -> Spans:
    is_valid = cache(luhn.is_valid)
    for match in _CANDIDATE.finditer(text):
        digits, sizes = "", []
        # An expiry date or a security code may follow, so each group could be the last.
        for group in _DIGITS.finditer(text, *match.span(1)):
            digits += group[0]
            sizes.append(len(group[0]))
            if len(digits) >= 12 and is_valid(digits) and _is_card(text, match.start(), group.end(), digits, sizes):
                yield match.start(), group.end()


def card_ties(text: str) -> Spans:
    yield from spans_of(_LONG_NUMBER, text, beyond=_NEAR)
    yield from spans_of(_AFTER_COMMA, text)
    yield from lead_ins(_CARD_WORD, text, _NEAR)
    yield from lead_ins(_OTHER_WORD, text, 5)


def _is_card(text: str, start: int, end: int, digits: str, sizes: list[int]) -> bool:
    dots = text.count(".", start, end)
    if dots and (len(sizes) < 3 or dots < len(sizes) - 1):
        return False
    if tuple(sizes) in _PRINTED_GROUPS and _PRINTED.fullmatch(digits):
        return True
    if _FRACTION.match(text, start) or _TIME.match(digits):
        return False
    before = max(start - _NEAR, 0)
    if _CARD_WORD.search(text, before, end + _NEAR):
        return True
    is_something_else = _DECIMALS.match(text, end) or _OTHER_NAME.search(text, before, start)
    return len(sizes) == 1 and not is_something_else and bool(_ISSUED.fullmatch(digits))
