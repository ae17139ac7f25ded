"""Which refusals a run waits out, which use up an attempt, and which end it."""

import pytest

from interlock.schemas.errors import ModelError
from tests.support.model_server import Reply, Stream

BUSY, TRANSIENT, PERMANENT = (True, True), (True, False), (False, False)


def outlook(provider, reply, **how):
    with pytest.raises(ModelError) as raised:
        provider.ask(reply, **how)
    return raised.value.retryable, raised.value.busy


def test_back_pressure_is_busy_and_a_fault_is_not(provider, streamed):
    for status, headers, expected in [
        (429, {}, BUSY),
        (429, {"Retry-After": "1"}, BUSY),
        (529, {}, BUSY),
        (503, {"Retry-After": "0"}, BUSY),
        (503, {}, TRANSIENT),
        (500, {"Retry-After": "1"}, TRANSIENT),
    ]:
        reply = provider.server.failure(status, headers=headers)
        assert outlook(provider, reply, streamed=streamed) == expected, (status, headers)


def test_a_429_that_waiting_cannot_cure_is_permanent(provider, streamed):
    for code, message in [
        ("insufficient_quota", "You exceeded your current quota"),
        ("rate_limit_error", "This request would exceed your account's monthly spend limit."),
        ("rate_limit_exceeded", "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 40571."),
    ]:
        with pytest.raises(ModelError) as raised:
            provider.ask(provider.server.failure(429, message, code=code), streamed=streamed)
        assert not raised.value.retryable, message


def test_back_pressure_in_mid_stream_is_busy(provider):
    begun = provider.events(provider.reply("one two three four"))[:5]
    for error, expected in [
        ({"type": "overloaded_error"}, BUSY),
        ({"type": "rate_limit_error"}, BUSY),
        ({"type": "tokens", "code": "rate_limit_exceeded"}, BUSY),
        ({"code": 429}, BUSY),
        ({"code": "529"}, BUSY),
        ({"code": 503, "message": "The model is overloaded."}, BUSY),
        ("Model is overloaded", BUSY),
        ({"code": 502}, TRANSIENT),
        ({"type": "api_error"}, TRANSIENT),
        ({"code": 429, "type": "insufficient_quota"}, PERMANENT),
        ({"type": "invalid_request_error", "message": "no tool is named set_rate_limit"}, PERMANENT),
    ]:
        assert outlook(provider, Reply(Stream([*begun, {"type": "error", "error": error}]))) == expected, error
