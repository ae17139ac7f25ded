"""What Dramatiq expects of a broker."""

import threading
import time

import dramatiq
import pytest
from dramatiq.errors import QueueJoinTimeout

from interlock.schemas.limits import MAX_DELIVERIES
from tests.support.waiting import until

JOIN = 30_000


def message(*args, queue="default"):
    return dramatiq.Message(queue_name=queue, actor_name="note", args=args, kwargs={}, options={})


def noting(broker, **options):
    notes = []
    return notes, dramatiq.actor(lambda what: notes.append(what), actor_name="note", broker=broker, **options)


def receive(consumer):
    return until(lambda: next(consumer))


@pytest.mark.also_in_memory("ack")
def test_messages_arrive_in_order_and_leave_when_acknowledged(broker):
    sent = [broker.enqueue(message(n, "é\n", [], 2**60)) for n in range(5)]
    consumer = broker.consume("default", prefetch=5, timeout=20)
    received = [receive(consumer) for _ in sent]
    assert [(each.message_id, each.args) for each in received] == [(each.message_id, each.args) for each in sent]
    with pytest.raises(QueueJoinTimeout):
        broker.join("default", timeout=50)
    for each in received:
        consumer.ack(each)
    broker.join("default", timeout=JOIN)
    assert broker.dead_letters("default") == []


def test_a_consumer_holds_no_more_than_its_prefetch(broker, connect, redis_url):
    for n in range(3):
        broker.enqueue(message(n))
    consumer = broker.consume("default", prefetch=2, timeout=20)
    assert [receive(consumer).args for _ in range(2)] == [(0,), (1,)]
    assert receive(connect(redis_url).consume("default", timeout=20)).args == (2,)


def test_queues_are_kept_apart(broker):
    broker.enqueue(message("mail", queue="mail"))
    broker.enqueue(message("other"))
    assert receive(broker.consume("default", timeout=20)).args == ("other",)


def test_a_rejected_message_is_a_dead_letter_of_its_own_queue(broker):
    sent = broker.enqueue(message(1))
    consumer = broker.consume("default", timeout=20)
    consumer.nack(receive(consumer))
    broker.join("default", timeout=JOIN)
    (letter,) = broker.dead_letters("default")
    assert dramatiq.Message.decode(letter.body.encode()) == sent
    assert broker.dead_letters("mail") == []


def test_requeueing_is_never_counted_as_a_failed_delivery(broker):
    sent = broker.enqueue(message(1))
    consumer = broker.consume("default", timeout=20)
    for _ in range(MAX_DELIVERIES + 2):
        consumer.requeue([receive(consumer)])
    assert receive(consumer).message_id == sent.message_id


def test_a_delayed_message_waits_in_redis_and_outlives_a_worker(broker, work):
    notes, note = noting(broker)
    worker = work(broker)
    sent_at = time.monotonic()
    note.send_with_options(args=("later",), delay=700)
    note.send("now")
    until(lambda: notes)
    worker.stop()
    work(broker)
    broker.join("default", timeout=JOIN)
    assert notes == ["now", "later"]
    assert time.monotonic() - sent_at >= 0.7


def test_one_message_delayed_twice_arrives_twice(broker, work):
    notes, note = noting(broker)
    reminder = note.message("water the plants")
    broker.enqueue(reminder, delay=50)
    broker.enqueue(reminder, delay=100)
    work(broker)
    broker.join("default", timeout=JOIN)
    assert notes == ["water the plants"] * 2


@pytest.mark.also_in_memory("give_back", "forget_consumers")
def test_a_stopping_worker_gives_back_what_it_has_not_begun(connect, redis_url, work):
    broker, done, go = connect(redis_url, lease=600), [], threading.Event()

    @dramatiq.actor(broker=broker)
    def slow(n):
        done.append(n)
        go.wait(30)

    for n in range(4):
        slow.send(n)
    worker = work(broker, threads=1)
    until(lambda: done and worker.work_queue.qsize())
    worker.workers[0].stop()
    go.set()
    worker.stop()
    assert done == [0]
    work(broker)
    broker.join("default", timeout=JOIN)
    assert sorted(done) == [0, 1, 2, 3]


@pytest.mark.parametrize(("failures", "dead"), [(2, 0), (3, 1)])
def test_a_failing_actor_is_retried_until_its_retries_run_out(broker, work, failures, dead):
    tries = []

    @dramatiq.actor(broker=broker, max_retries=2, min_backoff=10, max_backoff=20)
    def flaky():
        tries.append(None)
        if len(tries) <= failures:
            raise RuntimeError("not yet")

    flaky.send()
    work(broker)
    broker.join("default", timeout=JOIN)
    assert (len(tries), len(broker.dead_letters("default"))) == (3, dead)


def test_a_pipeline_passes_results_along(broker, work):
    notes, note = noting(broker)
    add = dramatiq.actor(lambda a, b: a + b, actor_name="add", broker=broker)
    dramatiq.pipeline([add.message(1, 2), add.message(4), note.message()], broker=broker).run()
    work(broker)
    broker.join("default", timeout=JOIN)
    assert notes == [7]


def test_a_message_for_an_unknown_actor_is_a_dead_letter(broker, work):
    notes, note = noting(broker)
    broker.enqueue(message().copy(actor_name="retired"))
    note.send("next")
    work(broker)
    broker.join("default", timeout=JOIN)
    assert (notes, len(broker.dead_letters("default"))) == (["next"], 1)


@pytest.mark.also_in_memory("send", "bury", "dead_letters", "flush_queue", "queue_size")
def test_flush_drops_waiting_delayed_and_dead_messages_of_one_queue(broker, work):
    notes, note = noting(broker)
    note.send("dead")
    consumer = broker.consume("default", timeout=20)
    consumer.nack(receive(consumer))
    consumer.close()
    note.send("waiting")
    note.send_with_options(args=("delayed",), delay=100)
    broker.declare_queue("mail")
    broker.enqueue(message("kept", queue="mail"))

    broker.flush("default")
    assert broker.dead_letters("default") == []
    note.send_with_options(args=("after",), delay=200)
    work(broker)
    broker.join("default", timeout=JOIN)
    assert notes == ["kept", "after"]


def test_flush_all_empties_every_declared_queue(broker):
    for queue in ("default", "mail"):
        broker.declare_queue(queue)
        broker.enqueue(message(queue=queue))
        with pytest.raises(QueueJoinTimeout):
            broker.join(queue, timeout=0)
    broker.flush_all()
    for queue in ("default", "mail"):
        broker.join(queue, timeout=0)


@pytest.mark.also_in_memory("renew")
def test_the_heartbeat_keeps_a_message_past_its_lease(connect, redis_url):
    owner, other = connect(redis_url, lease=0.6), connect(redis_url, lease=0.6)
    owner.enqueue(message("slow"))
    receive(owner.consume("default", timeout=20))
    owner.enqueue(message("three leases later"), delay=1800)
    assert receive(other.consume("default", timeout=20)).args == ("three leases later",)


def test_a_silent_workers_message_is_reclaimed_until_it_is_a_dead_letter(connect, redis_url):
    observer = connect(redis_url)
    sent = observer.enqueue(message("poison"))
    for _ in range(MAX_DELIVERIES):
        doomed = connect(redis_url, lease=0.2)
        assert receive(doomed.consume("default", timeout=20)).message_id == sent.message_id
        doomed.close()  # without closing its consumer, which would give the message back
    consumer = connect(redis_url, lease=0.2).consume("default", timeout=20)
    (letter,) = until(lambda: next(consumer) or observer.dead_letters("default"))
    assert letter.reason == f"its worker died {MAX_DELIVERIES} times"
