import pytest

from interlock import Client
from interlock.agents.channel import DeliveryError
from interlock.broker.transport.loop_thread import client_loop
from interlock.schemas.errors import StateError
from tests.support.kit import Listener, decide, ended, mailer, pause
from tests.support.waiting import until


def refusing_once():
    faults = [DeliveryError("no such room", permanent=True)]

    def react(notice, notes):
        if faults:
            raise faults.pop()

    return Listener(react)


def test_a_retried_notice_is_delivered_once(operator, serve_real):
    listener = refusing_once()
    client = serve_real(mailer("ann")[0], channels=[listener])
    decide(client, pause(client), True)
    until(lambda: "run.ended" in listener.kinds)
    (letter,) = operator.json("dead-letters", "list")
    assert letter["id"] in operator("dead-letters", "list")
    assert "1 given up" in operator("doctor", status=1)

    operator("dead-letters", "retry", letter["id"])
    assert "no dead letter" in operator("dead-letters", "retry", letter["id"], status=1)
    until(lambda: not operator.json("top")["queues"])
    assert listener.kinds[-2:] == ["run.ended", "request.opened"]
    assert listener.kinds.count("request.opened") == 1


def test_a_retry_whose_reply_was_lost_is_one_retry(operator, serve_real):
    client = serve_real(mailer("ann")[0], channels=[refusing_once()])
    pause(client)
    (letter,) = until(client.dead_letters.list)
    until(lambda: not operator.json("top")["queues"][0]["in_flight"])
    serve_real.stop()

    async def send(token):
        input = {"token": token, "lane": letter.lane, "id": letter.entry_id, "retry": True}
        return await client.aio.connection.runner.call("settle_dead_letter", 0, input)

    assert [client_loop().run(send(token)) for token in ("first", "first", "another")] == [1, 1, 0]
    assert [queue["waiting"] for queue in operator.json("top")["queues"]] == [1]


def test_a_confined_client_sees_none(serve_real):
    client = serve_real(mailer("ann")[0], channels=[refusing_once()])
    pause(client)
    (letter,) = until(client.dead_letters.list)
    with Client(serve_real.url, namespace=serve_real.namespace, tenant="default") as confined:
        assert confined.dead_letters.list() == []
        for settle in (confined.dead_letters.retry, confined.dead_letters.drop):
            with pytest.raises(StateError, match="no dead letter"):
                settle(letter.id)
    assert client.dead_letters.list() == [letter]


@pytest.mark.parametrize("settle", ["drop", "retry"])
def test_a_channel_hears_again_once_its_buried_catch_up_is_settled(serve, monkeypatch, settle):
    listener = Listener()
    client = serve(mailer("ann")[0], channels=[listener])
    with monkeypatch.context() as broken:
        broken.setattr("interlock.actors.background.notifier.notice_kind", lambda record: 1 / 0)
        request = pause(client)
        (letter,) = until(client.dead_letters.list)
    getattr(client.dead_letters, settle)(letter.id)
    decide(client, request, True)
    until(lambda: "run.ended" in listener.kinds)
    assert (listener.kinds.count("request.opened"), client.dead_letters.list()) == (1, [])


def test_the_step_of_a_failed_run_points_to_fork(operator, serve_real, monkeypatch):
    monkeypatch.setattr("interlock.actors.worker.dispatcher.MAX_DELIVERIES", 0)
    client = serve_real(mailer()[0])
    run_id = ended(client, client.submit("ops", "go")).run_id
    (letter,) = client.dead_letters.list()
    assert f"interlock fork {run_id}" in operator("dead-letters", "retry", letter.id, status=1)
    assert "Dropped" in operator("dead-letters", "drop", "nonsense", f" {letter.id} ", status=1)
    assert "no dead letters" in operator("dead-letters", "list")
