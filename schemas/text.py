"""Keeping untrusted text storable, and inert wherever a person reads it."""

import re
import unicodedata

MASK = "[secret]"

# Letters and marks by category, yet they draw nothing.
_BLANK = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")
# The login of a URL, and what a query, a connection string or a header names as a credential.
_CREDENTIAL = r"(?:password|passwd|pwd|secret|token|api[_-]?key|accountkey|signature|\bsig)"
_PASSWORD = re.compile(
    rf"""(://)[^\s/?#@]*(?::\S{{0,512}})?(?=@)
      | (\w:)[^\s:]{{1,512}}(?=@(?:tcp|unix)\()
      | ({_CREDENTIAL}(?:\ ?=\ ?|['"]:\ ?))(?:b?'[^']*'|"[^"]*"|[^\s&;'"]+)
      | (\bauthorization['"]?:\s*b?['"]?(?:bearer|basic|token)\s+)[^\s'"]+""",
    re.IGNORECASE | re.VERBOSE,
)
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"})


def storable(text: str) -> str:
    """The text with lone surrogates, which JSON cannot hold, spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def visible(text: str) -> str:
    """The text with control, invisible and direction-changing characters spelled out. Line feeds and tabs stay."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(_spelled(char) if _hides(char) else char for char in text)


def _hides(char: str) -> bool:
    if char in "\n\t":
        return False
    selector = "\ufe00" <= char <= "\ufe0f" or "\U000e0100" <= char <= "\U000e01ef"
    return selector or char in _BLANK or unicodedata.category(char) in _HIDDEN_CATEGORIES


def _spelled(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def person_key(name: str) -> str:
    """One spelling for a person or group, so that `Alice ` cannot vote beside `alice`.

    What draws nothing is no part of a name, so the result may be empty.
    """
    if not (name.isascii() and name.isprintable()):
        name = "".join(char for char in name if char.isspace() or not _hides(char))
        name = unicodedata.normalize("NFKC", name)
    return " ".join(name.split()).casefold()


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda found: found[found.lastindex or 0] + MASK, text)


def abridged(text: str, length: int) -> str:
    """Cuts between words. Half a credential would no longer be recognised, and so not be masked."""
    return text if len(text) <= length else " ".join([*text[: length + 1].rsplit(None, 1)[:-1], "[cut]"])


def unquoted(setting: str) -> str:
    """A setting without the spaces and quotes that `docker --env-file`, for one, leaves around it."""
    text = setting.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
