"""Assembles the Lua scripts from their files and includes."""

import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_INCLUDE = re.compile(r"^--@include (\w+)$", re.MULTILINE)
_PRELUDE = "--@include keys\n--@include batch\n"


class Script(NamedTuple):
    source: str
    sha: str


@cache
def load_script(name: str) -> Script:
    source = _expand(_PRELUDE + _read(f"{name}.lua"), set())
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


def _read(path: str) -> str:
    return files("interlock.broker").joinpath(f"lua/{path}").read_text(encoding="utf-8")


def _expand(source: str, included: set[str]) -> str:
    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return _expand(_read(f"include/{match[1]}.lua"), included)

    return _INCLUDE.sub(include, source)
