"""A call that is cut short stops costing money, and what it used is counted."""

import asyncio

import pytest

from interlock.models import Price
from interlock.schemas.errors import InterlockError, ModelError
from interlock.schemas.limits import MIB
from interlock.schemas.messages import ToolCall
from tests.agents.models.kit import HELLO
from tests.support.anthropic_server import message
from tests.support.model_server import Reply, Stall, Stream
from tests.support.openai_server import chunk
from tests.support.waiting import until

PRICE = Price(input=1e6, output=2e6, cache_read=0)


@pytest.fixture
def meter():
    from interlock.models.meter import Meter

    return Meter([HELLO], ())


async def call(llm, meter, streamed=True):
    from interlock.models.meter import running_meter

    running_meter.set(meter)
    return [item async for item in llm.stream([HELLO])] if streamed else await llm.chat([HELLO])


def cancel(provider, meter, events=None, *, received=0, streamed=True):
    """Cancels a call once the server has stalled, after `events` if any, and sees the connection close."""
    stall = Stall()
    provider.server.script(Reply(stall if events is None else Stream([*events, stall])))

    async def scene():
        task = asyncio.create_task(call(provider.model(price=PRICE), meter, streamed))
        await asyncio.to_thread(until, lambda: stall.reached.is_set() and meter.received >= received)
        task.cancel()
        # The traceback keeps the call's frames alive, so the garbage collector cannot be what closes it.
        with pytest.raises(asyncio.CancelledError) as _kept:
            await task
        assert await asyncio.to_thread(stall.hung_up.wait, 30)

    provider.runner.run(scene())


@pytest.mark.parametrize("events", [None, [": keep-alive"]], ids=["before the headers", "in the body"])
def test_cancelling_hangs_up_and_prices_the_prompt(provider, streamed, meter, events):
    cancel(provider, meter, events, streamed=streamed)
    used = meter.read()
    assert used.cost == used.input_tokens == used.total_tokens > 0


def test_cancelling_in_mid_stream_counts_text_reasoning_and_arguments(provider, meter):
    for reply in (provider.reply("é" * 200), provider.thought("x" * 400)):
        meter.received = 0
        cancel(provider, meter, provider.events(reply)[:-2], received=400)
        used = meter.read()
        assert (meter.received, used.output_tokens, used.cost) == (400, 100, used.input_tokens + 200)
    meter.received = 0
    cancel(provider, meter, provider.events(provider.reply(calls=[ToolCall("a", "f", "x" * 400)]))[:-2], received=400)
    assert meter.read().output_tokens in (100, 101)


def test_reasoning_that_comes_under_several_names_counts_once(openai, meter):
    words = "x" * 400
    event = chunk(reasoning=words, reasoning_details=[{"type": "reasoning.text", "text": words}])
    cancel(openai, meter, [event], received=400)
    assert meter.received == 400


def test_counts_that_the_server_has_reported_replace_the_estimate(claude, meter):
    cancel(claude, meter, claude.events(claude.reply("x" * 40, cached=25_000))[:-2], received=40)
    used = meter.read()
    assert (used.input_tokens, used.cached_tokens, used.total_tokens, used.cost) == (25_011, 25_000, 25_021, 31)


def test_a_reply_that_cannot_be_used_is_metered_as_the_server_counted_it(provider, streamed, meter):
    provider.server.script(provider.ending("error", provider.reply("x" * 400)))
    with pytest.raises(ModelError):
        provider.runner.run(call(provider.llm, meter, streamed))
    assert (meter.received, meter.read().total_tokens, meter.read().cost) == (400, 15, None)


def test_reasoning_without_end_is_stopped_at_the_size_limit(openai):
    with pytest.raises(InterlockError) as raised:
        openai.ask(Reply(Stream([*[chunk(reasoning_content="x" * MIB)] * 5, chunk("stop")])))
    assert raised.value.code == "too_large"


def test_a_usage_of_zeros_is_no_usage(openai, claude, streamed):
    zeros = openai.reply("hi")
    zeros.body["usage"] = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    assert openai.ask(zeros, streamed=streamed).usage is None
    assert claude.ask(message(usage={"input_tokens": 0, "output_tokens": 0}), streamed=streamed).usage is None
