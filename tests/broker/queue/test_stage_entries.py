"""Steps that a worker cannot take as they are."""

import json
import threading

import pytest

from interlock import Agent, tool
from interlock.schemas.run import FORMAT
from interlock.testing import ScriptedLLM
from tests.support.waiting import until


def test_an_undecodable_stage_entry_is_a_dead_letter_and_the_worker_goes_on(serve_real, redis_server, namespace):
    bodies = [b"\xff", "{", "[]", '{"op": "dance", "run": "x"}']
    for body in bodies:
        redis_server.redis.xadd(f"{namespace}:{{0}}:stream:model:ops", {"body": body})
    client = serve_real(Agent("ops", ScriptedLLM(["done"])))
    assert client.wait(client.submit("ops", "go"), timeout=30).final_output == "done"
    until(lambda: redis_server.redis.xlen(f"{namespace}:{{0}}:dead:model:ops") == len(bodies))
    assert redis_server.redis.xlen(f"{namespace}:{{0}}:stream:model:ops") == 0


@pytest.mark.parametrize("upgraded", ["before the step", "during the step"])
def test_a_run_in_a_newer_format_is_left_untouched_and_keeps_its_step(
    serve_real, redis_server, namespace, caplog, upgraded
):
    redis, entered, go = redis_server.redis, threading.Event(), threading.Event()

    @tool(idempotent=True)
    def look() -> str:
        entered.set()
        go.wait(30)
        return "seen"

    agent = Agent("ops", ScriptedLLM([ScriptedLLM.tool_call("look", {}), "done"]), tools=[look])
    client = serve_real(agent)
    if upgraded == "before the step":
        serve_real.stop()
    run_id = client.submit("ops", "go")
    if upgraded == "during the step":
        assert entered.wait(30)
    head = f"{namespace}:{{0}}:{run_id}"
    readable = redis.hget(head, "state")
    redis.hset(head, "state", json.dumps(json.loads(readable) | {"format": FORMAT + 1}))
    redis.hincrby(head, "version")
    stored = redis.hgetall(head), redis.xrange(f"{head}:journal")

    go.set()
    if upgraded == "before the step":
        client = serve_real(agent)
    until(lambda: f"is put off: this run is stored in format {FORMAT + 1}" in caplog.text, timeout=10)
    assert (redis.hgetall(head), redis.xrange(f"{head}:journal")) == stored

    redis.hset(head, "state", readable)  # as good as a worker that can read it
    assert client.wait(run_id, timeout=30).final_output == "done"
