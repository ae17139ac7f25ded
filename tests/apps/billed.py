"""An agent and its sub-agent, on the stand-in provider at TEST_MODEL_URL."""

import os

from interlock import Agent, App
from interlock.models import Anthropic, Price
from tests.support import effects
from tests.support.model_server import API_KEY, MODEL

price = Price(3, 15, cache_read=0.3)
llm = Anthropic(MODEL, base_url=os.environ["TEST_MODEL_URL"], api_key=API_KEY, price=price, max_tokens=100)
helper = Agent("helper", llm, system_prompt="helper")
app = App([Agent("ops", llm, system_prompt="ops", tools=[helper.as_tool("Helps.")])], namespace=effects.NAMESPACE)
