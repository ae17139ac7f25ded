"""An ordinary actor beside an agent."""

import dramatiq

from tests.apps.deploys import app
from tests.support import effects


@dramatiq.actor(broker=app.broker)
def greet(name):
    effects.record(f"hello {name}")
