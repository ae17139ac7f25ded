import asyncio
import time

from interlock import Agent, tool
from tests.support.kit import StrictModel, calls, records, run


def test_a_blocked_loop_does_not_use_up_a_calls_timeout(serve):
    @tool(timeout=0.5)
    async def pay():
        await asyncio.sleep(0.001)
        asyncio.get_running_loop().call_soon(time.sleep, 0.6)  # a neighbour's blocking call
        for _ in range(20):
            await asyncio.sleep(0)
        return "paid"

    client = serve(Agent("ops", StrictModel(calls(("pay", {}))), tools=[pay]))
    result = run(client)
    assert (result.status, records(client, result.run_id, "request_opened")) == ("completed", [])
