"""Entries that no broker wrote, and a Redis that loses its data or goes away."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from dramatiq.errors import BrokerConnectionError

from tests.broker.queue.test_dramatiq_contract import JOIN, message, noting, receive
from tests.support.servers import RedisServer
from tests.support.waiting import until


@pytest.fixture
def own_redis(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


def test_undecodable_entries_are_dead_letters_and_the_worker_goes_on(connect, redis_server, namespace, work):
    broker = connect(redis_server.url)
    notes, note = noting(broker)
    good = note.message("never").asdict()
    misshapen = [json.dumps(good | field) for field in ({"options": []}, {"options": 5}, {"actor_name": []})]
    entries = [{"body": body} for body in (b"\xff\xfe", "{", "[]", "{}", "null", *misshapen)]
    entries += [{"other": "field"}, {"body": "{", "tenant": b"\xff"}]
    for entry in entries:
        redis_server.redis.xadd(f"{namespace}:{{0}}:stream:queue:default", entry)
    note.send("next")
    work(broker)
    broker.join("default", timeout=10_000)
    assert notes == ["next"]
    assert [letter.reason for letter in broker.dead_letters("default")] == ["not a Dramatiq message"] * len(entries)


@pytest.mark.parametrize("trouble", ["flushall", "restart"])
def test_a_worker_goes_on_after(own_redis, connect, work, trouble):
    broker = connect(own_redis.url)
    notes, note = noting(broker)
    work(broker)
    note.send("before")
    broker.join("default", timeout=JOIN)
    if trouble == "flushall":
        own_redis.redis.flushall()
        own_redis.redis.script_flush()
    else:
        own_redis.kill()
        own_redis.start()
    note.send("after")
    note.send_with_options(args=("delayed",), delay=100)
    broker.join("default", timeout=JOIN)
    assert notes == ["before", "after", "delayed"]


def test_a_consumer_stops_while_redis_is_down_and_its_message_is_not_lost(own_redis, connect):
    broker = connect(own_redis.url)
    broker.enqueue(message("held"))
    consumer = broker.consume("default", timeout=20)
    held = receive(consumer)
    own_redis.kill()
    with ThreadPoolExecutor() as pool:
        requeueing = pool.submit(consumer.requeue, [held])
        try:
            until(requeueing.done, timeout=10)
        finally:
            broker.close()
    own_redis.start()
    assert receive(connect(own_redis.url, lease=0.2).consume("default", timeout=20)).args == ("held",)


def test_an_unreachable_redis_is_dramatiqs_connection_error(own_redis, connect):
    own_redis.kill()
    broker = connect(own_redis.url)
    with pytest.raises(BrokerConnectionError, match="cannot use Redis"):
        broker.enqueue(message())
    with pytest.raises(BrokerConnectionError, match="cannot use Redis"):
        broker.consume("default")
