import asyncio

from interlock.broker.queue.scheduler import Scheduler
from interlock.schemas.address import Address
from interlock.schemas.steps import Send


def test_suspects_of_different_stages_are_tried_one_at_a_time(redis_url, namespace):
    lanes = ["guardrail:ops", "model:ops"]

    async def scenario():
        scheduler, arrived = Scheduler(Address(redis_url, namespace), lease=0.01), []
        for lane in lanes:
            await scheduler.lanes.send(0, Send(lane, "step"))
            for _ in range(3):
                await scheduler.lanes.take(0, lane, consumer="dead", count=1, lease_ms=1, suspects=1)
                await asyncio.sleep(0.02)  # past the lease
        feeds = [scheduler.open_prefetcher([lane], 10, arrived.append) for lane in lanes]

        async def reclaim():
            for feed in feeds:
                feed.wake((0, *feed.lanes), abandoned=True)
            await asyncio.gather(*(feed.pump for feed in feeds))
            return [(each.entry.lane, each.deliveries) for each in arrived]

        first = await reclaim()
        await scheduler.lanes.ack(arrived[0])
        feeds[0].release(arrived[0])
        second = await reclaim()
        await scheduler.close()
        return first, second

    first, second = asyncio.run(scenario())
    assert first == [("guardrail:ops", 4)]
    assert second == [("guardrail:ops", 4), ("model:ops", 4)]
