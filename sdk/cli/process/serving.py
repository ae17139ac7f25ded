"""One worker, in this process."""

import gc
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass
from typing import Annotated

import typer
from msgspec import Struct

from interlock import App
from interlock.actors.worker.process import Worker
from interlock.actors.worker.stages import DEFAULT_CONCURRENCY, DEFAULT_DRAIN_TIMEOUT
from interlock.cli.options import duration, seconds
from interlock.cli.process.lifetime import Shutdown
from interlock.cli.process.loading import load_app
from interlock.cli.process.logs import Logs
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.limits import DEFAULT_LEASE
from interlock.schemas.steps import Stage

log = logging.getLogger("interlock.worker")

STAGES = tuple(stage.value for stage in Stage)
WATCH_INTERVAL = 0.5
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Pace:
    """The options of `worker` and `dev` that say how a worker takes and gives back steps."""

    concurrency: Annotated[
        int, typer.Option(envvar="INTERLOCK_CONCURRENCY", min=1, help="Steps in flight, for each stage and process.")
    ] = DEFAULT_CONCURRENCY
    lease: Annotated[
        float, duration("How long a silent worker keeps its steps before others take them.", envvar="INTERLOCK_LEASE")
    ] = DEFAULT_LEASE
    drain_timeout: Annotated[
        float,
        duration(
            "How long running steps get to finish after SIGTERM.",
            envvar="INTERLOCK_DRAIN_TIMEOUT",
            min=0,
            callback=lambda typed: typed and seconds(typed),
        ),
    ] = DEFAULT_DRAIN_TIMEOUT


class WorkerSettings(Struct, frozen=True, kw_only=True):
    app: str
    stages: list[str] | None = None
    pace: Pace
    ephemeral: bool = False
    logs: Logs
    # The command line chose the Redis, so an App that names another contradicts it.
    redis_chosen: bool = False

    def load(self) -> App:
        return load_agreeing(self.app, redis_chosen=self.redis_chosen)


def serve(
    app: App,
    settings: WorkerSettings,
    shutdown: Shutdown,
    *,
    on_ready: Callable[[], None] = lambda: None,
    watch: Callable[[], None] = lambda: None,
) -> None:
    """Serves until `shutdown` is requested, then drains. A failed worker or `watch` ends it without a drain."""
    worker = app.worker(stages=settings.stages, ephemeral=settings.ephemeral, **asdict(settings.pace))
    worker.start()
    _tune_collector()
    on_ready()
    log.info("worker ready: %s, stages %s", settings.app, ", ".join(settings.stages or STAGES))
    while not shutdown.wait(WATCH_INTERVAL):
        worker.check()
        watch()
    log.info("draining for up to %g s; a second signal ends at once", settings.pace.drain_timeout)
    _drain(worker, settings.pace.drain_timeout)
    log.info("worker stopped")


def _drain(worker: Worker, timeout: float) -> None:
    """On another thread, since the drain and its timeout run on an event loop that may be blocked."""
    deadline = time.monotonic() + timeout
    stopping = ThreadPoolExecutor(1, "interlock-drain").submit(worker.stop)
    while wait([stopping], WATCH_INTERVAL).not_done:
        worker.check(patient=time.monotonic() < deadline)
    stopping.result()


def load_agreeing(path: str, *, redis_chosen: bool) -> App:
    """Loads the app, and refuses one that contradicts the command's Redis or namespace."""
    app = load_app(path)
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
    return app


def _tune_collector() -> None:
    """With hundreds of steps in flight, the default threshold spends a quarter of the CPU finding no garbage."""
    gc.freeze()
    gc.set_threshold(50_000)
