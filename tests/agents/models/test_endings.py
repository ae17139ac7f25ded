"""Only a reply that is known to be complete acts or answers."""

import pytest

from interlock import Agent, tool
from interlock.schemas.errors import ModelError
from interlock.schemas.messages import ToolCall
from tests.agents.models.kit import RESTART
from tests.support import anthropic_server, openai_server
from tests.support.model_server import Reply, Stream

CALL = ToolCall("a", "restart", {"service": "mail"})


def assert_retried(provider, reply, reason, **how):
    with pytest.raises(ModelError, match=reason) as raised:
        provider.ask(reply, **how)
    assert raised.value.retryable


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource", "new_reason", "", None])
def test_a_reply_that_ends_for_no_known_good_reason_is_retried(provider, streamed, reason):
    for reply in (provider.reply("It is safe to delete"), provider.reply(calls=[CALL])):
        assert_retried(provider, provider.ending(reason, reply), reason or "no finish reason", streamed=streamed)


def test_every_spelling_of_a_clean_end_is_complete(provider, streamed):
    for reason in ("stop", "STOP", "eos", "eos_token", "end", "end_turn", "stop_sequence", "tool_calls", "Tool_Use"):
        response = provider.ask(provider.ending(reason, provider.reply("hi", [CALL])), streamed=streamed)
        assert (response.content, response.tool_calls, response.truncated) == ("hi", (CALL,), False), reason


def test_every_spelling_of_the_token_limit_is_truncated(provider, streamed):
    for reason in ("length", "model_length", "max_tokens", "MAX_TOKENS", "model_context_window_exceeded"):
        assert provider.ask(provider.ending(reason, provider.reply("hi")), streamed=streamed).truncated, reason


def test_a_reply_that_lost_its_calls_is_no_answer(provider, streamed):
    assert_retried(provider, provider.ending("tool_calls", provider.reply("Let me see.")), "no call", streamed=streamed)


def test_a_later_clean_end_does_not_hide_a_failure(provider):
    failed, clean = (provider.events(provider.ending(reason, provider.reply("hi"))) for reason in ("error", "stop"))
    assert_retried(
        provider, Reply(Stream([*(event for event in failed if event not in clean[-1:]), *clean[-2:]])), "'error'"
    )


def test_output_after_a_clean_end_needs_an_end_of_its_own(provider):
    events = provider.events(provider.reply("one two three four"))
    assert_retried(provider, Reply(Stream([*events[:-1], events[4]])), "no finish reason")


def test_a_garbled_event_is_retried(provider):
    events = provider.events(provider.reply("one two three four"))
    assert_retried(provider, Reply(Stream([*events[:5], 'data: {"cho', *events[5:]])), "garbled reply")


def test_calls_are_truncated_when_they_took_every_token_whatever_the_reason(provider, streamed):
    reply = provider.reply(calls=[ToolCall("a", "restart", {})])
    assert provider.ask(reply, streamed=streamed, llm=provider.model(max_tokens=4)).truncated
    assert not provider.ask(reply, streamed=streamed).truncated


@pytest.mark.parametrize("nothing", ["", None])
def test_missing_arguments_are_not_taken_for_the_defaults(openai, nothing):
    reply = openai_server.completion(calls=[openai_server.call("restart", nothing)])
    assert openai.ask(reply, streamed=nothing is not None, tools=[RESTART]).tool_calls[0].arguments == ""


def test_a_call_whose_block_never_stopped_is_not_taken_for_the_defaults(claude):
    events = claude.events(anthropic_server.message(anthropic_server.call("restart", {})))
    cut = [event for event in events if event["type"] != "content_block_stop"]
    assert claude.ask(Reply(Stream(cut)), tools=[RESTART]).tool_calls[0].arguments == ""
    assert claude.ask(Reply(Stream(events)), tools=[RESTART]).tool_calls[0].arguments == {}


def test_a_run_never_calls_a_tool_on_its_defaults_after_a_cut(openai):
    ran = []

    @tool
    def wipe(only: str = "ALL") -> None:
        ran.append(only)

    @tool
    def look() -> None:
        ran.append("look")

    def asking(name, arguments, finish=None):
        return openai_server.completion(calls=[openai_server.call(name, arguments)], finish=finish)

    openai.server.script(asking("wipe", "{}", "abort"), asking("wipe", ""), asking("look", ""))
    openai.server.script(asking("wipe", {"only": "tmp"}), openai.reply("Done."))
    assert Agent("ops", openai.llm, tools=[wipe, look]).run("tidy up").final_output == "Done."
    assert ran == ["look", "tmp"]


def test_a_server_that_never_gives_a_finish_reason_can_answer_but_not_call(openai):
    answer, asking = openai.reply("hi"), openai.reply(calls=[ToolCall("a", "restart", {})])
    for reply in (answer, asking):
        del reply.body["choices"][0]["finish_reason"], reply.body["id"]
    assert openai.ask(answer).content == "hi"
    assert_retried(openai, asking, "no finish reason")
