import os

import pytest

from interlock import Scope
from interlock.broker.stores.workers import WorkerStore
from interlock.broker.transport.loop_thread import client_loop
from tests.support.kit import decide, ended, mailer, pause
from tests.support.waiting import until

HOSTILE = "a b\x1b[2J[bold]\nforged"


def test_settings_change_one_by_one_and_are_lifted_and_reset(operator):
    limits = "--max-active", "3", "--max-queued", " 1,000 ", "--runs-per-minute", "60", "--tokens-per-day", "2_000_000"
    operator("tenants", "set", "acme", "--weight", "2.5", *limits)
    assert operator.json("tenants", "set", "acme", "--max-active", "None")["settings"] == {
        "weight": 2.5,
        "max_active": None,
        "max_queued": 1000,
        "runs_per_minute": 60,
        "tokens_per_day": 2_000_000,
        "cost_per_month": None,
        "shards": 1,
    }
    assert "2,000,000" in operator("tenants", "show", "acme")
    operator("tenants", "set", "*", "--weight", "7")
    assert operator.json("tenants", "reset", "acme")["settings"]["weight"] == 7
    assert [usage["tenant"] for usage in operator.json("tenants", "list")] == ["acme"]


@pytest.mark.parametrize("bad", [(), ("--weight", "nan"), ("--max-active", "0"), ("--max-queued", "1,5")])
def test_a_bad_setting_stores_nothing(operator, bad):
    operator("tenants", "set", "acme", *bad, status=2)
    assert operator.json("tenants", "list") == []


def test_a_paused_tool_waits_and_unpause_says_what_still_holds(operator, serve_real):
    agent, sent = mailer("ann")
    client = serve_real(agent)
    request = pause(client)
    operator("tenants", "pause", "*", "--tool", request.tool_name)
    assert "has had no runs" in operator("tenants", "pause", "defualt")
    client.decide(request.id, True, by="alice")
    said = operator("tenants", "unpause", "default")
    assert "There was no pause" in said
    assert f"still paused: tool {request.tool_name} for every tenant" in said
    assert not sent
    operator("tenants", "unpause", "*", "--tool", request.tool_name)
    assert (ended(client, request.run_id).status, len(sent)) == ("completed", 1)


def test_top_shows_queues_workers_tenants_and_requests(operator, serve_real):
    client = serve_real(mailer("ann")[0], worker={"concurrency": 7})
    request = pause(client)
    for tenant, runs in (("small", 1), ("acme", 3)):
        client.tenants.pause(tenant)
        for _ in range(runs):
            client.submit("ops", "go", scope=Scope(tenant=tenant))
    seen = operator.json("top", "--limit", "1")
    assert [(queue["agent"], queue["waiting"]) for queue in seen["queues"]] == [("ops", 4)]
    assert [(each["pid"], each["agents"], each["concurrency"]) for each in seen["workers"]] == [
        (os.getpid(), ["ops"], 7)
    ]
    assert [(usage["tenant"], usage["queued"]) for usage in seen["tenants"]] == [("acme", 3)]
    assert (seen["requests_pending"], seen["requests"][0]["id"]) == (1, request.id)
    assert request.id in operator("top", "--once")
    decide(client, request, False)
    serve_real.stop()
    assert operator.json("top")["workers"] == []


def test_a_worker_that_falls_silent_is_no_longer_listed(operator, serve_real):
    client = serve_real(mailer()[0], worker={"stages": ["model"]})

    async def last_beat():
        store = WorkerStore(client.aio.connection.runner)
        (card,) = await store.live()
        assert (await store.serves("model", "ops"), await store.serves("approval", "ops")) == (True, False)
        return store, card

    store, card = client_loop().run(last_beat())
    serve_real.stop()
    client_loop().run(store.beat(card, valid_ms=200))
    until(lambda: not operator.json("top")["workers"], timeout=10)


def test_a_tenants_name_is_inert(operator, client):
    client.submit("ops", "go", scope=Scope(tenant=HOSTILE))
    client.tenants.pause(HOSTILE)
    for command in (("top",), ("tenants", "list"), ("tenants", "show", HOSTILE), ("doctor",)):
        shown = operator(*command, status=int(command == ("doctor",)))
        assert "[bold]" in shown
        assert "\x1b" not in shown
        assert "\nforged" not in shown
