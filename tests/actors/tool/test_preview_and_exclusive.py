"""What an approver is shown beside the arguments, and calls that must not overlap."""

import asyncio
import threading
import uuid

import pytest

from interlock import Agent, Answer, Approve, Context, OutcomeUnknownError, Scope, Secret, tool
from interlock.actors.tool.stage import run_tools
from interlock.actors.worker.dispatcher import HANDLERS
from interlock.models import FunctionLLM
from interlock.schemas.run import Op
from tests.support.kit import (
    PATIENCE,
    StrictModel,
    calls,
    decide,
    ended,
    mail_tool,
    mails,
    pause,
    records,
    run,
    stored,
)
from tests.support.waiting import until


def previewer(preview):
    sent = []
    return Agent("ops", StrictModel(mails("ann")), tools=[mail_tool(sent, preview=preview)]), sent


def test_a_preview_that_changes_during_the_wait_is_asked_again(serve):
    first = pause(serve(previewer(lambda arguments: f"1 mail to {arguments['to']}")[0]))
    agent, sent = previewer(lambda arguments: "900 mails")
    client = serve(agent)
    second = decide(client, first, True).interrupt.pending
    assert (first.preview, second.preview, sent) == ("1 mail to ann", "900 mails", [])
    assert first.arguments == second.arguments
    assert client.decide(second.id, True, by="alice", digest=first.digest).outcome == "invalid"
    assert (decide(client, second, True).status, sent) == ("completed", ["ann"])


def test_an_editor_must_see_the_new_preview(serve):
    agent, sent = previewer(lambda arguments: f"to {arguments['to']}")
    client = serve(agent)
    second = decide(client, pause(client), Approve({"to": "bo"})).interrupt.pending
    assert (second.preview, second.votes, sent) == ("to bo", (), [])
    decide(client, second, True)
    assert sent == ["bo"]


@pytest.mark.parametrize("preview", [lambda _: 1 / 0, lambda _: None, lambda _: "é" * 200_000])
def test_a_call_without_a_usable_preview_is_denied(serve_real, preview):
    agent, sent = previewer(preview)
    client = serve_real(agent)
    assert [r.facts["code"] for r in records(client, run(client).run_id, "call_denied")] == ["check_failed"]
    assert sent == []


def test_a_preview_hides_secrets(secret_key, serve_real):
    @tool(requires_confirmation=True, preview=lambda arguments: f"login {arguments['password']}")
    def login(password: Secret):
        return "in"

    client = serve_real(Agent("ops", StrictModel(calls(("login", {"password": "dummy-value"}))), tools=[login]))
    assert pause(client).preview.startswith("login [secret]\n")


def test_a_preview_that_never_settles_ends_in_a_denial(serve_real):
    @tool(requires_confirmation=True, preview=lambda arguments: uuid.uuid4().hex)
    def place(item: str):
        return "placed"

    client = serve_real(Agent("ops", StrictModel(calls(("place", {"item": "tea"}))), tools=[place]))
    result = run(client)
    for _ in range(4):
        result = decide(client, result.interrupt.pending, True)
    assert [r.facts["code"] for r in records(client, result.run_id, "call_denied")] == ["approval_stale"]


class Site:
    """An agent that calls the tool its input names, as in "deploy api". Calls stay inside until `leave` is set."""

    def __init__(self):
        self.entered, self.inside, self.most, self.leave = [], 0, 0, threading.Event()

        async def change(service: str, ctx: Context):
            self.entered.append(ctx.run_id)
            self.inside += 1
            self.most = max(self.most, self.inside)
            await asyncio.to_thread(self.leave.wait, PATIENCE)
            await ctx.progress("leaving")
            self.inside -= 1

        def lose(service: str):
            raise OutcomeUnknownError("the line dropped")

        def plan(messages):
            name, service = messages[0].content.split()
            return "done" if messages[-1].role == "tool" else calls((name, {"service": service}))

        bodies = {"deploy": change, "rollback": change, "lose": lose}
        tools = [tool(name=name, exclusive=lambda call: call["service"])(body) for name, body in bodies.items()]
        self.agent = Agent("ops", FunctionLLM(plan), tools=tools)


def until_one_waits(deployment):
    until(lambda: any(":waiters:" in key for key in stored(deployment)))


def test_calls_with_one_key_never_overlap_across_runs_and_tools(serve):
    site = Site()
    site.leave.set()
    client = serve(site.agent)
    runs = [client.submit("ops", text) for text in ["deploy api", "rollback api"] * 8]
    assert {ended(client, run_id).status for run_id in runs} == {"completed"}
    assert (site.most, sorted(site.entered)) == (1, sorted(runs))


def test_other_keys_and_other_tenants_do_not_wait(serve):
    site = Site()
    client = serve(site.agent)
    for text, tenant in (("deploy api", "a"), ("deploy web", "a"), ("deploy api", "b")):
        client.submit("ops", text, scope=Scope(tenant=tenant))
    until(lambda: site.inside == 3, 10)
    site.leave.set()


@pytest.mark.parametrize("cancel", [False, True])
def test_a_call_in_doubt_holds_its_key_until_it_is_settled(serve_real, cancel):
    site = Site()
    site.leave.set()
    client = serve_real(site.agent)
    doubt = run(client, "lose api").interrupt.pending
    dropped, waiting = client.submit("ops", "deploy api"), client.submit("ops", "deploy api")
    until_one_waits(serve_real)
    client = serve_real(site.agent)
    assert (client.cancel(dropped).status, site.entered) == ("cancelled", [])
    if cancel:
        client.cancel(doubt.run_id)
    else:
        decide(client, doubt, Answer("it went through"))
    assert (ended(client, waiting).status, site.entered) == ("completed", [waiting])


def test_a_cancelled_run_holds_its_key_until_its_tool_returns(serve_real):
    site = Site()
    client = serve_real(site.agent)
    first = client.submit("ops", "deploy api")
    until(lambda: site.entered)
    client.cancel(first)
    second = client.submit("ops", "deploy api")
    until_one_waits(serve_real)
    site.leave.set()
    assert (ended(client, second).status, site.most) == ("completed", 1)


@pytest.mark.parametrize("cancel", [False, True])
def test_a_key_is_not_lost_with_its_worker(fleet, cancel):
    client = fleet.client
    fleet.start("exclusive")
    first = client.submit("ops", "go")
    until(fleet.effects)
    second = client.submit("ops", "go")
    until_one_waits(fleet)
    if cancel:
        client.cancel(first)
    fleet.kill_all()
    fleet.release("deploy")
    fleet.start("exclusive")
    if not cancel:
        doubt = client.wait(first, timeout=PATIENCE).interrupt.pending
        assert fleet.effects() == [first]
        decide(client, doubt, False)
    assert (ended(client, second).status, fleet.effects()) == ("completed", [first, second])


def test_a_preview_is_checked_while_the_key_is_held_and_a_new_request_frees_it(serve):
    version, slow, previewing, go_on = [1], threading.Event(), threading.Event(), threading.Event()

    def preview(arguments):
        seen = version[0]
        if slow.is_set():
            slow.clear()
            previewing.set()
            go_on.wait(PATIENCE)
        return f"replaces version {seen}"

    @tool(requires_confirmation=True, preview=preview, exclusive=lambda arguments: "api")
    def deploy():
        version[0] += 1

    client = serve(Agent("ops", StrictModel(calls(("deploy", {}))), tools=[deploy]))
    overtaken, other = pause(client), pause(client)
    slow.set()
    client.decide(overtaken.id, True, by="alice")
    until(previewing.is_set)
    assert decide(client, other, True).status == "completed"
    go_on.set()
    asked_again = client.wait(overtaken.run_id, timeout=PATIENCE).interrupt
    assert (version, asked_again and asked_again.pending.preview) == ([2], "replaces version 2")
    assert (decide(client, pause(client), True).status, version) == ("completed", [3])


def test_a_key_is_freed_when_its_run_ends_just_as_another_worker_takes_over(fleet, serve_real, monkeypatch):
    fleet.start("exclusive")
    first = fleet.client.submit("ops", "go")
    until(fleet.effects)
    fleet.kill_all()

    async def cancelled_meanwhile(job):
        await asyncio.to_thread(fleet.client.cancel, first)
        return await run_tools(job)

    @tool(exclusive=lambda arguments: "production")
    def deploy(): ...

    monkeypatch.setitem(HANDLERS, Op.RUN_TOOLS, cancelled_meanwhile)
    client = serve_real(Agent("ops", StrictModel(calls(("deploy", {}))), tools=[deploy]), worker={"lease": 1})
    until(lambda: client.get(first).status == "cancelled")
    assert run(client).status == "completed"
