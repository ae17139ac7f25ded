"""Messages whose encoder gives any bytes."""

import logging

import dramatiq
import pytest

JOIN = 30_000
BINARY = b"\xff\x00\x80"


@pytest.fixture
def pickled():
    before = dramatiq.get_encoder()
    dramatiq.set_encoder(dramatiq.PickleEncoder())
    yield
    dramatiq.set_encoder(before)


def test_a_pickled_message_is_sent_delayed_retried_and_kept_as_a_dead_letter(pickled, broker, work):
    got = []

    @dramatiq.actor(broker=broker, max_retries=1, min_backoff=10, max_backoff=10)
    def refuse(when, value):
        got.append((when, value))
        raise ValueError

    work(broker)
    refuse.send("now", BINARY)
    refuse.send_with_options(args=("later", BINARY), delay=10)
    broker.join("default", timeout=JOIN)
    assert sorted(got) == [("later", BINARY)] * 2 + [("now", BINARY)] * 2
    letters = [dramatiq.Message.decode(letter.encoded) for letter in broker.dead_letters("default")]
    assert sorted(letter.args for letter in letters) == [("later", BINARY), ("now", BINARY)]


def test_an_expected_exception_logs_no_warning(broker, work, caplog):
    @dramatiq.actor(broker=broker, throws=KeyError)
    def look_up():
        raise KeyError

    work(broker)
    look_up.send()
    broker.join("default", timeout=JOIN)
    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []
