"""The many ways in which compatible servers stream."""

import pytest

from tests.support.model_server import Reply, Stream
from tests.support.openai_server import call, chunk, completion

ONE, TWO = '{"n": 1}', '{"n": 2}'


def part(arguments, name=None, **fields):
    return fields | {"function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "fragments",
    [
        [part("", "f", index=0, id="a"), part("", "f", index=1, id="b"), part(ONE, index=0), part(TWO, index=1)],
        [part(ONE, "f", index=0, id="a"), part(TWO, "f", index=0, id="b")],
        [part(ONE[:3], "f", id="a"), part(ONE[3:]), part(TWO, "f", id="b")],
        [part({"n": 1}, "f"), part({"n": 2}, "f")],
        [part(ONE[:3], "f", index=0, id="a"), part(ONE[3:], "f", index=0, id="a"), part(TWO, "f", index=1, id="a")],
        [part("", "f", index=1, id="a"), part(ONE, "", index=1, id="x"), part(TWO, "f", index=2), {"index": 3}],
    ],
    ids=["interleaved", "one index", "no index", "objects without ids", "repeated fields", "stray fields"],
)
def test_fragments_join_the_right_call(openai, fragments):
    response = openai.ask(Reply(Stream([*(chunk(tool_calls=[each]) for each in fragments), chunk("tool_calls")])))
    assert [(made.name, made.arguments) for made in response.tool_calls] == [("f", {"n": 1}), ("f", {"n": 2})]
    assert response.usage is None


def test_ambiguous_arguments_stay_raw_and_apart_from_the_next_call(openai):
    twice = '{"n": 1, "n": 2}'
    events = [chunk(tool_calls=[part(arguments, "f")]) for arguments in (twice, TWO)]
    response = openai.ask(Reply(Stream([*events, chunk("tool_calls")])))
    assert [made.arguments for made in response.tool_calls] == [twice, {"n": 2}]


@pytest.mark.parametrize(
    "reply",
    [
        completion("Yes.", calls=[call("f", {}, extra_content={"signature": "c2ln"})], reasoning_content="let me see"),
        completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "a"}]),
    ],
)
def test_a_stream_adds_up_to_the_whole_reply(openai, reply):
    assert openai.ask(reply) == openai.ask(reply, streamed=False)


def test_reasoning_details_are_joined_with_their_signature(openai):
    kind, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "eA"}
    details = [kind | {"text": "let "}, kind | {"text": "me see"}, kind | {"signature": "c2ln"}, sealed]
    response = openai.ask(Reply(Stream([*(chunk(reasoning_details=[each]) for each in details), chunk("stop")])))
    joined = [kind | {"text": "let me see", "signature": "c2ln"}, sealed]
    assert (response.opaque["openai"]["message"], openai.pieces) == ({"reasoning_details": joined}, [])
