"""Each adapter with its stand-in server, behind one interface."""

import asyncio

from interlock.models import Anthropic, OpenAIChat, OpenAIResponses
from interlock.schemas.messages import Message, ToolSpec
from tests.support import anthropic_server, openai_server, responses_server
from tests.support.model_server import API_KEY, MODEL

HELLO = Message("user", "hello")
RESTART = ToolSpec("restart", "Restart a service.", {"type": "object", "properties": {"service": {"type": "string"}}})


class Provider:
    """One event loop and one model serve many tests, because a new client is slow to make."""

    def __init__(self, server, runner):
        self.server = server
        self.runner = runner
        self.llm = self.model()

    def model(self, **settings):
        return self.adapter(MODEL, **{"base_url": self.server.url, "api_key": API_KEY} | settings)

    def events(self, reply):
        return self.server.events(reply.body, {})

    def ask(self, *replies, streamed=True, messages=(HELLO,), tools=(), llm=None):
        """The response. `pieces` then holds the text that came before it."""
        self.server.script(*replies)
        llm = llm or self.llm

        async def call():
            if not streamed:
                return [await llm.chat(messages, tools=tools)]
            return [item async for item in llm.stream(messages, tools=tools)]

        *self.pieces, response = self.runner.run(call())
        return response


class OpenAI(Provider):
    adapter = OpenAIChat
    server_type = openai_server.OpenAIServer

    def reply(self, text="", calls=(), stop=None, cached=0):
        finish = {"cut": "length", "filtered": "content_filter"}.get(stop)
        usage = {"prompt_tokens": 11 + cached, "completion_tokens": 4}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        made = [openai_server.call(call.name, call.arguments, call.id) for call in calls]
        return openai_server.completion(text, calls=made, finish=finish, usage=usage)

    def ending(self, reason, reply):
        reply.body["choices"][0]["finish_reason"] = reason
        return reply

    def thought(self, words):
        return openai_server.completion(reasoning_content=words)


class Claude(Provider):
    adapter = Anthropic
    server_type = anthropic_server.AnthropicServer

    def reply(self, text="", calls=(), stop=None, cached=0):
        blocks = [anthropic_server.text(text)] if text else []
        blocks += [anthropic_server.call(call.name, call.arguments, call.id) for call in calls]
        usage = anthropic_server.USAGE | {"cache_read_input_tokens": cached}
        return anthropic_server.message(
            *blocks, stop={"cut": "max_tokens", "filtered": "refusal"}.get(stop), usage=usage
        )

    def ending(self, reason, reply):
        reply.body["stop_reason"] = reason
        return reply

    def thought(self, words):
        return anthropic_server.message(anthropic_server.thinking(words))


class Responses(Provider):
    adapter = OpenAIResponses
    server_type = responses_server.ResponsesServer

    def reply(self, text="", calls=(), stop=None, cached=0):
        output = [responses_server.said(text)] if text else []
        output += [responses_server.call(call.name, call.arguments, call.id) for call in calls]
        usage = {"input_tokens": 11 + cached, "output_tokens": 4, "input_tokens_details": {"cached_tokens": cached}}
        incomplete = {"cut": "max_output_tokens", "filtered": "content_filter"}.get(stop)
        return responses_server.response(*output, incomplete=incomplete, usage=usage)

    def ending(self, reason, reply):
        reply.body["status"] = reason
        return reply

    def thought(self, words):
        return responses_server.response(responses_server.reasoning(words))


def running(kind):
    with kind.server_type() as server, asyncio.Runner() as runner:
        yield kind(server, runner)
