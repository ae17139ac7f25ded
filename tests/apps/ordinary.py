"""A plain Dramatiq program."""

import dramatiq

from interlock import StreamsBroker
from tests.support import effects

dramatiq.set_broker(StreamsBroker(namespace=effects.NAMESPACE))


@dramatiq.actor(min_backoff=10, max_backoff=20)
def greet(name):
    effects.record(f"hello {name}")
