"""A head as Redis holds it. A small one is stored whole. A large one is a core and parts, each written only once.

A part's name is `<path>@<token of the commit that wrote it>`, so a name always stands for the same bytes.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, structs

from interlock.schemas.codec import encode
from interlock.schemas.requests import Request
from interlock.schemas.run import Call, Run, decode_run

MAX_WHOLE_BYTES = 4096
_MAX_WHOLE_CALLS = 8

# The fields that may be large, and what stands in their place.
_APART: dict[type, dict[str, Any]] = {
    Run: {"output": None, "already_started": ()},
    Call: {"arguments": None, "sealed": None, "defaults": (), "started": None},
    Request: {"arguments": None, "prompt": "", "preview": None, "question": None, "votes": ()},
}

# By path: the part's name, and its value.
Parts = Mapping[str, tuple[str, object]]


class Head(Struct, frozen=True):
    """`held` is text that no guardrail has seen yet."""

    version: int
    run: Run
    held: bytes = b""
    parts: Parts = {}


class StoredHead(NamedTuple):
    """What `stored_head` in heads.lua gives. `names` are those of the parts, with `|` between."""

    version: bytes
    state: bytes
    held: bytes
    names: bytes


def split(run: Run, before: Parts, token: str) -> tuple[bytes, Parts]:
    """The run's core and its parts. A part that has not changed keeps its name from `before`."""
    stays_apart = len(run.calls) > _MAX_WHOLE_CALLS or (before and (run.calls or run.secrets))
    if not stays_apart and len(whole := encode(run)) <= MAX_WHOLE_BYTES:
        return whole, {}
    values, parts = dict(_values(run)), {}
    core = structs.replace(values.pop(""), calls=[], requests=[], secrets={})
    for path, value in values.items():
        name, was = before.get(path, ("", None))
        # Arguments are compared by identity, since 1 and True are equal.
        same = was is value or (isinstance(value, Call | Request) and was == value)
        parts[path] = name if same else f"{path}@{token}", value
    return encode(core), parts


def joined(stored: StoredHead, held: bytes, bodies: Mapping[str, bytes]) -> Head:
    """`bodies` are the stored parts, by name."""
    names = {name.rpartition("@")[0]: name for name in sorted(bodies, key=_place)}
    whole: dict[str, Any] = msgspec.json.decode(stored.state, type=dict[str, Raw])
    for path, name in names.items():
        field, *within = path.split("/")
        if field == "secrets":
            whole.setdefault(field, {})[within[0]] = Raw(bodies[name])
        elif len(within) == 1:
            whole.setdefault(field, []).append(msgspec.json.decode(bodies[name], type=dict[str, Raw]))
        elif within:
            whole[field][-1][within[1]] = Raw(bodies[name])
        else:
            whole[field] = Raw(bodies[name])
    run = decode_run(encode(whole))
    parts = {path: (names[path], value) for path, value in _values(run) if path}
    return Head(int(stored.version), run, held, parts)


def _values(run: Run) -> Iterator[tuple[str, Any]]:
    yield from _taken_apart("", run)
    for name, sealed in run.secrets.items():
        yield f"secrets/{name}", sealed
    for index, call in enumerate(run.calls):
        yield from _taken_apart(f"calls/{index}", call)
    for request in run.requests:
        yield from _taken_apart(f"requests/{request.id.rpartition('_')[2]}", request)


def _taken_apart(path: str, owner: Run | Call | Request) -> Iterator[tuple[str, Any]]:
    blanks = {field: blank for field, blank in _APART[type(owner)].items() if getattr(owner, field)}
    yield path, structs.replace(owner, **blanks)
    for field in blanks:
        yield f"{path}/{field}" if path else field, getattr(owner, field)


def _place(name: str) -> list[tuple[int, str]]:
    """Numbers in their order, and a call or request ahead of its fields."""
    return [(len(word), word) for word in name.rpartition("@")[0].split("/")]
