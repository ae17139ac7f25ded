"""A worker in this process: Dramatiq's, serving the stages and any ordinary actors on the same broker."""

import logging
from collections.abc import Iterable
from typing import Self

import dramatiq
from dramatiq.common import getenv_int

from interlock.actors.worker.stages import DEFAULT_CONCURRENCY, DEFAULT_DRAIN_TIMEOUT, Stages, queue_of
from interlock.agents.checks import check_number
from interlock.schemas.errors import ConfigurationError, InterlockError
from interlock.schemas.limits import DEFAULT_LEASE
from interlock.schemas.steps import INDEX, NOTIFY, Stage

MIN_LEASE = 0.2
_ORDINARY_THREADS = 8
# How long Dramatiq's threads block between looks at their stop flag.
_WAKE_MS = 250


class Worker:
    """`concurrency` is the steps in hand at once, for each stage. With `stages` set, ordinary actors are not served."""

    def __init__(
        self,
        actors: Stages,
        stages: Iterable[str] | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        lease: float = DEFAULT_LEASE,
        drain_timeout: float = DEFAULT_DRAIN_TIMEOUT,
        ephemeral: bool = False,
    ) -> None:
        try:
            check_number("concurrency", concurrency, whole=True)
            check_number("lease", lease)
            check_number("drain timeout", drain_timeout, zero=True)
        except ValueError as error:
            raise ConfigurationError(str(error)) from error
        if lease < MIN_LEASE:
            raise ConfigurationError(f"lease must be at least {MIN_LEASE} seconds, not {lease}")
        self._queues = None if stages is None else {queue_of(stage) for stage in _parse_stages(stages)}
        if self._queues and queue_of(Stage.APPROVAL) in self._queues:
            self._queues.add(queue_of(NOTIFY))
        if self._queues and queue_of(Stage.TOOL) in self._queues:
            self._queues.add(queue_of(INDEX))
        self._actors = actors
        self._worker: dramatiq.Worker | None = None
        actors.set_concurrency(concurrency)
        actors.drain_timeout, actors.ephemeral, actors.broker.lease = drain_timeout, ephemeral, lease

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns once it is serving. Raises if Redis cannot be reached or could lose runs."""
        broker = self._actors.broker
        try:
            self._actors.start(self._queues)
        except BaseException:
            broker.close()
            raise
        ordinary = self._queues is None and len(broker.actors) > len(broker.hand_offs)
        threads = _ORDINARY_THREADS if ordinary else 1
        wake_ms = getenv_int("dramatiq_worker_timeout") or _WAKE_MS
        self._worker = dramatiq.Worker(broker, queues=self._queues, worker_threads=threads, worker_timeout=wake_ms)
        self._worker.logger.setLevel(logging.WARNING)
        self._middleware = list(broker.middleware)
        if ordinary:
            broker.emit_after("process_boot")
        self._worker.start()

    def check(self, *, patient: bool = True) -> None:
        """Raises if the event loop has ended or stays blocked. Only a new process helps then, and `stop` would hang.

        Unless `patient`, a loop that is blocked at all counts.
        """
        if watchdog := self._actors.broker.watchdog:
            if failure := watchdog.failure:
                raise InterlockError(failure)
            if watchdog.stalled_for and not patient:
                raise InterlockError("the worker's event loop is blocked")

    def stop(self) -> None:
        """Stops reading, lets the steps in hand finish within the drain timeout, and gives back the rest."""
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.stop(timeout=int(max(self._actors.drain_timeout, 1) * 1000))
            # Dramatiq's worker leaves its own middleware behind, which would start consumers for the next one.
            self._actors.broker.middleware[:] = self._middleware
            self._actors.broker.close()


def _parse_stages(names: Iterable[str]) -> list[Stage]:
    wanted = [name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)]
    unknown = [name for name in wanted if name not in tuple(Stage)]
    if unknown or not wanted:
        raise ConfigurationError(f"stages must be some of {', '.join(Stage)}, not {', '.join(unknown) or 'none'}")
    return [Stage(name) for name in wanted]
