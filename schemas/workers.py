"""What a worker says of itself in its heartbeat."""

from msgspec import Struct


class WorkerCard(Struct, frozen=True, kw_only=True):
    """One worker process. `concurrency` is for each stage, and `started` is in seconds since the epoch."""

    id: str
    host: str
    pid: int
    stages: tuple[str, ...]
    agents: tuple[str, ...]
    channels: tuple[str, ...]
    concurrency: int
    started: float
    tool_versions: dict[str, tuple[str, ...]] = {}  # by agent
    secret_keys: tuple[str, ...] = ()  # their names
    format: int = 1  # the newest stored format that it reads
    keeps_runs: float | None = None  # seconds for which an ended run stays in Redis
    has_cold_store: bool = False
