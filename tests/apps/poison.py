"""A model call that kills its worker, once its neighbours are in the same process."""

import os
import signal
import time

from interlock import Agent, App, LLMResponse
from interlock.models import FunctionLLM
from tests.support import effects


def reply(messages):
    if messages[-1].content == "poison":
        effects.record("poison")
        time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.4)  # long enough to die beside it
    return LLMResponse(content="done")


app = App([Agent("ops", FunctionLLM(reply))], namespace=effects.NAMESPACE)
