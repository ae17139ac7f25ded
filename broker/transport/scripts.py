"""Assembles the Lua scripts from their files and includes, and their arguments."""

import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec

from interlock.schemas.codec import Attached
from interlock.schemas.limits import HEARTBEAT_VALID_MS, USAGE_KEPT_DAYS
from interlock.schemas.spending import BILLIONTHS
from interlock.schemas.steps import ANY_AGENT, INDEX, NOTIFY, RANKS_APART, SUSPICION, Stage, lane

_INCLUDE = re.compile(r"^--@include (\w+)$", re.MULTILINE)
_KEY = re.compile(r"^(?:  (\w+) = '|function key\.(\w+)\().*$", re.MULTILINE)
# What Lua has to know as Python does.
_SHARED = {
    "ANY_AGENT": repr(ANY_AGENT),
    "APPROVAL_LANES": repr(lane(Stage.APPROVAL, "")),
    "INDEX_LANES": repr(lane(INDEX, "")),
    "MODEL_LANES": repr(lane(Stage.MODEL, "")),
    "NOTIFY_LANES": repr(lane(NOTIFY, "")),
    "UNSTARTED": RANKS_APART,
    "SUSPICION": f"{{{', '.join(map(str, SUSPICION))}}}",
    "HEARTBEAT_VALID": HEARTBEAT_VALID_MS,
    "BILLIONTHS": BILLIONTHS,
    "USAGE_KEPT_DAYS": USAGE_KEPT_DAYS,
}
_CONSTANTS = "".join(f"local {name} = {value}\n" for name, value in _SHARED.items())


class Script(NamedTuple):
    source: str
    sha: str


@cache
def load_script(name: str) -> Script:
    source = _expand(f"{_CONSTANTS}--@include keys\n--@include batch\n{_read(name)}", set())
    source = _without_unused_keys(source)
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


@cache
def load_for_fakeredis(name: str) -> tuple[str, str]:
    """It would compile the whole script at each call. So the first leaves it compiled, where a short one finds it."""
    source, sha = load_script(name)
    short = f"local run = math['{sha}'] return run and run() or redis.error_reply('NOSCRIPT not yet compiled')"
    return f"math['{sha}'] = function() {source}\nend\n{short}", short


def arguments_of(input: object) -> list[bytes]:
    """How many attachments there are, the input with a number in the place of each, and the attachments."""
    attachments: list[bytes] = []

    def attach(value: object) -> int:
        if not isinstance(value, Attached):
            raise TypeError(f"a script cannot take a {type(value).__name__}")
        attachments.append(value)
        return len(attachments)

    encoded = msgspec.json.encode(input, enc_hook=attach)
    return [b"%d" % len(attachments), encoded, *attachments]


def _without_unused_keys(source: str) -> str:
    """Redis builds all that a script defines at each call, and most scripts use a few of the key map's entries."""
    used = set(re.findall(r"(?<!function )\bkey\.(\w+)", source))
    start, end = source.index("local fixed = {"), source.index("local function on_finish")
    kept = _KEY.sub(lambda line: line[0] if (line[1] or line[2]) in used else "", source[start:end])
    return source if "key[" in source else source[:start] + kept + source[end:]


def _read(name: str, *, include: bool = False) -> str:
    folders = (each for each in (files("interlock.broker") / "lua").iterdir() if (each.name == "include") == include)
    return next(file for each in folders if (file := each / f"{name}.lua").is_file()).read_text(encoding="utf-8")


def _expand(source: str, included: set[str]) -> str:
    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return _expand(_read(match[1], include=True), included)

    return _INCLUDE.sub(include, source)
