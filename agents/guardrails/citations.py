"""Sources that an answer names, checked against what the run's tools returned."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import unquote

from interlock.agents.callbacks import call_user
from interlock.agents.checks import check_flag
from interlock.agents.guardrail import AsyncGuardrail, GuardrailResult, is_remark, tool_results
from interlock.guardrails.folding import SPACED_LETTER, UNSPACED

_LINK = re.compile(r"(?i:https?)://([^\s<>\"`\\|\[\]/?#]++)([^\s<>\"`\\|\[\]]*+)")
_JOINED_LINK = re.compile(r"(?<=[^\x00-\x7f]|[,;(])(?=(?i:https?)://)")
_MARKER = re.compile(
    r"[\[\u3010\uff3b] ?sources? ?[:\uff1a]([^\[\]\u3010\u3011\uff3b\uff3d]*+)[\]\u3011\uff3d]", re.IGNORECASE
)
# Text without spaces has no words to compare, so it is compared by its pairs of letters.
_ID = re.compile(rf"({SPACED_LETTER}(?:{SPACED_LETTER}|[./:#-])*+)|(?=(?=\w\w)([{UNSPACED}]{{2}}))")
_ESCAPE = re.compile(r"\\(?:[nrt]|u([0-9a-fA-F]{4}))")
_AFTER = ".,;:!?)}'*_/~"
# An address may hold any script, so these may be part of a link, or the text that goes on after it.
_PUNCTUATION = r"\)|[^\w\x00-\x7f]"
_MAY_END_CITED = re.compile(rf"{_PUNCTUATION}|[{UNSPACED}]")
# Stricter, or every page of a Chinese wiki would vouch for all the others.
_MAY_END_RETURNED = re.compile(rf"{_PUNCTUATION}|(?<=[A-Za-z0-9.,])[{UNSPACED}]")
_ENDS_TRIED = 64


class Citations(AsyncGuardrail):
    """Asks the model again if a link or a `[source: id]` is in none of this run's tool results.

    With `required`, an answer must also cite something.
    """

    def __init__(self, *, required: bool = False) -> None:
        check_flag("Citations.required", required)
        self._required = required

    async def acheck(self, text: str) -> GuardrailResult:
        return await call_user(self._compare, text, await tool_results())  # type: ignore[no-any-return]

    def _compare(self, text: str, results: list[str]) -> GuardrailResult:
        links = _links(text)
        ids = _ids(_LINK.sub(" ", " ".join(_MARKER.findall(text))))
        if not links and not ids:
            if self._required and not is_remark():
                return GuardrailResult(False, "cite a tool's result, as a link or as [source: id]", retry=True)
            return GuardrailResult(True)
        returned = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", "\n".join(results))
        returned = returned.replace("\\/", "/")
        known = {each for link in _links(returned) for each in _readings(link, _MAY_END_RETURNED)}
        unknown = sum(known.isdisjoint(_readings(link, _MAY_END_CITED)) for link in links)
        if unknown := unknown + len(ids - _ids(returned)):
            message = f"no tool returned {unknown} of the cited sources; cite only links and ids from tool results"
            return GuardrailResult(False, message, retry=True)
        return GuardrailResult(True)


def _links(text: str) -> set[str]:
    found = _LINK.findall(_JOINED_LINK.sub(" ", text))
    return {host.lower() + rest.partition("#")[0].replace("&amp;", "&") for host, rest in found}


def _readings(link: str, may_end: re.Pattern[str]) -> Iterator[str]:
    ends = (found.start() for found in islice(may_end.finditer(link), _ENDS_TRIED))
    return (unquote(link[:end]).rstrip(_AFTER) for end in (*ends, len(link)))


def _ids(text: str) -> set[str]:
    return {(word or pair).rstrip(_AFTER).casefold() for word, pair in _ID.findall(text)}
