"""A deployment full of runs that wait for approval, against one that is nearly empty."""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import httpx
import redis

from interlock import Client

from ..driver import approve_for
from ..errors import expect
from ..inbox import Inbox
from ..rig import APP, Figures, Rig, run_trial
from ..servers import HOST, free_port
from . import Workload
from .paused import park

PAGE = 100
PAIRS = 8
BURST_SECONDS = 0.5
READS_A_PAIR = 10
IDLE_SECONDS = 10


class Deployment:
    """A rig with `interlock serve` beside its worker, and `runs` waiting runs."""

    def __init__(self, rig: Rig, runs: int, stack: ExitStack) -> None:
        assert rig.server is not None
        self.rig = rig
        self.samples: dict[str, list[float]] = defaultdict(list)
        rig.start(replace(rig.shape, drivers=1))
        port = free_port()
        serve = [Path(sys.executable).with_name("interlock"), "serve", APP, "--host", HOST, "--port", port]
        rig.processes.start("server", serve)
        self.web = stack.enter_context(httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=30))
        self.client = stack.enter_context(Client(rig.server.url))
        token = self.client.tokens.create("scraper", rights=["metrics"])
        self.web.headers["Authorization"] = f"Bearer {token.secret}"
        self.store = stack.enter_context(redis.Redis.from_url(rig.server.url))
        rig.processes.wait_until("the HTTP server", self._serves)
        before = self._used_memory()
        self.runs = len(rig.drive(park, runs))
        self.bytes_a_run = (self._used_memory() - before) / self.runs
        self.inbox = Inbox(self.web, self.client)

    def _serves(self) -> bool:
        try:
            self.scrape()
        except httpx.ConnectError:
            time.sleep(0.05)
            return False
        return True

    def _used_memory(self) -> int:
        """Waits for any compaction of the append-only file, which would also take a core from what follows."""

        def compacted() -> bool:
            time.sleep(0.1)
            return not self.store.info("persistence")["aof_rewrite_in_progress"]

        self.rig.processes.wait_until("Redis to compact its file", compacted)
        return int(self.store.info("memory")["used_memory"])

    def page(self) -> None:
        expect("requests on a page", len(self.client.pending(limit=PAGE)), min(PAGE, self.runs))

    def scrape(self) -> None:
        expect("status of /metrics", self.web.get("/metrics").status_code, 200)

    def time(self, figure: str, read: Callable[[], None]) -> None:
        started = time.monotonic()
        read()
        self.samples[figure].append(1000 * (time.monotonic() - started))

    def burst(self) -> None:
        with self.rig.metered() as figures:
            self.rig.drive(approve_for, BURST_SECONDS)
        self.samples["runs_per_s"].append(figures["runs_per_s"])
        self.samples["other_cores"].append(figures["other_cores"])


def idle_percent(rig: Rig) -> float:
    """Of one core, for each worker."""
    before, started = rig.processes.cpu_seconds()["worker"], time.monotonic()
    time.sleep(IDLE_SECONDS)
    return 100 * (rig.processes.cpu_seconds()["worker"] - before) / (time.monotonic() - started) / rig.shape.workers


def compare(full_rig: Rig, empty_rig: Rig) -> Figures:
    with ExitStack() as stack:
        # The nearly empty side has a page of requests too, so that both read as many.
        empty = Deployment(empty_rig, min(PAGE, full_rig.options.runs), stack)
        full = Deployment(full_rig, full_rig.options.runs, stack)
        for pair in range(PAIRS):
            sides = (full, empty) if pair % 2 else (empty, full)
            for side in sides:
                side.burst()
            for side in sides * READS_A_PAIR:
                side.time("page_ms", side.page)
                side.time("scrape_ms", side.scrape)
            for name, side in product(full.inbox.pages, sides * (READS_A_PAIR // 2)):
                side.time(f"inbox_{name}_ms", partial(side.inbox.read, name))
    figures = {
        "runs": full.runs,
        "bytes_a_run": full.bytes_a_run,
        "idle_percent": idle_percent(full_rig),
        "other_cores": statistics.median(full.samples["other_cores"] + empty.samples["other_cores"]),
    }
    inbox = [f"inbox_{name}_ms" for name in full.inbox.pages]
    for figure in ("runs_per_s", "page_ms", "scrape_ms", *inbox):
        few, many = statistics.median(empty.samples[figure]), statistics.median(full.samples[figure])
        figures |= {f"empty_{figure}": few, f"full_{figure}": many, f"{figure}_ratio": many / few}
    return figures | {"inbox_ratio": max(figures[f"{each}_ratio"] for each in inbox)}


def measure(rig: Rig) -> Figures:
    return run_trial(partial(compare, rig), rig.system, replace(rig.options, profile=None), "the nearly empty side")


WORKLOAD = Workload(
    measure,
    columns={
        "runs": "waiting",
        "bytes_a_run": "bytes each",
        "runs_per_s_ratio": "runs/s, full / empty",
        "page_ms_ratio": "page time, full / empty",
        "inbox_ratio": "worst inbox page, full / empty",
        "scrape_ms_ratio": "scrape time, full / empty",
        "idle_percent": "idle worker, % of a core",
    },
    interlock_only=True,
    runs=100_000,
)
