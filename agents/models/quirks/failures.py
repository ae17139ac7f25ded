"""What a failed call to a model means: its real reason, and whether and when it is worth another try."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

import msgspec

from interlock.schemas.codec import UNREADABLE, dumps
from interlock.schemas.errors import ContextExceededError, ModelError, RefusalError


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TRANSIENT_TYPES = frozenset({"api_error", "server_error", "timeout_error", "internal_error", "internal_server_error"})
_ABOUT_LOAD = any_of("overloaded", "rate.?limit", "too.many.requests", "resource.exhausted")
# These come as 429 too.
_OUT_OF_MONEY = any_of(
    "insufficient[_ ](quota|balance|credits?)",
    "exceeded_current_quota",
    "spend(ing)?[_ ](limit|cap)",
    "(specified|monthly).{0,30}usage (limit|threshold)",
    "credit balance is too low",
    "billing[_ ](hard[_ ]limit|not[_ ]active)",
    "budget.{0,15}exceeded|exceeded.?budget",
    "used all available credits",
)
# More than a whole minute's allowance, which waiting does not cure.
_OVER_THE_RATE = any_of("request too large for")
_TOO_LARGE = any_of(
    "context.(length|window|size|limit).{0,20}exceed",
    "(exceed|greater than).{0,40}context.(length|window|size|limit)",
    "maximum (context|prompt) length",
    "(prompt|input) (is |was )?too long",
    "input token.{0,30}exceed",
    "exceeded model token limit",
    "reduce the length of the messages",
    "range of input length",
    "request_too_large",
    "too many (tokens|images)|too much media",
    "(content|output|text)'?: string too long",
    "(messages|input)'?: array too long",
)
_ITS_LIMIT = re.compile(
    r"(?:context length|prompt length|context size|tokens allowed|limit|>)(?: is| of| is only|:)? \(?(\d{3,})\b(?! \+)",
    re.IGNORECASE,
)
_FILTERED = any_of(
    "content.?(management.)?(filter|policy)",
    r"\b(invalid_prompt|\w+_policy(_violation)?)\b",
    "data.?inspection.?failed",
    "content exists risk",
    "input was flagged",
)
# The model wrote something that the server could not parse. It may do better next time.
_MALFORMED = any_of(
    "tool_use_failed",
    "json_validate_failed",
    "output_parse_failed",
    "malformed_function_call",
    "model produced invalid",
)
WANTS_RESPONSES = any_of("v1/responses", "responses api", "function tools.{0,120}(not supported|chat.completions)")


class Outlook(Enum):
    PERMANENT = auto()
    TRANSIENT = auto()
    BUSY = auto()
    OUT_OF_MONEY = auto()
    TOO_LARGE = auto()
    FILTERED = auto()


class Rejection(Exception):
    """A server's error. `status` is None for one that came with status 200, as in the middle of a stream."""

    def __init__(self, status: int | None, error: object, wait: float | None = None) -> None:
        self.status = status
        self.wait = wait
        self.reason = _reason_of(error)
        labels = _labels_of(error)
        # Not the whole body, which may quote the conversation or what the model wrote.
        self.text = " ".join([*labels, self.reason[:20_000]])
        self.outlook = self._outlook(status or _implied_status(labels, self.reason))

    def as_error(self, message: str) -> ModelError:
        if self.outlook is Outlook.TOO_LARGE:
            found = _ITS_LIMIT.search(self.reason) if re.search("token|context", self.reason) else None
            return ContextExceededError(message, limit=int(found[1]) if found else None)
        if self.outlook is Outlook.FILTERED:
            return RefusalError(message)
        retryable, busy = self.outlook is Outlook.TRANSIENT, self.outlook is Outlook.BUSY
        return ModelError(message, retryable=retryable, retry_after=self.wait, busy=busy)

    def _outlook(self, status: int) -> Outlook:
        if status == 402 or _OUT_OF_MONEY.search(self.text):
            return Outlook.OUT_OF_MONEY
        if status == 413 or (_OVER_THE_RATE if status == 429 else _TOO_LARGE).search(self.text):
            return Outlook.TOO_LARGE
        if status in (429, 529) or (status == 503 and self.wait is not None):
            return Outlook.BUSY
        if status in (408, 409) or status >= 500 or _MALFORMED.search(self.text):
            return Outlook.TRANSIENT
        return Outlook.FILTERED if _FILTERED.search(self.text) else Outlook.PERMANENT


def error_in(body: dict[str, Any]) -> object:
    """The error in a body or an event that came with status 200, if there is one."""
    if "error" in (body.get("object"), body.get("type")):
        return body.get("error") or body
    choices = body.get("choices")
    inner = choices[0] if isinstance(choices, list) and choices else body.get("response")
    return body.get("error") or (isinstance(inner, dict) and inner.get("error"))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait, given as milliseconds, seconds or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date and date[0] <= 9999 else None


def _reason_of(error: object) -> str:
    """The words in an error, which servers nest in many ways, and gateways wrap in their own."""
    if isinstance(error, list):
        return "; ".join(filter(None, map(_reason_of, error)))
    if isinstance(error, str) and error.lstrip().startswith(("{", "[")):
        with suppress(*UNREADABLE):
            return _reason_of(msgspec.json.decode(error))
    if not isinstance(error, dict):
        return str(error or "")
    if "msg" in error:  # a validator's, which also quotes its input
        return f"{'.'.join(map(str, error.get('loc') or ()))}: {error['msg']}".removeprefix(": ")
    metadata = error.get("metadata")
    own = next((error[name] for name in ("message", "error", "detail") if error.get(name)), None)
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    return ": ".join(filter(None, map(_reason_of, (own, upstream)))) or (dumps(error) if error else "")


def _labels_of(error: object) -> list[str]:
    if isinstance(error, list):
        return [label for each in error for label in _labels_of(each)]
    if not isinstance(error, dict):
        return []
    own = [str(error[name]) for name in ("type", "code", "status", "param") if error.get(name) not in (None, "error")]
    return own + _labels_of(error.get("error"))


def _implied_status(labels: list[str], reason: str) -> int:
    by_type = 400 if _TRANSIENT_TYPES.isdisjoint(labels) else 500
    status = next((int(label) for label in labels if re.fullmatch("[45][0-9][0-9]", label)), by_type)
    # The words about a bad request may quote the model, so they do not count.
    words = reason if status >= 500 or not labels else ""
    return 429 if _ABOUT_LOAD.search(" ".join([*labels, words])) else status
