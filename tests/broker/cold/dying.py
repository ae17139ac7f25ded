"""Processes that are killed just after their nth write to Redis or to the store, which is also just before the next."""

import itertools
import os
import signal

import obstore.store  # noqa: F401 (so that each process has it at once)

from interlock import App, Client, Retention
from interlock.actors.worker import stages
from interlock.broker.cold import keeper
from interlock.broker.cold.objects import Objects
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.client import erasure
from tests.broker.cold.kit import all_cold, clerk

LEASE = 1
WRITES = {"announce_object", "name_pack", "move_items", "note_chore", "thaw", "delete_run", "delete_session"}


def _die_after(nth, env):
    os.environ.update(env)
    stages.SWEEP_EVERY, keeper.SETTLE_MS, erasure.DEFAULT_LEASE = 0.05, 20, LEASE
    count = itertools.count(1)

    def tap(owner, name, is_write=lambda *_: True):
        method = getattr(owner, name)

        async def tapped(self, *arguments):
            result = await method(self, *arguments)
            if is_write(*arguments) and next(count) == nth:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, tapped)

    tap(ScriptRunner, "_evaluate", lambda script, *_: script in WRITES)
    tap(Objects, "write")
    tap(Objects, "delete")


def move(where, address, nth, env):
    _die_after(nth, env)
    retention = Retention(cold_store=address, cold_after=0.05)
    App([clerk()], redis_url=where.url, namespace=where.namespace, retention=retention).worker(lease=LEASE).start()
    all_cold(where)
    os._exit(0)


def erase(where, address, nth, env):
    _die_after(nth, env)
    Client(where.url, namespace=where.namespace).tenants.erase("acme", user="ann")
    os._exit(0)
