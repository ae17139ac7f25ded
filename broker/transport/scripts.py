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
    source = _expand(_PRELUDE + _read(name), set())
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


def _read(name: str, *, include: bool = False) -> str:
    folders = (
        each for each in files("interlock.broker").joinpath("lua").iterdir() if (each.name == "include") == include
    )
    return next(file for each in folders if (file := each / f"{name}.lua").is_file()).read_text(encoding="utf-8")


def _expand(source: str, included: set[str]) -> str:
    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return _expand(_read(match[1], include=True), included)

    return _INCLUDE.sub(include, source)
