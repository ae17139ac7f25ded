import contextlib

import dramatiq
import pytest

from interlock import StreamsBroker


@pytest.fixture
def connect(namespace):
    """`connect(url)` gives a broker with Dramatiq's default middleware. Each stands for a process of its own."""
    with contextlib.ExitStack() as brokers:

        def connect(url, **options):
            return brokers.enter_context(contextlib.closing(StreamsBroker(url, namespace=namespace, **options)))

        yield connect


@pytest.fixture
def broker(connect, redis_url):
    return connect(redis_url)


@pytest.fixture
def work(connect):
    """`work(broker)` starts Dramatiq's own worker. It stops before the brokers close."""
    workers = []

    def work(broker, threads=2):
        workers.append(dramatiq.Worker(broker, worker_threads=threads, worker_timeout=20))
        workers[-1].start()
        return workers[-1]

    yield work
    for worker in workers:
        worker.stop(timeout=5000)
