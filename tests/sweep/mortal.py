"""A worker that can die, freeze or lose a reply at any one Redis write.

It is the product's scheduler and engine on the test's event loop, without Dramatiq's threads, so that dozens can run at
once. All that it does to the world passes `Mortal.alive`: its scripts, its inbox commands and its tools' effects.
"""

import asyncio
import contextvars
import functools
import json
from enum import StrEnum
from typing import NamedTuple

from redis.exceptions import ConnectionError

from interlock.broker.queue.scheduler import Scheduler
from interlock.schemas.steps import Stage

LEASE = 0.5

this_worker = contextvars.ContextVar("this_worker", default=None)

_READS = ("load", "read_", "list_", "delivering", "survey_cold")
# Whether one of these wrote anything shows only in its reply. To stop before one is to stop after the write before it.
_POLLS = {
    "take": lambda reply: reply[2],
    "tick": lambda reply: reply[1],
    "XREADGROUP": bool,
    "XAUTOCLAIM": lambda reply: reply[1],
}


class Fault(StrEnum):
    DIE_BEFORE = "die before"
    DIE_AFTER = "die after"
    LOSE_REPLY = "lose the reply to"
    LOSE_REPLY_AND_RACE = "lose the reply to, with another commit ahead of the retry,"
    FREEZE_BEFORE = "freeze before"  # it thaws once its step has a new owner, and gets to Redis first
    FREEZE_AFTER = "freeze after"  # it thaws when all is over
    CANCEL_BEFORE = "cancel the task before"  # and those that wait for their turn to commit
    CANCEL_AFTER = "cancel the task after"


class Write(NamedTuple):
    """A write, named so that another run of the scenario has the same. `kinds` are the records that it journals."""

    script: str
    op: str = ""
    kinds: tuple[str, ...] = ()
    number: int = 0

    @property
    def polls(self):
        return self.script in _POLLS


def register_tasks(loop, coroutine, context=None, **options):
    """A task factory. A worker owns every task that it starts, as a process would."""
    context = contextvars.copy_context() if context is None else context
    task = asyncio.Task(coroutine, loop=loop, context=context, **options)
    if worker := context.get(this_worker) or this_worker.get():
        if this_worker not in context:
            context.run(this_worker.set, worker)
        worker.tasks.add(task)
        task.add_done_callback(worker.tasks.discard)
    return task


async def return_connections(runner):
    """All links share one pool, since connecting would take a third of the sweep's time."""
    for key in list(runner._direct._idle):
        await runner._direct._let_go(key)


def _input_of(_count, encoded, *attachments):
    input = json.loads(encoded)
    return input | {"records": [attachments[number - 1] for number in input.get("records", ())]}


class Mortal:
    def __init__(self, trial, app):
        self.trial = trial
        self.tasks = set()
        self.dead = False
        self.awake = asyncio.Event()
        self.awake.set()
        self.ops = {}  # by lane and id, for each entry that it has worked on
        self.dispatcher = None
        self._committers = set()
        self._waits_for_timer = False
        self._scheduler = Scheduler(app.broker.address, lease=LEASE)
        self._tap(self._scheduler.runner)
        context = contextvars.Context()
        context.run(this_worker.set, self)
        self.booted = asyncio.get_running_loop().create_task(self._boot(app._stages), context=context)

    async def alive(self):
        await self.awake.wait()
        if self.dead:
            raise asyncio.CancelledError

    def die(self):
        self.dead = True
        self.awake.set()
        if self.dispatcher is not None:
            self.dispatcher._abandoning = True
        for task in self.tasks:
            task.cancel()

    async def bury(self):
        self.die()
        while self.tasks:
            await asyncio.wait(self.tasks, timeout=0.05)
            self.die()
        await self._scheduler.runner.close()
        await return_connections(self._scheduler.runner)

    async def _boot(self, stages):
        await self._scheduler.start()
        dispatcher = self.dispatcher = await stages._start(self._scheduler, list(Stage))
        work = dispatcher._work

        def noting_op(job):
            self.ops[job.delivery.entry.lane, job.delivery.entry.id] = job.step.op.value
            job.commit = functools.partial(self._noting_committer, job.commit)
            return work(job)

        dispatcher._work = noting_op
        for lanes, capacity in stages.broker.hand_offs.values():
            self._scheduler.open_prefetcher(lanes, capacity, dispatcher.deliver)
        self.trial.serving.set()

    async def _noting_committer(self, commit, *args, **options):
        self._committers.add(task := asyncio.current_task())
        try:
            return await commit(*args, **options)
        finally:
            self._committers.discard(task)

    async def _cancel_committers(self):
        for task in self._committers:
            task.cancel()
        await asyncio.sleep(0)

    def _tap(self, runner):
        evaluate, execute = runner._evaluate, runner.topology.redis.execute_command

        async def script(name, partition, batch):
            def abandoned():  # the link drops what nobody waits for
                return all(reply.done() for _, reply in batch)

            inputs = [] if name.startswith(_READS) else [_input_of(*arguments) for arguments, _ in batch]
            return await self._send(name, inputs, lambda: evaluate(name, partition, batch), abandoned)

        async def command(name, *words, **options):
            if name in ("EVAL", "EVALSHA", "INFO"):
                return await execute(name, *words, **options)
            return await self._send(name, [{}], lambda: execute(name, *words, **options))

        runner._evaluate, runner.topology.redis.execute_command = script, command

    async def _send(self, name, inputs, send, abandoned=None):
        await self.alive()
        writes = [self._name(name, input) for input in inputs]
        fault = None if name in _POLLS else self.trial.fault_at(writes)
        if name == "commit":
            await self.trial.let_old_owner_go_first(self, inputs)
        if fault is Fault.DIE_BEFORE:
            self.trial.kill(self)
        elif fault is Fault.FREEZE_BEFORE:
            return await self.trial.send_late(self, inputs, send)
        elif fault is Fault.CANCEL_BEFORE:
            await self._cancel_committers()
        await self.alive()
        if fault is Fault.CANCEL_BEFORE and abandoned():
            return [(0, b"nobody waits for this")] * len(inputs)
        reply = await send()
        if name in _POLLS and not self.dead:
            results = [result for _, result in reply] if name.islower() else [reply]
            fault = self.trial.fault_at(writes) if self._wrote(name, results) else None
        if fault is Fault.DIE_AFTER:
            self.trial.kill(self)
        elif fault is Fault.FREEZE_AFTER:
            self.trial.freeze(self)
        elif fault is Fault.CANCEL_AFTER:
            await self._cancel_committers()
        elif fault in (Fault.LOSE_REPLY, Fault.LOSE_REPLY_AND_RACE):
            if fault is Fault.LOSE_REPLY_AND_RACE:
                await self.trial.slip_in_commits(inputs)
            raise ConnectionError("the reply was lost")
        await self.alive()
        return reply

    def _wrote(self, name, results):
        wrote = any(map(_POLLS[name], results))
        if name == "tick":
            wrote, self._waits_for_timer = wrote and self._waits_for_timer, results[0][0] >= 0
        return wrote

    def _name(self, script, input):
        entry = input.get("entry", input)
        op = self.ops.get((entry.get("lane"), entry.get("id")), "")
        kinds = tuple(json.loads(record)["kind"] for record in input.get("records") or ())
        return Write(script, input["lane"] if script == "take" else op, kinds)
