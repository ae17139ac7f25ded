"""Mending runs whose queue entry is gone."""

import asyncio
import logging

from interlock.broker.queue.scheduler import Scheduler
from interlock.schemas.steps import Stage, lane

log = logging.getLogger("interlock.worker")


async def resend_lost_steps(scheduler: Scheduler) -> None:
    agents = (await scheduler.directory.read()).cards
    input = {"age": int(scheduler.lease * 1000), "lanes": [lane(stage, agent) for stage in Stage for agent in agents]}

    async def mend(partition: int) -> None:
        for run_id in await asyncio.wait_for(scheduler.runner.call("resend_lost", partition, input), scheduler.lease):
            log.warning("the queue entry of %s had gone, and has been sent again", run_id.decode())

    # A shard that is down must not keep the others from being looked at.
    await asyncio.gather(*map(mend, scheduler.partitions), return_exceptions=True)
