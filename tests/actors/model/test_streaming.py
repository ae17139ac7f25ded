import asyncio
import itertools
import threading

import pytest

from interlock import Agent, AsyncClient, ModelError, StateError
from tests.support.kit import decide, mailer, pause, run
from tests.support.typist import Typist, through, typed


@pytest.mark.also_in_memory("read_journal")
def test_events_replay_the_journal_and_resume_from_any_id(serve):
    client = serve(mailer("a")[0])
    run_id = decide(client, pause(client), True).run_id
    events = list(client.events(run_id))
    assert [(event.id, event.kind) for event in events] == [(r.seq, r.kind) for r in client.journal(run_id)]
    for seen, event in enumerate(events, 1):
        assert list(client.events(run_id, after=event.id)) == events[seen:]


def test_bad_arguments_are_refused(serve):
    client = serve(Agent("ops", Typist("hi")))
    run_id = run(client).run_id
    for after in (-1, "3", True):
        with pytest.raises(ValueError, match="after"):
            client.events(run_id, after=after)
    with pytest.raises(StateError, match="no request"):
        next(client.events(run_id)).respond(True)


def test_a_stream_outlasts_pauses_and_the_worker(serve):
    agent, _ = mailer("a", "b")
    serve(agent)
    events = agent.stream("go")
    seen = through(events, "request_opened") + through(events, "request_opened")
    successor, sent = mailer("a", "b")
    client = serve(successor)
    for event in (event for event in seen if event.request):
        assert event.respond(event.request.arguments == {"to": "b"}, by="alice").outcome == "accepted"
    seen += events
    assert sent == ["b"]
    assert [event.id for event in seen] == [record.seq for record in client.journal(seen[0].run_id)]


def test_a_follower_that_left_during_a_pause_misses_nothing(serve):
    client = serve(mailer("a")[0])
    events = client.events(client.submit("ops", "go"))
    seen = through(events, "request_opened")
    events.close()
    client = serve(mailer("a")[0])
    run_id = decide(client, seen[-1].request, True).run_id
    seen += client.events(run_id, after=seen[-1].id)
    assert [event.id for event in seen] == [record.seq for record in client.journal(run_id)]


@pytest.mark.parametrize("source", ["astream", "events"])
def test_async_followers_respond_too(serve, source):
    agent, sent = mailer("a")
    serve(agent)

    async def follow():
        async with AsyncClient(serve.url, namespace=serve.namespace) as client:
            events = agent.astream("go") if source == "astream" else client.events(await client.submit("ops", "go"))
            async for event in events:
                if event.request:
                    assert (await event.respond(True)).outcome == "accepted"
            return event.kind

    assert (asyncio.run(follow()), sent) == ("run_ended", ["a"])


@pytest.mark.also_in_memory("publish_delta")
def test_text_arrives_while_the_model_is_writing(serve):
    go_on = threading.Event()
    agent = Agent("ops", Typist("H\u00e9 \U0001f600", go_on, " there", "!"))
    serve(agent)
    events = agent.stream("go")
    seen = through(events, "delta")
    assert typed(seen) == "H\u00e9 \U0001f600"
    go_on.set()
    seen += through(events, "model_reply")
    assert typed(seen) == seen[-1].text == "H\u00e9 \U0001f600 there!"
    assert [event.kind for event in events] == ["run_ended"]


def test_a_late_joiner_gets_the_text_from_its_start_and_others_get_it_once(serve):
    joined, done = threading.Event(), threading.Event()
    agent = Agent("ops", Typist("one ", joined, "two ", done, "three"))
    client = serve(agent)
    early = agent.stream("go")
    first = through(early, "delta")
    late = client.events(first[0].run_id)
    second = through(late, "input")
    joined.set()
    second += through(late, "delta")
    done.set()
    assert typed([*first, *early]) == typed([*second, *late]) == "one two three"


def test_a_retried_call_starts_its_text_again_at_offset_zero(serve):
    read, tries = threading.Event(), itertools.count()

    class Flaky(Typist):
        async def stream(self, messages, *, tools):
            if next(tries) == 0:
                yield "lost"
                await asyncio.to_thread(read.wait, 20)
                raise ModelError("cut off", retryable=True, retry_after=0.01)
            yield "kept"

    agent = Agent("ops", Flaky())
    serve(agent)
    events = agent.stream("go")
    seen = through(events, "delta")
    read.set()
    seen += events
    assert [(e.text, e.data["offset"]) for e in seen if e.kind == "delta"] == [("lost", 0), ("kept", 0)]
    assert agent.client.get(seen[0].run_id).final_output == "kept"
