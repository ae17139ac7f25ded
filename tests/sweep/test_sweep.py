"""Each scenario runs once to list its Redis writes, and then again for each write and each fault."""

import asyncio
import gc
import logging
from collections import Counter
from unittest import mock

import pytest
from redis.asyncio import Redis

from interlock.broker.transport.topology import Server
from interlock.schemas.journal import Kind
from interlock.schemas.run import Op
from tests.support.servers import RedisServer
from tests.sweep.mortal import Fault, register_tasks
from tests.sweep.scenarios import SCENARIOS
from tests.sweep.trial import Trial

pytestmark = [
    pytest.mark.timeout(400),
    # A worker that dies drops these before they have begun.
]

AT_ONCE = 16  # few enough that leases hold while other tests take most of the processor
AT_EVERY_WRITE = (Fault.DIE_BEFORE, Fault.DIE_AFTER, Fault.LOSE_REPLY)
# These and a run's first step are the same in every scenario, so the first two that make such a write stand for all.
HOUSEKEEPING = {"publish_agents", "heartbeat", "configure", "renew", "sweep", "resend_lost", "offers", "XGROUP CREATE"}


def faults_for(write, cancelling):
    if write.polls:
        return [Fault.DIE_AFTER, Fault.LOSE_REPLY]
    faults = list(AT_EVERY_WRITE)
    if write.script == "commit":
        faults += [Fault.FREEZE_BEFORE, Fault.LOSE_REPLY_AND_RACE]
    if write.script == "commit" and cancelling:
        faults += [Fault.CANCEL_BEFORE, Fault.CANCEL_AFTER]
    if {"call_started", "step_started"} & set(write.kinds):
        faults.append(Fault.FREEZE_AFTER)
    return faults


async def sweep(url, names):
    asyncio.get_running_loop().set_task_factory(register_tasks)
    room, housekeeping = asyncio.Semaphore(AT_ONCE), Counter()

    async def attempt(scenario, fault=None, at=None):
        async with room:
            return await Trial(url, redis, scenario, fault, at).run()

    async def strike(scenario, fault, at):
        """Where steps race, a run may not make the same write again."""
        trial = await attempt(scenario, fault, at)
        return trial if trial.struck or trial.problems else await attempt(scenario, fault, at)

    def is_new(write):
        if write.script in HOUSEKEEPING or write.op == "guardrail:ops" or write.kinds == ("run_started", "input"):
            housekeeping[write._replace(number=0)] += 1
        return housekeeping[write._replace(number=0)] <= 2

    async def all_faults(plain):
        writes = [] if plain.problems else list(filter(is_new, plain.writes))
        strikes = [
            strike(plain.scenario, fault, write)
            for write in writes
            for fault in faults_for(write, plain.scenario.cancelling)
        ]
        return [plain, *await asyncio.gather(*strikes)]

    def connect(address):
        return Server(Redis(connection_pool=redis.connection_pool), checked=True)

    async with Redis.from_url(url, protocol=2, max_connections=5000) as redis:
        with mock.patch("interlock.broker.transport.script_runner.connect", connect):
            plain = []
            for start in range(0, len(names), 8):  # a few at a time, so that they take the path of an unhurried run
                plain += await asyncio.gather(*(attempt(SCENARIOS[name]) for name in names[start : start + 8]))
            return dict(zip(names, await asyncio.gather(*map(all_faults, plain)), strict=True))


@pytest.fixture(scope="module")
def trials(request, tmp_path_factory):
    """By scenario. Only those that were selected run, so `-k` makes this quick."""
    tests = [item for item in request.session.items if item.module is request.module]
    chosen = {item.callspec.params.get("scenario") if hasattr(item, "callspec") else None for item in tests}
    names = [name for name in SCENARIOS if name in chosen or None in chosen]
    # Only workers die here, so Redis need not wait for its disk.
    server = RedisServer(tmp_path_factory.mktemp("sweep"), "--appendfsync", "no")
    with server, pytest.MonkeyPatch.context() as patch:
        patch.setattr("interlock.actors.worker.stages.SWEEP_EVERY", 0.2)
        patch.setattr("interlock.broker.stores.decision_stream._BLOCK_MS", 500)
        patch.setattr(logging.getLogger("interlock.redis"), "disabled", True)
        thresholds = gc.get_threshold()
        gc.set_threshold(100_000)  # a full collection stalls every worker at once
        try:
            return asyncio.run(sweep(server.url, names))
        finally:
            gc.set_threshold(*thresholds)
            gc.collect()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_promises_hold_whichever_write_meets_a_fault(trials, scenario):
    broken = [f"{trial}: {problem}" for trial in trials[scenario] for problem in trial.problems]
    assert not broken, "\n".join(broken)
    assert any(trial.struck for trial in trials[scenario])


@pytest.mark.parametrize("fault", AT_EVERY_WRITE)
def test_the_fault_strikes_every_kind_of_step_and_record(trials, fault):
    planned = [trial for each in trials.values() for trial in each if trial.fault is fault]
    struck = [trial.at for trial in planned if trial.struck]
    print(f"{fault}: {len(struck)} of {len(planned)} planned writes")
    assert set(Op) - {write.op for write in struck} == set()
    assert set(Kind) - {kind for write in struck for kind in write.kinds} == set()
    assert {write.op for write in struck if "call_started" in write.kinds} >= {"call_model", "decide", "run_tools"}
    assert len(struck) >= 0.9 * len(planned)
