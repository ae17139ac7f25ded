"""The chat turn's app."""

from interlock import Agent, App, tool
from interlock.models import OpenAIChat

from .. import chat, tally

tools = [tool(requires_confirmation=True)(chat.release), *map(tool, chat.other_tools())]
app = App([Agent("chat", OpenAIChat("local", base_url=chat.model_url()), tools=tools)])
tally.publish()
