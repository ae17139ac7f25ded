"""What is particular to the Responses API."""

import pytest

from interlock import Agent, Approve
from interlock.schemas.errors import ModelError
from tests.agents.models.kit import RESTART
from tests.support.kit import decide, mail_tool, pause
from tests.support.model_server import Reply, Stream
from tests.support.responses_server import call, reasoning, response, said


def test_reasoning_and_phases_go_back_after_a_pause_an_edit_and_a_restart(responses, streamed, serve_real):
    sent = []

    def deploy():
        return serve_real(Agent("ops", responses.model(stream=streamed), "Be brief.", tools=[mail_tool(sent)]))

    output = reasoning("who?"), said("First 🙂 Ann.", "commentary"), reasoning("now"), call("mail", {"to": "ann"})
    responses.server.script(response(*output), response(said("Sent.", "final_answer")))
    request = pause(deploy())
    assert (decide(deploy(), request, Approve({"to": "bob"})).final_output, sent) == ("Sent.", ["bob"])
    last = responses.server.requests[-1]
    assert (last["instructions"], last["store"], last["include"]) == (
        "Be brief.",
        False,
        ["reasoning.encrypted_content"],
    )
    as_made = [{name: value for name, value in item.items() if name != "id"} for item in output]
    assert last["input"][1:5] == [*as_made[:3], as_made[3] | {"arguments": '{"to":"ann"}'}]


def test_commentary_is_no_part_of_an_answer(responses, streamed):
    reply = responses.ask(response(said("Let me see.", "commentary"), said("42", "final_answer")), streamed=streamed)
    assert (reply.content, "".join(responses.pieces)) == ("42", "42" if streamed else "")
    assert "Let me see" not in str(reply.opaque)


def test_reasoning_that_only_the_server_could_look_up_is_not_kept(responses):
    assert responses.ask(response(reasoning("hm") | {"encrypted_content": None}, said("hi"))).opaque is None


def test_it_takes_the_options_of_chat_completions(responses):
    choice = {"type": "function", "function": {"name": "restart"}}
    llm = responses.model(
        max_completion_tokens=9, reasoning_effort="low", reasoning={"summary": "auto"}, tool_choice=choice
    )
    responses.ask(responses.reply("hi"), llm=llm, tools=[RESTART])
    request = responses.server.requests[-1]
    assert (request["max_output_tokens"], request["reasoning"]) == (9, {"effort": "low", "summary": "auto"})
    assert request["tool_choice"] == {"type": "function", "name": "restart"}


def test_the_output_may_come_only_item_by_item_or_only_at_the_end(responses):
    *begun, last = responses.events(responses.reply("hi"))
    for events in ([*begun, last | {"response": last["response"] | {"output": []}}], [last]):
        assert responses.ask(Reply(Stream(events))).content == "hi"


@pytest.mark.parametrize(
    "reply",
    [
        response(call("restart", {}) | {"status": "incomplete"}),
        response(call("restart", {}), incomplete="reasoning_deadline_exceeded"),
        Reply(Stream([{"type": "error", "code": "server_error", "message": "oops"}])),
        Reply(
            Stream([{"type": "response.failed", "response": {"error": {"code": "server_error", "message": "oops"}}}])
        ),
    ],
)
def test_an_unfinished_response_makes_no_call_and_is_tried_again(responses, reply):
    with pytest.raises(ModelError, match=r"incomplete|deadline|oops") as raised:
        responses.ask(reply)
    assert raised.value.retryable


def test_chat_completions_refusal_of_tools_names_this_adapter(openai):
    words = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses instead."
    with pytest.raises(ModelError, match=r"use OpenAIResponses.*Function tools"):
        openai.ask(openai.server.failure(400, words), tools=[RESTART])
