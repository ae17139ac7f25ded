"""The faults. Each returns at the moment from which its recovery is timed."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from ops.chaos_rig.chat import Chat
from ops.chaos_rig.doors import Doors
from ops.chaos_rig.record import COLD_STORE
from ops.chaos_rig.stores import Replicated, Single
from ops.chaos_rig.workers import Workers

_OUTAGE = 0.7


@dataclass
class Rig:
    folder: Path
    store: Single
    workers: Workers
    doors: Doors
    chat: Chat
    random: Random
    lease: float
    deciding: asyncio.Event  # people decide only while it is set


async def kill_worker(rig: Rig) -> None:
    worker = rig.workers.serving.pop(rig.random.randrange(len(rig.workers.serving)))
    worker.kill()


async def freeze_worker(rig: Rig) -> None:
    worker = rig.random.choice(rig.workers.serving)
    rig.workers.none_frozen.clear()
    worker.send_signal(signal.SIGSTOP)
    await asyncio.sleep(rig.lease + rig.random.uniform(0.5, 1.2))
    worker.send_signal(signal.SIGCONT)
    rig.workers.none_frozen.set()


async def kill_serve(rig: Rig) -> None:
    port = rig.random.choice(list(rig.doors.servers))
    server, rig.doors.servers[port] = rig.doors.servers[port], None
    assert server is not None
    server.kill()
    await asyncio.to_thread(server.wait)  # for its port


async def kill_caller(rig: Rig) -> None:
    caller, rig.doors.caller = rig.doors.caller, None
    assert caller is not None
    caller.kill()


async def kill_redis(rig: Rig) -> None:
    await asyncio.to_thread(rig.store.crash, rig.random)


async def cut_connections(rig: Rig) -> None:
    for _ in range(5):
        await asyncio.sleep(rig.random.uniform(0, 0.1))
        await asyncio.to_thread(rig.store.cut_connections)


async def out_of_memory(rig: Rig) -> None:
    await asyncio.to_thread(rig.store.limit_memory, 1)
    await asyncio.sleep(_OUTAGE)
    await asyncio.to_thread(rig.store.limit_memory, 0)


async def deploy(rig: Rig) -> None:
    rig.workers.version += 1
    for worker in list(rig.workers.serving):
        await asyncio.gather(rig.workers.retire(worker), rig.workers.add())


async def begin_rolling_deploy(rig: Rig) -> None:
    """Ahead of the burst, so that old and new workers share it."""
    rig.deciding.clear()
    rig.workers.version += 1
    await rig.workers.add()


async def rolling_deploy(rig: Rig) -> None:
    """A decision goes to the worker that opened its request. With that one gone, the old ones get their share."""
    *old, opener = rig.workers.serving
    await rig.workers.add()
    await rig.workers.retire(opener)
    rig.deciding.set()
    await asyncio.sleep(_OUTAGE)
    await asyncio.gather(rig.workers.add(), *map(rig.workers.retire, old))


async def model_down(rig: Rig) -> None:
    (rig.folder / "model-down").touch()
    await asyncio.sleep(_OUTAGE)
    (rig.folder / "model-down").unlink()


async def slack_down(rig: Rig) -> None:
    rig.chat.go_down()
    await asyncio.sleep(_OUTAGE)
    rig.chat.come_back()


async def store_down(rig: Rig) -> None:
    """For long enough that a worker has something to move."""
    mount_cold_store(rig.folder, "record.jsonl")
    await asyncio.sleep(3 * _OUTAGE)
    mount_cold_store(rig.folder)


def mount_cold_store(folder: Path, target: str = "objects") -> None:
    (folder / "objects").mkdir(exist_ok=True)
    (folder / "link").symlink_to(target)
    (folder / "link").replace(folder / COLD_STORE)


async def failover(rig: Rig) -> None:
    assert isinstance(rig.store, Replicated)
    await asyncio.to_thread(rig.store.fail_over)


async def forced_failover(rig: Rig) -> None:
    assert isinstance(rig.store, Replicated)
    await asyncio.to_thread(rig.store.split)


_OF_PROGRAMS = (kill_worker, freeze_worker, deploy, rolling_deploy, kill_serve, kill_caller)
_OF_SERVICES = (
    kill_redis,
    cut_connections,
    out_of_memory,
    model_down,
    slack_down,
    store_down,
    failover,
    forced_failover,
)
FAULTS: dict[str, Callable[[Rig], Awaitable[None]]] = {
    fault.__name__: fault for fault in (*_OF_PROGRAMS, *_OF_SERVICES)
}


def schedule(kinds: list[str], count: int, random: Random) -> list[str]:
    """Each kind once in a shuffled order, and so on, so that a short run still has them all."""
    chosen: list[str] = []
    while len(chosen) < count:
        chosen += random.sample(kinds, len(kinds))
    return chosen[:count]
