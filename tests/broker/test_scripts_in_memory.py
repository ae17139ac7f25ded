"""Every Lua script runs on fakeredis. The tests here are for scripts that no other test runs there."""

import pytest

from interlock import Agent, Scope
from interlock.broker.transport.loop_thread import client_loop
from interlock.channels import DeliveryError
from interlock.client.counters import read_counters
from tests import ROOT
from tests.support.in_memory import scripts_claimed
from tests.support.kit import Listener, StrictModel, mailer, pause, run
from tests.support.waiting import until

# fakeredis has no replicas to wait for, and nothing moves from it to a cold store.
NEVER_IN_MEMORY = {"confirm_start", *(file.stem for file in (ROOT / "broker/lua/cold").iterdir())}


def test_every_script_has_a_test_that_runs_it_in_memory():
    scripts = {file.stem for file in (ROOT / "broker/lua").glob("*/*.lua") if file.parent.name != "include"}
    assert scripts_claimed() == scripts - NEVER_IN_MEMORY


@pytest.mark.also_in_memory("read_hash", "read_counters")
def test_waiting_steps_are_counted_by_tenant_and_lane(serve):
    client = serve(Agent("ops", StrictModel()), worker={"stages": ["approval"]})
    for tenant in ("acme", "zeta", "zeta"):
        client.submit("ops", "go", scope=Scope(tenant))
    assert [(each.tenant, each.queued) for each in client.tenants.all()] == [("acme", 1), ("zeta", 2)]
    assert [each.tenant for each in client.tenants.busiest(1)] == ["zeta"]

    async def waiting():
        return sum(lane.waiting for lane in (await read_counters(client.aio.connection)).lanes)

    assert client_loop().run(waiting()) == 3


@pytest.mark.also_in_memory("dead_letters", "settle_dead_letter")
def test_a_dead_letter_is_retried(serve):
    refusals = [DeliveryError("no such room", permanent=True)]

    def react(notice, notes):
        if refusals:
            raise refusals.pop()

    client = serve(mailer("ann")[0], channels=[listener := Listener(react)])
    pause(client)
    (letter,) = until(client.dead_letters.list)
    client.dead_letters.retry(letter.id)
    until(lambda: "request.opened" in listener.kinds)
    assert client.dead_letters.list() == []


@pytest.mark.also_in_memory("read_changes")
def test_the_audit_feed_has_a_run_that_began_after_it(serve):
    client, following = serve(Agent("ops", StrictModel())), [True]
    run(client)
    feed = client.export_audit(follow_while=lambda: bool(following))
    next(line for line in feed if line["kind"] == "trailer")
    run_id = run(client).run_id
    following.clear()
    assert [line for line in feed if line.get("run_id") == run_id] == client.audit(run_id)[:-1]


@pytest.mark.also_in_memory("delete_session", "forget_tenant")
def test_a_tenant_is_erased_with_its_sessions(serve):
    client, scope = serve(Agent("ops", StrictModel())), Scope("acme", session="s")
    run(client, scope=scope)
    assert client.sessions.load(scope=scope)
    assert client.tenants.erase("acme").runs == 1
    assert not client.sessions.load(scope=scope)
    assert client.runs() == []
