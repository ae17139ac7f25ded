import asyncio

import pytest

from interlock import AsyncClient, InterlockError, StateError
from tests.support.kit import PATIENCE, decide, ended, mailer, pause, run


def test_runs_are_listed_newest_first_and_requests_oldest_first(serve):
    client = serve(mailer("a")[0])
    first, second, third = (pause(client) for _ in range(3))
    assert client.pending() == [first, second, third]
    assert client.pending(limit=1) == [first]
    decide(client, second, True)
    assert [each.run_id for each in client.runs(status=" Interrupted")] == [third.run_id, first.run_id]
    assert (len(client.runs(limit=2)), client.runs(agent="other")) == (2, [])
    assert client.request(second.id).settlement.by == ("alice",)
    assert client.request("nonsense") is None


def test_an_idempotency_key_starts_one_run(serve):
    client = serve(mailer("a")[0])
    assert len({run(client, idempotency_key="k").run_id for _ in range(3)}) == 1
    assert len(client.pending()) == 1


def test_unknown_names_are_clear_errors(serve):
    client = serve(mailer("a")[0])
    with pytest.raises(InterlockError, match="ops") as refusal:
        client.submit("opz", "go")
    assert refusal.value.code == "unknown_agent"
    for method in (client.get, client.wait, client.cancel, client.journal):
        with pytest.raises(StateError, match="nonsense"):
            method("nonsense")


def test_work_sent_while_no_worker_runs_is_kept(serve):
    agent, sent = mailer("a")
    client = serve(agent)
    request = pause(client)
    serve.stop()
    assert client.decide(request.id, True, by="alice", timeout=0.05).outcome == "queued"
    queued = client.submit("ops", "go")
    with pytest.raises(TimeoutError):
        client.wait(queued, timeout=0.05)
    client = serve(agent)
    assert ended(client, request.run_id).status == "completed"
    assert client.wait(queued, timeout=PATIENCE).interrupted
    assert sent == ["a"]


def test_the_async_client_drives_many_runs_at_once(serve):
    agent, sent = mailer("a")
    serve(agent)

    async def approve_one(client):
        paused = await client.wait(await client.submit("ops", "go"), timeout=PATIENCE)
        await client.decide(paused.interrupt.pending.id, True, by="alice")
        return (await client.wait(paused.run_id, timeout=PATIENCE)).status

    async def approve_all():
        async with AsyncClient(serve.url, namespace=serve.namespace) as client:
            return await asyncio.gather(*(approve_one(client) for _ in range(10)))

    assert asyncio.run(approve_all()) == ["completed"] * 10
    assert len(sent) == 10


def test_a_wait_for_a_run_just_submitted_times_out_and_misses_no_rest(serve):
    agent, _ = mailer("ann")
    client = serve(agent)
    pause(client)  # from here on the client is subscribed
    serve.stop()
    run_id = client.submit("ops", "go")
    for timeout in (0, 0.05):
        with pytest.raises(TimeoutError, match="still queued"):
            client.wait(run_id, timeout=timeout)
    other = serve(agent)
    request = other.wait(run_id, timeout=PATIENCE).interrupt.pending
    assert client.wait(run_id, timeout=0).interrupt.pending == request
    assert decide(other, request, True).status == client.wait(run_id, timeout=0).status == "completed"
