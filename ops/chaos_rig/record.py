"""What really happened, kept outside Redis: one file to which the tools and the driver append, so it has one order."""

import time
from pathlib import Path
from typing import Literal

import msgspec

# Work that lasts until its run is cancelled says so this often.
BUSY_EVERY = 0.25
GATEWAY = "desk"
COLD_STORE = "cold"  # a link, which leads to a plain file during an outage
CALLERS_LEASE = 3.0  # in place of 30 s, to save time


class Fact(msgspec.Struct, omit_defaults=True):
    """`amount` is what a tool ran with or a decision allows. A rejection allows none.

    A call through the gateway is "ordered" of the caller, with its `way` and `seconds`, and "answered" to it.
    """

    kind: Literal["submitted", "sent", "accepted", "started", "doubted", "busy", "cancelled", "ordered", "answered"]
    order: int
    amount: int | None = None
    at: float = msgspec.field(default_factory=time.time)
    way: str = ""
    seconds: float = 0


class Record:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "record.jsonl"
        self._path.touch()
        self._facts: list[Fact] = []
        self._read_to = 0
        self._latest: dict[tuple[str, int], float] = {}

    def add(self, fact: Fact) -> None:
        with self._path.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(fact) + b"\n")

    def facts(self) -> list[Fact]:
        with self._path.open("rb") as file:
            file.seek(self._read_to)
            whole_lines = file.read().rpartition(b"\n")[0]
        if whole_lines:
            self._read_to += len(whole_lines) + 1
            added = msgspec.json.Decoder(Fact).decode_lines(whole_lines)
            self._facts += added
            self._latest |= {(fact.kind, fact.order): fact.at for fact in added}
        return self._facts

    def has(self, kind: str, order: int) -> bool:
        self.facts()
        return (kind, order) in self._latest

    def still_busy(self) -> set[int]:
        self.facts()
        since = time.time() - 4 * BUSY_EVERY
        return {order for (kind, order), at in self._latest.items() if kind == "busy" and at > since}
