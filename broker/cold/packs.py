"""A pack is one object: the keys of many runs or sessions, each as MessagePack, and then a catalogue of them."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from interlock.schemas import ids

encode = msgspec.msgpack.Encoder().encode
Encoded = bytes | Raw
_decode_values = msgspec.msgpack.Decoder(list[Raw]).decode
# By a value's first byte, how many come before its content. Lua writes bytes as `str`, and Python as `bin`.
_HEADER_SIZES = dict.fromkeys(range(0xA0, 0xC0), 1) | {0xD9: 2, 0xDA: 3, 0xDB: 5, 0xC4: 2, 0xC5: 3, 0xC6: 5}


def decode_key(data: Encoded) -> list[bytes]:
    """What a key holds: a hash's names and values in turn, a stream's ids and values, or a set's members."""
    return [value[_HEADER_SIZES[value[0]] :] for value in map(bytes, _decode_values(data))]


class Span(Struct, array_like=True, frozen=True, gc=False):
    start: int
    size: int
    checksum: int


class Item(Struct, array_like=True, gc=False):
    """`at` is its time on its shelf. `spans` are its keys by role, and `members` its part of the indexes.

    A session's `scopes` are here too, so that listing sessions reads none.
    """

    id: str
    tenant: str
    at: int
    members: list[str]
    scopes: list[bytes]
    spans: dict[str, Span]


class Pack(Struct, frozen=True, omit_defaults=True):
    """What Redis knows of it. It keeps its number when it is written anew, and no member is outside its two times."""

    number: int
    store: str
    object: str
    shelf: str
    size: int
    catalogue: Span
    oldest: int
    newest: int
    address: str = ""  # its store's, which Redis adds

    @property
    def length(self) -> int:
        return self.catalogue.start + self.catalogue.size


decode_pack = msgspec.json.Decoder(Pack).decode
_decode_items = msgspec.msgpack.Decoder(list[Item]).decode


class Catalogue:
    def __init__(self, data: bytes) -> None:
        self.items = {item.id: item for item in _decode_items(data)}

    @cached_property
    def groups(self) -> dict[str, list[tuple[str, str]]]:
        """For each group of an index: the rest of each member, and its item's id."""
        groups: dict[str, list[tuple[str, str]]] = {}
        for item in self.items.values():
            for member in item.members:
                cut = member.rindex("\t") + 1
                groups.setdefault(member[:cut], []).append((member[cut:], item.id))
        return groups


class Packing:
    """An object in the making."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.length = 0
        self._pieces: list[Encoded] = []
        self._files: dict[tuple[str, str], Span] = {}

    def has_file(self, tenant: str, role: str) -> bool:
        return (tenant, role) in self._files

    def add(self, item: Item, keys: Mapping[str, Encoded]) -> None:
        """A tenant's file is stored once, however many items have it."""
        spans = {}
        for role, data in keys.items():
            if not role.startswith("file:"):
                spans[role] = self._append(data)
            else:
                span = self._files.get((item.tenant, role)) or self._append(data)
                spans[role] = self._files[item.tenant, role] = span
        self.items.append(Item(item.id, item.tenant, item.at, item.members, item.scopes, spans))

    def finish(self) -> tuple[bytes, Span]:
        span = self._append(encode(self.items))
        return b"".join(self._pieces), span

    def _append(self, data: Encoded) -> Span:
        self._pieces.append(data)
        self.length += len(data)
        return Span(self.length - len(data), len(data), crc32(data))


def time_of(last: str) -> int:
    """Of a run's id or a request's listing, which is what a member ends with."""
    return int(ids.time_order(last)[:11], 16) if last.startswith("run_") else int(last[:13])


def times_of(items: Iterable[Item]) -> tuple[int, int]:
    ends = {member.rpartition("\t")[2] for item in items if not item.scopes for member in item.members}
    times = list(map(time_of, ends)) or [0]
    return min(times), max(times)
