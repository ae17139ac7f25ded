import asyncio
import os

from interlock import Agent, App
from interlock.models import FunctionLLM, Limited
from tests.support import effects


async def model(messages):
    effects.record(f"enter {os.getpid()}")
    await asyncio.to_thread(effects.hold_until_released, "model")
    effects.record(f"leave {os.getpid()}")
    return "done"


app = App([Agent("ops", Limited(FunctionLLM(model), name="key", max_concurrent=3))], namespace=effects.NAMESPACE)
