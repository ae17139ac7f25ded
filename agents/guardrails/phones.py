"""Phone numbers. `phonenumbers` knows each country's; here is what tells one from an order number or a date."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain

from interlock.agents.checks import import_extra, names
from interlock.guardrails.ties import Spans, lead_ins, spans_of

_FEWEST_DIGITS, _MOST_DIGITS = 7, 18
_RUN = re.compile(
    rf"(?P<number>(?:\(?\+ ?)?\(?[0-9](?:[ ()./-]{{0,3}}+[0-9]){{{_FEWEST_DIGITS - 1},}}+)"
    r"(?: ?(?i:x|ext\.?) ?[0-9]{1,6}+)?"
)
_GROUP = re.compile(r"(?:\(?\+ ?)?\(?[0-9](?:[().-]*+[0-9])*+")
_NOT_DIGITS = re.compile(r"[^0-9]+")
# So that a long table of numbers is not searched at each of them.
_PLAIN_STARTS = 3

_DAY, _YEAR, _BYTE = r"(?:[0-2]?[0-9]|3[01])", r"(?:19|20)[0-9]{2}", r"(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})"
_OTHER_NOTATION = re.compile(
    rf"(?<![0-9+])(?<![0-9][.-])(?:{_YEAR}([./-]){_DAY}\1{_DAY}|{_DAY}([./-]){_DAY}\2(?:{_YEAR}|[0-9]{{2}})"
    rf"|{_YEAR}-{_YEAR}|{_BYTE}(?:\.{_BYTE}){{3}}|[0-9]{{1,2}}(?::[0-5][0-9]){{1,2}}(?:\.[0-9]++)?"
    r"|[0-9]++\.[0-9]{1,2})(?![.-]?[0-9])"
)
_FRACTIONS = re.compile(r"\+?[0-9]+\.[0-9]+(?: +-?[0-9]+\.[0-9]+)*")
_NEAR = 24
_PHONE_WORD = re.compile(
    r"(?<![a-z])(?:t[e\u00e9]l(?:[e\u00e9](?:ph|f)on[eo]?)?|call(?:ed|ing)?|cell|mobile?|m\u00f3vil|fax|dial|contact|reach"
    r"|text|sms|whatsapp|hotline|handy)(?![a-z])|phone|\u0442\u0435\u043b\u0435\u0444\u043e\u043d"
    r"|\u7535\u8bdd|\u96fb\u8a71|\u624b\u673a|\u624b\u6a5f|\u643a\u5e2f|\uc804\ud654",
    re.IGNORECASE,
)
_CURRENCY = r"[$\u00a2-\u00a5\u20a0-\u20c0]|(?<![a-z])(?:usd|eur|gbp|chf)(?![a-z])"
_OTHER_WORD = re.compile(
    r"(?<![a-z])(?:id|order|invoice|tracking|serial|ticket|ref|reference|account|sku|isbn|version|timestamp)"
    rf"(?: (?:number|no))?(?![a-z])|{_CURRENCY}",
    re.IGNORECASE,
)
_AFTER_PHONE_WORD = re.compile(rf"(?:{_PHONE_WORD.pattern})[^0-9]{{0,{_NEAR}}}\Z", re.IGNORECASE)
_AFTER_OTHER_WORD = re.compile(rf"(?:{_OTHER_WORD.pattern})(?: is)?[ :#.\"'=*_-]{{0,4}}\Z", re.IGNORECASE)
_LONGEST_LEAD_IN = 40
_IN_A_TOKEN = re.compile(r"(?<=[A-Za-z0-9#=_])|(?<=[A-Za-z0-9][/-])")
_GOES_ON = re.compile(rf"[a-z%]| ?(?:{_CURRENCY})(?![0-9])", re.IGNORECASE)


class Phones:
    def __init__(self, regions: Iterable[str]) -> None:
        library = import_extra("phonenumbers", extra="phone", needed_by="RedactPII's kind phone")
        self._regions = [region.upper() for region in names("RedactPII.phone_regions", regions)]
        if unknown := [region for region in self._regions if region not in library.SUPPORTED_REGIONS]:
            raise ValueError(f"RedactPII.phone_regions takes ISO country codes, such as US or GB, not {unknown}")

    def find(self, text: str) -> Spans:
        text, is_phone = _without_other_notations(text), cache(self._is_phone)
        for run in _RUN.finditer(text):
            yield from _numbers_in(run, is_phone)

    def ties(self, text: str) -> Spans:
        text = _without_other_notations(text)
        # A run may begin four characters ahead of its first digit.
        words = lead_ins(_PHONE_WORD, text, _NEAR + 4), lead_ins(_OTHER_WORD, text, 11)
        return chain(spans_of(_RUN, text, beyond=3), *words)

    def _is_phone(self, written: str, labelled: bool) -> bool:
        """With a plus or a label, its length must fit. Without, it must be in use and grouped as its country does."""
        import phonenumbers

        international = "+" in written
        if not labelled and (written.isdigit() or _FRACTIONS.fullmatch(written)):
            return False
        for region in [None] if international else self._regions:
            try:
                number = phonenumbers.parse(written, region)
            except phonenumbers.NumberParseException:
                continue
            if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
                continue
            strict = phonenumbers.PhoneNumberMatcher(written, region, phonenumbers.Leniency.STRICT_GROUPING, 1)
            if international or labelled or any(match.raw_string == written for match in strict):
                return True
        return False


def _without_other_notations(text: str) -> str:
    return _OTHER_NOTATION.sub(lambda found: "~" * len(found[0]), text)


def _could_be_one(written: str) -> bool:
    """A slash may follow an area code. Further on, it begins another number."""
    digits, before_slash = (len(_NOT_DIGITS.sub("", part)) for part in (written, written.rpartition("/")[0]))
    return before_slash < _FEWEST_DIGITS <= digits <= _MOST_DIGITS


def _numbers_in(run: re.Match[str], is_phone: Callable[[str, bool], bool]) -> Spans:
    """Other numbers may stand on either side, so each group could be the first or the last."""
    text, before = run.string, max(run.start() - _LONGEST_LEAD_IN, 0)
    groups = list(_GROUP.finditer(text, *run.span("number")))
    labelled = bool(_AFTER_PHONE_WORD.search(text, before, run.start()))
    is_something_else = _AFTER_OTHER_WORD.search(text, before, run.start()) or (
        not labelled and _IN_A_TOKEN.match(text, run.start())
    )
    misses = _PLAIN_STARTS if is_something_else and "+" not in groups[0][0] else 0
    done = groups[0].end() if misses else 0
    for index, first in enumerate(groups):
        if first.start() < done or (misses >= _PLAIN_STARTS and first[0].isdigit()):
            continue
        misses += 1
        for last in reversed(groups[index : index + _MOST_DIGITS // 2]):
            start, written = first.start(), text[first.start() : last.end()]
            if written[0] == "(" and ")" not in written:
                start, written = start + 1, written[1:]
            end = run.end() if last is groups[-1] else last.end()
            if _could_be_one(written) and not _GOES_ON.match(text, end) and is_phone(written, labelled and misses == 1):
                yield start, end
                misses, done = 0, end
                break
