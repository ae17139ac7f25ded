"""What the command line chose, and the shape of one trial."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    seconds: float
    turns: int
    runs: int
    model_seconds: float
    workers: int
    drivers: int
    in_flight: int
    concurrency: int | None
    profile: Path | None
    partitions: int
    flood: int
    tenants: int


@dataclass(frozen=True)
class Shape:
    """The processes of a trial. `in_flight` is per driver; `concurrency` None leaves the worker's default."""

    drivers: int
    in_flight: int
    workers: int = 0
    concurrency: int | None = None
    pinned: bool = False
    turns: int = 1
    stages: tuple[str, ...] = ()  # a worker for each, in the place of `workers`


@dataclass(frozen=True)
class Seat:
    """What one driver process needs to know."""

    system: str
    url: str
    index: int
    shape: Shape
