"""Masking known secrets in text, in the spellings that programs commonly give them."""

import base64
import html
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from interlock.schemas.text import MASK

# Scrubbing anything shorter would garble ordinary text, and show by that what was scrubbed.
_SHORTEST = 3
_SHORTEST_ENCODED = 6
_SHORTEST_LINE = 32
_ESCAPED_AT_MOST = 3
_LONGEST_ESCAPED_AGAIN = 16_384
_STEPS_BACK = 32
_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'{text}"')[1:-2],  # beside a double quote, a single one is escaped
    lambda text: repr(text.encode())[2:-1],
    lambda text: repr(f'{text}"'.encode())[2:-2],
)


def scrub(value: Any, secrets: Iterable[Any]) -> Any:
    """JSON with each known secret masked wherever it occurs."""
    spellings = spellings_of(secrets)
    return _scrubbed(value, spellings) if spellings else value


def spellings_of(secrets: Iterable[Any]) -> list[str]:
    """In the order in which they are masked."""
    spellings = {
        spelling for text in set(texts_in(list(secrets))) if len(text) >= _SHORTEST for spelling in _spellings(text)
    }
    return sorted(spellings, key=lambda spelling: (-len(spelling), spelling))


def masked_text(text: str, spellings: Iterable[str]) -> str:
    for spelling in spellings:
        text = text.replace(spelling, MASK)
    return text


def settled_length(text: str, spellings: list[str]) -> int:
    """How much of an unfinished text can be masked alone, since no secret has begun at its end."""
    end = len(text)
    for _ in range(_STEPS_BACK):
        piece = text[:end]
        for spelling in spellings:
            if begun := _begun(piece, spelling):
                end = max(end - begun, 0)
                break
            piece = masked_text(piece, [spelling])  # the next spelling is sought in what this one leaves
        else:
            return end
    return 0


def _begun(text: str, spelling: str) -> int:
    """The length of the longest end of the text that is the spelling's start, but not all of it."""
    at = max(len(text) - len(spelling), -1)
    while (at := text.find(spelling[0], at + 1)) >= 0:
        if spelling.startswith(text[at : at + 16]) and spelling.startswith(text[at:]):  # the first spares a long copy
            return len(text) - at
    return 0


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _spellings(text: str) -> set[str]:
    found = {text, text.strip() if len(text.strip()) >= _SHORTEST else text}
    found |= {quote(text), quote(text, safe=""), quote_plus(text), html.escape(text)}
    # A key file comes out indented, or with other line ends.
    found |= {line.strip() for line in text.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
    newest = found
    for _ in range(_ESCAPED_AT_MOST if len(text) <= _LONGEST_ESCAPED_AGAIN else 1):
        newest = {escape(each) for each in newest for escape in _ESCAPES} - found
        found = found | newest
    return found | set(_encoded(text.encode()))


def _encoded(raw: bytes) -> Iterator[str]:
    """Base64 depends on what stands ahead, as in a Basic header. So each alignment, without its mixed ends."""
    if len(raw) >= _SHORTEST_ENCODED:
        yield raw.hex()
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(raw).decode()
            for ahead in range(3):
                yield encode(bytes(ahead) + raw).decode()[-(-ahead * 4 // 3) : (ahead + len(raw)) * 4 // 3]


def _scrubbed(value: Any, spellings: list[str]) -> Any:
    if isinstance(value, dict):
        return {_scrubbed(key, spellings): _scrubbed(item, spellings) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item, spellings) for item in value]
    if isinstance(value, str):
        return masked_text(value, spellings)
    return MASK if type(value) in (int, float) and str(value) in spellings else value
