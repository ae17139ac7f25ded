"""What each provider is sent of schemas, files and reasoning, and what is taken back out of its text."""

import asyncio
import base64
import json
import random
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from interlock import Agent, Message, ToolCall, ToolSpec, tool
from interlock.models.quirks.think_tags import AnswerOnly
from tests.agents.models.kit import HELLO, RESTART
from tests.support.files import PDF, PNG
from tests.support.kit import decide, mail_tool, pause, run
from tests.support.providers import PROVIDERS, Claude, Gemini, Mistral, OpenAI, OpenAICompletions


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Node(BaseModel):
    name: str = Field(min_length=1)
    size: Size = Size.SMALL
    children: list["Node"] = []


TEXT = {"type": "string"}
SCHEMAS = {
    "either": {
        "type": "object",
        "properties": {"a": TEXT, "b": TEXT},
        "anyOf": [{"required": ["a"]}, {"required": ["b"]}],
    },
    "kinds": {"oneOf": [{"properties": {"kind": {"const": kind}, kind: TEXT}, "required": ["kind"]} for kind in "xy"]},
    "nothing": {"type": "object"},
    "loose": {
        "type": "object",
        "properties": {"all": {"type": "array"}, "any": True, "or": {"type": ["array", "null"]}},
    },
    "old": {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {
            "n": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
            "pair": {"type": "array", "items": [TEXT]},
        },
    },
    "tree": Node.model_json_schema(),
}
TOOLS = [ToolSpec(name, "A tool. " * (200 if name == "old" else 1), schema) for name, schema in SCHEMAS.items()]


def offered(server, llm, tools):
    asyncio.run(llm.chat([HELLO], tools=tools))
    declared = [each.get("function", each) for each in server.requests[-1]["tools"]]
    return {each["name"]: each.get("parameters") or each["input_schema"] for each in declared}


@pytest.mark.parametrize("kind", PROVIDERS)
def test_every_provider_is_offered_every_tool_and_refuses_only_once(kind):
    original = json.dumps(SCHEMAS)
    with kind() as server:
        llm = server.model()
        sent, refusals = offered(server, llm, TOOLS), len(server.refusals)
        assert (offered(server, llm, TOOLS), len(server.refusals)) == (sent, refusals)
    assert (list(sent), json.dumps(SCHEMAS)) == (list(SCHEMAS), original)
    assert (list(sent["kinds"]["properties"]), sent["kinds"]["required"]) == (["kind", "x", "y"], ["kind"])
    assert '"required":["a"]' in sent["either"]["description"]
    assert "minLength" in json.dumps(sent["tree"]["properties"]["name"])


def test_a_tool_that_cannot_be_expressed_is_left_out_with_a_warning(caplog):
    odd = ToolSpec("odd", "", {"type": "object", "properties": {"filter[name]": TEXT}})
    malformed = ToolSpec("malformed", "", {"type": "object", "properties": 3})
    with Claude() as server:
        assert list(offered(server, server.model(), [RESTART, malformed, odd, TOOLS[0]])) == ["restart", "either"]
    assert "not offered odd" in caplog.text and "not offered malformed" in caplog.text


@pytest.mark.parametrize("kind", [OpenAI, OpenAICompletions])
def test_tools_past_a_providers_number_are_left_out_with_a_warning(kind, caplog):
    with kind() as server:
        server.context = 100_000
        assert len(offered(server, server.model(), [ToolSpec(f"t{n}", "", {}) for n in range(130)])) == 128
    assert "not offered t128, t129" in caplog.text


def test_a_call_is_validated_against_the_schema_as_it_was_written(serve):
    ran = []

    @tool(effect="read")
    def extend(days: Annotated[int, Field(ge=1)]) -> None:
        ran.append(days)

    with Gemini() as server:
        client = serve(Agent("ops", server.model(), tools=[extend]))
        assert [run(client, f'call extend {{"days": {days}}}').final_output for days in (0, 1)] == ["fine"] * 2
    assert "minimum" not in server.requests[-1]["tools"][0]["function"]["parameters"]["properties"]["days"]
    assert ran == [1]


def test_a_prompt_deployed_during_an_approval_costs_one_request_and_only_the_earlier_reasoning(serve):
    sent = []
    with Claude() as server:
        llm = server.model(thinking={"type": "adaptive"})
        request = pause(serve(Agent("ops", llm, "One.", tools=[mail_tool(sent)])), text='call mail {"to": "ann"}')
        assert decide(serve(Agent("ops", llm, "Two.", tools=[mail_tool(sent)])), request, True).final_output == "fine"
        history = serve.app.client.history(request.run_id)[-1].messages
        tools = [mail_tool(sent).spec]
        asyncio.run(
            server.model(thinking={"type": "adaptive"}).chat([Message("system", "Two."), *history, HELLO], tools=tools)
        )
    assert (sent, len(server.refusals), str(server.requests[-1]).count("Hm.")) == (["ann"], 1, 1)


def test_files_reach_the_model_from_a_user_and_from_a_tool(provider):
    asking = Message("assistant", tool_calls=(ToolCall("a", "restart", {}),))
    messages = [Message("user", "", files=(PDF,)), asking, Message("tool", "", tool_call_id="a", files=(PNG,))]
    provider.ask(provider.reply("hi"), messages=messages, tools=[RESTART])
    [request] = map(json.dumps, provider.server.requests)
    assert [request.count(base64.b64encode(file.data).decode()) for file in (PDF, PNG)] == [1, 1]


def test_a_model_that_reads_no_images_is_told_of_a_tools_but_fails_on_a_users(serve):
    @tool(effect="read")
    def screenshot():
        return PNG

    with Mistral() as server:
        client = serve(Agent("ops", server.model(), tools=[screenshot]))
        assert run(client, "call screenshot {}").final_output == "fine"
        assert "image_url" in run(client, "What is this?", files=[PNG]).error.message
    assert "A file is left out" in server.requests[-1]["messages"][-1]["content"]


@dataclass
class Triage:
    team: str
    size: Size = Size.SMALL


def native_schema(request):
    answer = request.get("response_format", {}).get("json_schema")
    return (answer or request.get("text", request.get("output_config", {})).get("format", {})).get("schema")


@pytest.mark.parametrize("kind", [Triage, Node])
def test_a_typed_answer_is_asked_for_natively(provider, kind):
    provider.server.script(provider.reply('{"team": "a"}' if kind is Triage else '{"name": "a"}'))
    assert type(Agent("ops", provider.llm, output_type=kind).run("go").final_output) is kind
    assert "size" in native_schema(provider.server.requests[-1])["required"]


def test_a_typed_answer_is_only_described_where_a_schema_would_be_wrong_or_is_refused(provider):
    llm, refusal = provider.model(), provider.server.failure(400, "response_format json_schema is unavailable now")
    provider.server.script(provider.reply('{"a": 1}'), provider.reply('{"team": "a"}'), refusal)
    assert Agent("ops", llm, output_type=dict[str, int]).run("go").final_output == {"a": 1}
    Agent("ops", llm, tools=[mail_tool([])], output_type=Triage).run("go")
    provider.server.script(*[provider.reply('{"team": "a"}')] * 2)
    agent = Agent("ops", llm, output_type=Triage)
    assert [agent.run("go").final_output for _ in range(2)] == [Triage("a")] * 2
    assert [bool(native_schema(each)) for each in provider.server.requests] == [False, False, True, False, False]


def test_the_makers_own_server_gets_the_schema_beside_the_tools(provider, monkeypatch):
    monkeypatch.setattr(provider.adapter, "_provider", provider.adapter._provider._replace(url=provider.server.url))
    provider.server.script(provider.reply('{"team": "a"}'))
    Agent("ops", provider.model(), tools=[mail_tool([])], output_type=Triage).run("go")
    assert native_schema(provider.server.requests[-1])


def test_claude_is_asked_to_cache_unless_told_not_to_or_it_refuses(claude):
    mark, messages = {"type": "ephemeral"}, [Message("system", "Be brief."), HELLO]
    claude.ask(claude.reply("hi"), messages=messages)
    assert (
        claude.server.requests[-1]["cache_control"] == claude.server.requests[-1]["system"][0]["cache_control"] == mark
    )
    refusal = claude.server.failure(400, "cache_control: Extra inputs are not permitted")
    for llm, replies in ((claude.model(cache_control=None), []), (claude.model(), [refusal])):
        claude.ask(*replies, claude.reply("hi"), messages=messages, llm=llm)
        assert "cache_control" not in str(claude.server.requests[-1])


THOUGHTS = {
    "<think>\nann@example.com?\n</think>\n\nPASS": "PASS",
    " <think></think>Use <think> tags.": "Use <think> tags.",
    "[THINK]hm[/THINK]🙂": "🙂",
    "<thinker> is no tag": "<thinker> is no tag",
    "Close it with:\n```\n</think>\n```": "Close it with:\n```\n</think>\n```",
}


def test_inline_reasoning_is_neither_the_answer_nor_streamed(provider):
    for text, answer in THOUGHTS.items():
        assert (provider.ask(provider.reply(text)).content, "".join(provider.pieces)) == (answer, answer)
    assert provider.ask(provider.reply("hm\n</think>\n\nPASS"), streamed=False).content == "PASS"


@pytest.mark.parametrize(("text", "answer"), THOUGHTS.items())
def test_however_a_stream_is_cut_only_the_answer_passes(text, answer):
    dice = random.Random(1)
    for _ in range(200):
        cuts, only = [0, *sorted(dice.choices(range(len(text)), k=dice.randrange(8))), len(text)], AnswerOnly()
        assert "".join(only.take(text[start:end]) for start, end in pairwise(cuts)) == answer


def test_a_server_that_sends_only_the_closing_tag_streams_no_more_reasoning_once_that_is_known(provider):
    llm = provider.model()
    for _ in range(2):
        provider.ask(provider.reply("hm, let me see\n</think>\n\nYes."), llm=llm)
    assert "".join(provider.pieces) == "Yes."
