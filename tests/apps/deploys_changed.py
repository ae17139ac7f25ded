"""Later versions of `deploys`, chosen by CHANGE."""

import os

from interlock import Agent, App, LLMResponse, tool
from interlock.models import FunctionLLM
from tests.support import effects


def new_body():
    def deploy(service: str) -> str:
        effects.record(f"new deploy {service}")
        return "deployed"

    return [tool(requires_confirmation=True)(deploy)]


def new_default():
    def deploy(service: str, region: str = "eu") -> str:
        effects.record(f"deploy {service} to {region}")
        return "deployed"

    return [tool(requires_confirmation=True)(deploy)]


tools = {"body": new_body, "default": new_default, "removed": list}[os.environ["CHANGE"]]()
echo = FunctionLLM(lambda messages: LLMResponse(content=messages[-1].content))
app = App([Agent("ops", echo, tools=tools)], namespace=effects.NAMESPACE)
