"""One worker, in this process."""

import gc
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from msgspec import Struct

from interlock.actors.worker.process import Worker
from interlock.cli.process.lifetime import Shutdown
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.steps import Stage

if TYPE_CHECKING:
    from interlock import App

log = logging.getLogger("interlock.worker")

STAGES = tuple(stage.value for stage in Stage)
WATCH_INTERVAL = 0.5
LOOPBACK = "127.0.0.1"


class WorkerSettings(Struct, frozen=True, kw_only=True):
    app: str
    stages: list[str] | None = None
    concurrency: int
    lease: float
    drain_timeout: float
    ephemeral: bool = False
    log_level: str
    log_format: str
    # The command line chose the Redis, so an App that names another contradicts it.
    redis_chosen: bool = False


def serve(
    app: "App",
    settings: WorkerSettings,
    shutdown: Shutdown,
    *,
    on_ready: Callable[[], None] = lambda: None,
    watch: Callable[[], None] = lambda: None,
) -> None:
    """Serves until `shutdown` is requested, then drains. A failed worker or `watch` ends it without a drain."""
    refuse_contradictions(app, settings.app, redis_chosen=settings.redis_chosen)
    worker = app.worker(
        stages=settings.stages,
        concurrency=settings.concurrency,
        lease=settings.lease,
        drain_timeout=settings.drain_timeout,
        ephemeral=settings.ephemeral,
    )
    worker.start()
    _tune_collector()
    on_ready()
    log.info("worker ready: %s, stages %s", settings.app, ", ".join(settings.stages or STAGES))
    while not shutdown.wait(WATCH_INTERVAL):
        worker.check()
        watch()
    log.info("draining for up to %g s; a second signal ends at once", settings.drain_timeout)
    _drain(worker, settings.drain_timeout)
    log.info("worker stopped")


def _drain(worker: Worker, timeout: float) -> None:
    """On another thread, since the drain and its timeout run on an event loop that may be blocked."""
    deadline = time.monotonic() + timeout
    stopping = ThreadPoolExecutor(1, "interlock-drain").submit(worker.stop)
    while wait([stopping], WATCH_INTERVAL).not_done:
        worker.check(patient=time.monotonic() < deadline)
    stopping.result()


def refuse_contradictions(app: "App", path: str, *, redis_chosen: bool) -> None:
    address = app.client.aio.address
    if redis_chosen and address.url != os.environ["REDIS_URL"]:
        raise ConfigurationError(
            f"{path} sets its own redis_url ({address}), which is not the Redis of this command; "
            "remove redis_url= from App(...)"
        )
    wanted = os.environ.get("INTERLOCK_NAMESPACE", "").strip()
    if wanted and wanted != app.namespace:
        raise ConfigurationError(
            f"INTERLOCK_NAMESPACE is {wanted!r} but {path} has namespace {app.namespace!r}; "
            f"unset it, or pass namespace={wanted!r} to App(...)"
        )


def _tune_collector() -> None:
    """With hundreds of steps in flight, the default threshold spends a quarter of the CPU finding no garbage."""
    gc.freeze()
    gc.set_threshold(50_000)
