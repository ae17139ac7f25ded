"""A queue entry that someone deletes is sent again."""

import asyncio
import threading

import pytest

from interlock import Agent, Scope, Tenant, tool
from tests.support.kit import PATIENCE, StrictModel, calls, ended, mailer, pause
from tests.support.servers import raw_client
from tests.support.waiting import until

QUICK = {"lease": 0.3}


def delete(deployment, pattern):
    with raw_client(deployment.url) as raw:
        [key] = raw.scan_iter(f"{deployment.namespace}:*:{pattern}")
        if raw.type(key) == b"stream":
            assert raw.xdel(key, *(id for id, _ in raw.xrange(key)))
        else:
            raw.delete(key)


def assert_nothing_is_counted(client):
    until(lambda: (usage := client.tenants.usage()).active == usage.queued == 0)


def test_a_run_whose_backlog_is_deleted_still_ends(serve_real):
    agent, sent = mailer("a")
    client = serve_real(agent, worker={"stages": ["guardrail", "model", "approval"]})
    request = pause(client)
    client.decide(request.id, True, by="alice")
    delete(serve_real, "backlog:tool:ops:*")
    client = serve_real(agent, worker=QUICK)
    assert (ended(client, request.run_id).status, sent) == ("completed", ["a"])
    assert_nothing_is_counted(client)


def test_a_run_whose_entry_is_deleted_under_a_worker_still_ends_and_frees_its_tenants_slot(serve_real):
    asked = threading.Event()

    class HangsOnce(StrictModel):
        async def chat(self, messages, *, tools):
            if not asked.is_set():
                asked.set()
                await asyncio.Event().wait()
            return await super().chat(messages, tools=tools)

    tenants, worker = {"default": Tenant(max_active=1)}, QUICK | {"drain_timeout": 0}
    client = serve_real(Agent("ops", HangsOnce()), worker=worker, tenants=tenants)
    run_id = client.submit("ops", "go")
    assert asked.wait(PATIENCE)
    delete(serve_real, "stream:model:ops")
    assert ended(client, run_id).status == "completed"
    assert_nothing_is_counted(client)


@pytest.mark.parametrize(("lost", "status"), [("cancellation", "cancelled"), ("child's end", "completed")])
def test_a_lost_message_to_a_waiting_run_is_sent_again(serve_real, lost, status):
    child = Agent("child", StrictModel())
    agent = Agent("ops", StrictModel(calls(("child", {"input": "go"}))), tools=[child.as_tool("Helps.")])
    agent = agent if lost == "child's end" else mailer("a")[0]
    client = serve_real(agent, worker={"stages": ["guardrail", "model", "tool"]})
    run_id = client.submit("ops", "go")
    until(lambda: client.pending() or client.runs(status="completed"))
    if lost == "cancellation":
        client.cancel(run_id, timeout=0.01)
    with raw_client(serve_real.url) as raw:
        raw.delete(*raw.scan_iter(f"{serve_real.namespace}:*:stream:approval:*"))
    assert ended(serve_real(agent, worker=QUICK), run_id).status == status


def test_steps_that_only_wait_are_not_sent_again(serve_real, caplog):
    entered, release = [], threading.Event()

    @tool(exclusive=lambda arguments: "production")
    def migrate():
        entered.append(release.wait(PATIENCE))

    client = serve_real(Agent("ops", StrictModel(calls(("migrate", {}))), tools=[migrate]), worker=QUICK)
    client.tenants.pause("paused")
    scopes = [Scope(), Scope(), Scope(session="chat"), Scope(session="chat"), Scope("paused")]
    run_ids = [client.submit("ops", "go", scope=scope) for scope in scopes]
    with raw_client(serve_real.url) as raw:

        def last_looked_at():
            keys = raw.scan_iter(f"{serve_real.namespace}:*:working")
            return min(score for key in keys for _, score in raw.zrange(key, 0, -1, withscores=True))

        start = last_looked_at()
        until(lambda: last_looked_at() > start + 600)
    release.set()
    client.tenants.unpause("paused")
    assert {ended(client, run_id).status for run_id in run_ids} == {"completed"}
    assert "sent again" not in caplog.text
