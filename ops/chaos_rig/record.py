"""What really happened, kept outside Redis: one file to which the tools and the driver append, so it has one order."""

import time
from pathlib import Path
from typing import Literal

import msgspec


class Fact(msgspec.Struct, omit_defaults=True):
    """`amount` is what a tool ran with or a decision allows. A rejection allows none."""

    kind: Literal["submitted", "sent", "accepted", "started", "doubted"]
    order: int
    amount: int | None = None
    at: float = msgspec.field(default_factory=time.time)


class Record:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "record.jsonl"
        self._path.touch()
        self._facts: list[Fact] = []
        self._read_to = 0

    def add(self, fact: Fact) -> None:
        with self._path.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(fact) + b"\n")

    def facts(self) -> list[Fact]:
        with self._path.open("rb") as file:
            file.seek(self._read_to)
            whole_lines = file.read().rpartition(b"\n")[0]
        if whole_lines:
            self._read_to += len(whole_lines) + 1
            self._facts += msgspec.json.Decoder(Fact).decode_lines(whole_lines)
        return self._facts

    def has_started(self, order: int) -> bool:
        return any(fact.order == order and fact.kind == "started" for fact in self.facts())
