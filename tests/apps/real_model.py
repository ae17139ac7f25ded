"""A real model with a tool whose gate reads an enum. TEST_ADAPTER names the adapter."""

import os
from enum import Enum

from interlock import Agent, App, models, tool
from tests.support import effects


class Env(Enum):
    STAGING = "staging"
    PRODUCTION = "production"


@tool(requires_confirmation=lambda a: a["env"] == Env.PRODUCTION)
def deploy(env: Env) -> str:
    """Deploy to an environment"""
    effects.record(f"deploy {env}")
    return "release 42"


adapter = getattr(models, os.environ["TEST_ADAPTER"])
llm = adapter(os.environ.get("INTERLOCK_TEST_MODEL", "local"), base_url=os.environ["INTERLOCK_TEST_MODEL_URL"])
app = App([Agent("ops", llm, tools=[deploy], max_turns=3)], namespace=effects.NAMESPACE)
