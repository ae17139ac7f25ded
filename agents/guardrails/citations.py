"""Sources that an answer names, checked against what the run's tools returned."""

import re

from interlock.agents.callbacks import call_user
from interlock.agents.checks import check_flag
from interlock.agents.guardrail import AsyncGuardrail, GuardrailResult, is_remark, tool_results

_LINK = re.compile(r"(?i:https?)://([^\s<>\"`\\|\[\]/?#]++)([^\s<>\"`\\|\[\]]*+)")
_MARKER = re.compile(r"\[ ?sources? ?:([^\[\]]*+)\]", re.IGNORECASE)
_ID = re.compile(r"\w[\w./:#-]*+")
_ESCAPED_GAP = re.compile(r"\\[nrt]")
_AFTER = ".,;:!?)}'*_/\u201d\u2019\u3002"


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
        returned = _ESCAPED_GAP.sub(" ", "\n".join(results)).replace("\\/", "/")
        if unknown := len(links - _links(returned)) + len(ids - _ids(returned)):
            message = f"no tool returned {unknown} of the cited sources; cite only links and ids from tool results"
            return GuardrailResult(False, message, retry=True)
        return GuardrailResult(True)


def _links(text: str) -> set[str]:
    return {(host.lower() + rest.partition("#")[0]).rstrip(_AFTER) for host, rest in _LINK.findall(text)}


def _ids(text: str) -> set[str]:
    return {found.rstrip(_AFTER).casefold() for found in _ID.findall(text)}
