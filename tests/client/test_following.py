from tests.broker.cold.kit import clerk
from tests.support.kit import ended


def test_a_follower_that_lags_does_not_end_on_a_failure_that_has_been_retried(serve_real):
    client = serve_real(agent := clerk(interrupt_before=["model"]))
    events = client.stream("ops", "go")
    pause = next(event for event in events if event.request)
    agent.llm.down = True
    pause.respond(True)
    assert ended(client, pause.run_id).status == "failed"
    agent.llm.down = False
    if again := client.wait(client.retry(pause.run_id), timeout=20).interrupt:
        client.decide(again.pending.id, True, by="ann")
    assert ended(client, pause.run_id).status == "completed"
    assert [event.data["status"] for event in events if event.kind == "run_ended"] == ["completed"]
