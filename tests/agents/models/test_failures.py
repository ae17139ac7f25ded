"""Failures told apart, each with the provider's own reason, on every adapter."""

import json

import pytest

from interlock import Agent, ContextExceededError, ModelError, RefusalError, Scope
from interlock.guardrails import RedactPII
from tests.support import anthropic_server, openai_server, responses_server
from tests.support.kit import run
from tests.support.model_server import Reply, Stream


def error_from(provider, reply, **how):
    with pytest.raises(ModelError) as raised:
        provider.ask(reply, **how)
    return raised.value


def test_the_real_reason_is_found_wherever_it_is_put(provider):
    upstream = json.dumps({"error": {"message": "not in your region"}})
    for body in [
        {"error": {"message": "Provider returned error", "metadata": {"raw": upstream}}},
        [{"error": {"code": 403, "message": "not in your region"}}],
        {"detail": "not in your region"},
        {"message": {"detail": [{"loc": ["body"], "msg": "not in your region", "input": "the conversation"}]}},
        {"error": {"message": upstream}},
    ]:
        reason = str(error_from(provider, Reply(body, 403)))
        assert reason.endswith("not in your region") and "{" not in reason, reason


def test_a_generation_that_went_wrong_is_tried_again_and_is_not_quoted(provider, streamed):
    spoilt = {
        "error": {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": "a secret"}
    }
    as_json = {"Content-Type": "application/json"}
    for reply in [
        Reply(spoilt, 400),
        Reply(Stream([spoilt])),
        provider.server.failure(400, "Failed to generate JSON.", code="json_validate_failed"),
        Reply(b"\n \n", headers=as_json),
        Reply(b'{"id": "a", "cho', headers=as_json),
        Reply(Stream(["data: [1"])),
        provider.reply("<think>and then"),
    ]:
        error = error_from(provider, reply, streamed=streamed)
        assert (error.retryable, error.busy, "a secret" in str(error)) == (True, False, False), error


def test_a_spend_cap_is_not_waited_for(provider):
    for status, words in [
        (429, "You have reached your specified API usage limits."),
        (400, "Your credit balance is too low to access the API."),
        (429, "Your project has exceeded its monthly spending cap."),
        (429, "Budget has been exceeded! Current cost: 26.1, Max budget: 25"),
        (402, "Add credits."),
    ]:
        error = error_from(provider, provider.server.failure(status, words))
        assert (type(error), error.retryable, words in str(error)) == (ModelError, False, True)


def test_a_request_that_is_too_large_is_known_with_its_limit(provider):
    for status, words, limit in [
        (400, "prompt is too long: 213462 tokens > 200000 maximum", 200_000),
        (400, "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000", 200_000),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens.", 131_072),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 40571.", 30_000),
        (500, "the request exceeds the available context size, try increasing it", None),
        (413, "Request exceeds the maximum allowed number of bytes, limit 33554432.", None),
    ]:
        error = error_from(provider, provider.server.failure(status, words))
        assert (type(error), getattr(error, "limit", 0)) == (ContextExceededError, limit), words
    assert error_from(provider, provider.server.failure(429, "Too many tokens, please wait.")).busy


def test_a_refusal_means_the_same_on_every_adapter(openai, responses, claude, streamed, serve):
    words = "I will not write to ann@example.com."
    refused = anthropic_server.message(stop="refusal")
    refused.body["stop_details"] = {"explanation": words}
    for provider, reply in [
        (openai, openai_server.completion(refusal=words)),
        (responses, responses_server.response(responses_server.said(words, kind="refusal"))),
        (claude, refused),
    ]:
        assert error_from(provider, reply, streamed=streamed).explanation == words
        assert type(error_from(provider, provider.server.failure(400, code="content_filter"))) is RefusalError
        client, scope = (
            serve(Agent("ops", provider.model(), output_guardrails=[RedactPII()])),
            Scope(session=provider.adapter.__name__),
        )
        provider.server.script(reply, provider.reply("Hello."))
        result = run(client, "Threaten Ann.", scope=scope)
        assert (result.status, result.error.code, result.stop_reason) == ("failed", "model_error", "refused")
        assert "I will not write to" in result.error.message and "ann@" not in result.error.message
        assert run(client, "Hi.", scope=scope).final_output == "Hello."
        assert "Threaten" not in str(provider.server.requests[-1])


def test_a_fault_that_mentions_a_stream_teaches_nothing(provider):
    llm = provider.model()
    assert error_from(provider, provider.server.failure(500, "stream error: stream ID 3"), llm=llm).retryable
    provider.ask(provider.reply("hi"), llm=llm)
    assert [request["stream"] for request in provider.server.requests] == [True, True]
