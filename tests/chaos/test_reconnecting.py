import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor

from tests.channels.web.served import Served, is_ready
from tests.support.fleet import Fleet
from tests.support.kit import decide, mailer, pause
from tests.support.servers import RedisServer
from tests.support.waiting import until


def test_clients_workers_and_the_server_carry_on_after_redis_is_killed(tmp_path, namespace):
    with (
        RedisServer(tmp_path / "redis") as redis,
        ThreadPoolExecutor() as threads,
        contextlib.closing(Fleet(redis.url, namespace, tmp_path)) as fleet,
        contextlib.ExitStack() as callers,
    ):
        worker, served, client = fleet.start("deploys", lease=10), Served(fleet), fleet.client
        caller = callers.enter_context(contextlib.closing(served.caller()))
        run_id, request = served.paused(caller)
        client.decide(request, True, by="alice")
        until(fleet.effects)

        heard, streamed = [], queue.SimpleQueue()

        def follow_over_http():
            with caller.stream("GET", f"/v1/runs/{run_id}/events") as response:
                ids = []
                for line in response.iter_lines():
                    streamed.put(line)
                    ids += [int(line[3:])] if line.startswith("id:") else []
                return ids

        waiting = threads.submit(client.wait, run_id, timeout=60)
        following = threads.submit(lambda: heard.extend(client.events(run_id)))
        over_http = threads.submit(follow_over_http)
        streamed.get(timeout=30)
        until(lambda: any(event.kind == "call_started" for event in list(heard)))

        redis.kill()
        fleet.release("deploy")
        submitting = threads.submit(client.submit, "ops", "again")
        until(lambda: "is not answering commit" in fleet.logs())
        assert not any(each.done() for each in (waiting, following, over_http, submitting))
        redis.start()

        assert waiting.result(60).status == "completed"
        following.result(60)
        journal = [record.seq for record in client.journal(run_id)]
        assert [event.id for event in heard] == over_http.result(60) == journal
        assert fleet.effects() == ["deploy api"]
        assert client.wait(submitting.result(60), timeout=60).interrupted
        assert is_ready(served.url) and served.paused(caller)
        assert worker.poll() is None and served.process.poll() is None


def test_no_decision_is_handed_to_a_worker_that_has_left(serve):
    agent, sent = mailer("a")
    request = pause(serve(agent))
    client = serve(agent, worker={"lease": 600})
    assert decide(client, request, True).status == "completed"
    assert sent == ["a"]
