import asyncio
import threading
from random import Random

import pytest

from interlock import (
    Agent,
    Answer,
    CallableGuardrail,
    Context,
    GuardrailTripwireError,
    LLMResponse,
    ModelError,
    Secret,
    ToolCall,
    tool,
)
from interlock.guardrails import ForbiddenTerms, RedactPII
from tests.support.texts import EVERY_KIND, SECRETS, cut_at_random, random_text
from tests.support.typist import Typist, through, typed


class Turns(Typist):
    """Each call streams the next list. A call or a reply in it is the outcome, and an error is raised."""

    def __init__(self, *turns):
        self.turns = list(turns)

    async def stream(self, messages, *, tools):
        turn = self.turns.pop(0)
        for piece in turn:
            if isinstance(piece, Exception):
                raise piece
            if isinstance(piece, threading.Event):
                assert await asyncio.to_thread(piece.wait, 20)
            elif not isinstance(piece, ToolCall):
                yield piece
        if calls := [piece for piece in turn if isinstance(piece, ToolCall)]:
            yield LLMResponse(content="".join(each for each in turn if isinstance(each, str)), tool_calls=calls)

    async def chat(self, messages, *, tools):
        *pieces, last = [item async for item in self.stream(messages, tools=tools)]
        return last if isinstance(last, LLMResponse) else LLMResponse(content="".join([*pieces, last]))


def outcomes(events):
    return [event.data["outcome"] for event in events if event.kind == "guardrail"]


def test_random_texts_reach_a_follower_as_the_checked_answer(serve, secret_key, monkeypatch):
    monkeypatch.setattr("interlock.models.ticks.TICK", 0.001)

    @tool(interactive=True)
    async def sign_in(ctx: Context):
        await ctx.secret("Password?")

    class Slow(Turns):
        async def stream(self, messages, *, tools):
            async for item in super().stream(messages, tools=tools):
                yield item
                await asyncio.sleep(0.001)  # the model's pace, so that pieces are checked apart

    llm, random, pieces = Slow(), Random(0), 0
    agent = Agent("ops", llm, tools=[sign_in], output_guardrails=[RedactPII(EVERY_KIND), ForbiddenTerms(["tuna"])])
    serve(agent)
    for secret in SECRETS:
        text = f"{random_text(random)} {secret} ann@example.com {random_text(random)}"
        llm.turns, seen = [[ToolCall("1", "sign_in", {})], cut_at_random(random, text)], []
        for event in agent.stream("go"):
            seen.append(event)
            if event.request:
                event.respond(Answer(secret))
        assert typed(seen) == agent.client.get(seen[0].run_id).final_output
        assert "[secret] [email]" in typed(seen)
        pieces += sum(event.kind == "delta" for event in seen)
    assert pieces > len(SECRETS)


def test_early_and_late_followers_get_redacted_text_while_the_model_writes(serve):
    joined, done = threading.Event(), threading.Event()
    llm = Typist("Write to ann@exam", joined, "ple.com or pay 4111 1111 ", done, "1111 1111")
    agent = Agent("ops", llm, output_guardrails=[RedactPII()])
    client, early = serve(agent), agent.stream("go")
    first = through(early, "delta")
    assert typed(first) == "Write to "
    late = client.events(first[0].run_id)
    second = through(late, "input")
    joined.set()
    second += through(late, "delta")
    done.set()
    assert typed([*first, *early]) == typed([*second, *late]) == "Write to [email] or pay [card]"


def test_a_banned_word_split_over_chunks_reaches_no_subscriber(serve):
    read = threading.Event()
    llm = Typist("Try a sword", read, "fish, or a ", "trout ")
    agent = Agent("ops", llm, output_guardrails=[ForbiddenTerms(["swordfish"])])
    client, events = serve(agent), agent.stream("go")
    live = through(events, "delta")
    read.set()
    with pytest.raises(GuardrailTripwireError):
        live.extend(events)
    assert (typed(live), outcomes(live), live[-1].kind) == ("Try a ", ["blocked"], "run_ended")
    assert "sword" not in repr([live, list(client.events(live[0].run_id))])


def test_a_dropped_remark_a_broken_call_and_a_refused_answer_each_stop_short_and_start_again(serve):
    read = [threading.Event() for _ in range(4)]
    llm = Turns(
        ["One red ", read[0], "fox ", ToolCall("1", "look", {})],
        ["Two ann@exam", read[1], ModelError("cut off", retryable=True, retry_after=0.01)],
        ["Three red\n", read[2], "fox"],
        ["Four red ", read[3], "hens"],
    )
    guardrails = [RedactPII(), ForbiddenTerms(["red fox"], retry=True)]
    agent = Agent("ops", llm, tools=[tool(lambda: "seen", name="look")], output_guardrails=guardrails)
    serve(agent)
    events, seen = agent.stream("go"), []
    for each in read:
        seen += through(events, "delta")
        each.set()
    seen += events
    assert [event.text for event in seen if event.data.get("offset") == 0] == ["One ", "Two ", "Three ", "Four "]
    assert (typed(seen), outcomes(seen)) == ("One Two Three Four red hens", ["dropped", "retry"])


@tool
def log_in(password: Secret):
    return "in"


@pytest.mark.parametrize(
    ("turns", "settings"),
    [
        ([["It is ", "fine "]], {"output_guardrails": [RedactPII(), CallableGuardrail(lambda text: True)]}),
        ([["[1, ", "2] "]], {"output_guardrails": [RedactPII()], "output_type": list[int]}),
        ([["Using hunter2 now ", ToolCall("1", "log_in", {"password": "hunter2"})], ["Done "]], {"tools": [log_in]}),
        ([["ann@exam", LLMResponse(content="ann@example.com")]], {"output_guardrails": [RedactPII()]}),
    ],
    ids=["another guardrail", "a typed answer", "a secret ahead of its call", "a reply that is longer than its stream"],
)
def test_text_that_cannot_be_judged_yet_waits(turns, settings):
    events = list(Agent("ops", Turns(*turns), **settings).stream("go"))
    assert (typed(events), events[-1].data["status"]) == ("", "completed")
