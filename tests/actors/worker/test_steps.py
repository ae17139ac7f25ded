from tests.support.waiting import until


def test_a_worker_killed_inside_a_step_leaves_the_call_in_doubt_and_finished_steps_done(fleet):
    fleet.start("steps")
    run_id = fleet.client.submit("ops", "order it")
    until(lambda: "charge" in fleet.effects())
    fleet.kill_all()
    fleet.release("charge")
    fleet.start("steps")

    doubt = fleet.client.wait(run_id, timeout=30).interrupt.pending
    assert (doubt.kind, fleet.effects()) == ("in_doubt", ["reserve", "charge"])
    fleet.client.decide(doubt.id, True, by="alice")
    assert fleet.client.wait(run_id, timeout=30).status == "completed"
    assert fleet.effects() == ["reserve", "charge", "charge"]
