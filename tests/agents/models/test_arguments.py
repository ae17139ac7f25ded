"""Arguments say exactly one thing, or stay the text that the model wrote."""

import json

import pytest

from interlock import Agent, tool
from interlock.schemas.messages import ToolCall
from tests.support.model_server import Verbatim

AMBIGUOUS = [
    '{"env": "staging", "env": "production"}',
    '{"plan": [{"input": {"n": 1,"n": 2}}]}',
    '{"env": 1, "\\u0065nv": 2}',
    '{"n": NaN}',
    '{"n": [-Infinity]}',
    '{"n": 1e400}',
    '{"n": "\\ud800"}',
]
sent_as = pytest.mark.parametrize("form", [str, Verbatim], ids=["text", "object"])


@sent_as
def test_ambiguous_arguments_stay_as_written_and_spare_the_other_calls(provider, streamed, form):
    for text in AMBIGUOUS:
        reply = provider.reply(calls=[ToolCall("a", "f", form(text)), ToolCall("b", "f", form('{"n": 1}'))])
        assert [call.arguments for call in provider.ask(reply, streamed=streamed).tool_calls] == [text, {"n": 1}]


@sent_as
def test_text_and_arguments_that_look_like_a_call_arrive_unchanged(provider, streamed, form):
    lookalike = '{"input": {"n": 1}, "arguments": {"n": 1}}'
    arguments = {"input": {"arguments": [2**70, 0.1, "é"]}, "arguments": {"input": lookalike}, 'x,"input': {}}
    reply = provider.reply(lookalike, [ToolCall("a", "f", form(json.dumps(arguments)))])
    response = provider.ask(reply, streamed=streamed)
    assert (response.content, response.tool_calls[0].arguments) == (lookalike, arguments)


def test_a_run_denies_a_call_with_a_repeated_key_and_goes_on(provider):
    deployed = []

    @tool
    def deploy(env: str) -> None:
        deployed.append(env)

    asking = provider.reply(calls=[ToolCall("a", "deploy", Verbatim(AMBIGUOUS[0]))])
    provider.server.script(asking, provider.reply("Sorry."))
    assert (Agent("ops", provider.llm, tools=[deploy]).run("ship it").final_output, deployed) == ("Sorry.", [])
