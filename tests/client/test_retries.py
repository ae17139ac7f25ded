"""Failed runs going on."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from interlock import (
    Agent,
    Answer,
    ApprovalPolicy,
    CallableGuardrail,
    Client,
    Context,
    GuardrailResult,
    Hook,
    ModelError,
    OutcomeUnknownError,
    Retention,
    RunPolicy,
    Scope,
    Secret,
    StateError,
    tool,
    verify_audit,
)
from interlock.broker.transport.loop_thread import client_loop
from interlock.channels import DeliveryError
from tests.support.kit import (
    PATIENCE,
    Listener,
    StrictModel,
    calls,
    check_transcript,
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

CHAT = Scope("acme", "ann", "chat")
LONG = "long " * 450_000  # is held in pieces, and goes to the session ahead of the run's end


class Provider(StrictModel):
    """While it is `down`, it fails from its reply number `works_for` on."""

    def __init__(self, *replies, works_for=0):
        super().__init__(*replies)
        self.down, self.works_for = True, works_for

    async def chat(self, messages, *, tools):
        if self.down and sum(message.role == "assistant" for message in messages) >= self.works_for:
            raise ModelError("the provider is down")
        return await super().chat(messages, tools=tools)


def breaking(event, times=1):
    """A hook that raises at the first of these events."""
    left = [times]

    def method(self, *args, **kwargs):
        left[0] -= 1
        if left[0] >= 0:
            raise ConnectionError("the ledger is down")

    return type("Ledger", (Hook,), {event: method})()


def failed(client, text="go", **options):
    result = run(client, text, **options)
    assert result.status == "failed", result
    return result.run_id


def retried(client, run_id):
    return client.wait(client.retry(run_id, by="olga"), timeout=PATIENCE)


def said(messages):
    return [message.content for message in messages]


@pytest.mark.also_in_memory("commit", "open_session")
def test_a_retried_run_goes_on_without_repeating_a_call_or_a_question(serve):
    sent, model = [], Provider(mails("bob"), "all sent 📨", works_for=1)
    client = serve(Agent("ops", model, tools=[mail_tool(sent)]))
    run_id = decide(client, pause(client, scope=CHAT), True).run_id
    assert retried(client, run_id).error.code == "model_error"
    model.down = False
    result = retried(client, run_id)

    assert (result.run_id, result.final_output, result.error) == (run_id, "all sent 📨", None)
    assert sent == ["bob"]
    assert (result.usage.llm_calls, result.usage.tool_calls) == (2, 1)
    assert len(records(client, run_id, "request_opened")) == 1
    asked = {"code": "model_error", "by": "olga", "channel": "client"}
    assert [record.facts for record in records(client, run_id, "run_retried")] == [asked] * 2
    assert verify_audit(client.audit(run_id)) == []
    assert said(client.sessions.load(scope=CHAT)) == ["go", "", "sent to bob", "all sent 📨"]
    assert [[each.run_id for each in client.runs(status=s)] for s in ("failed", "completed")] == [[], [run_id]]


def test_with_no_worker_the_run_is_queued_at_once_and_one_of_many_retries_counts(serve):
    model = Provider()
    client = serve(Agent("ops", model))
    run_id = failed(client)
    serve.stop()

    def attempt(_):
        with suppress(StateError):
            return client.retry(run_id)

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(attempt, range(8)))) == [run_id]
    assert [(each.status, each.error) for each in client.runs(status="queued")] == [("queued", None)]
    with pytest.raises(TimeoutError):
        client.wait(run_id, timeout=0.05)
    events, model.down = client.events(run_id), False
    assert next(events).kind == "run_started"
    serve(Agent("ops", model))
    ends = [(event.kind, event.data.get("status")) for event in events if event.kind.startswith("run_")]
    assert ends == [("run_retried", None), ("run_ended", "completed")]


def test_an_approved_call_that_had_not_started_runs_once_on_that_approval(serve):
    sent, model = [], StrictModel(mails("bob", "eve"))
    client = serve(Agent("ops", model, tools=[mail_tool(sent)], hooks=[breaking("after_tool")]))
    first, second = run(client, scope=CHAT).interrupt.pendings
    client.decide(second.id, True, by="alice")
    assert (decide(client, first, True).status, sent) == ("failed", ["bob"])
    before = [each.messages for each in client.history(first.run_id)]

    assert retried(client, first.run_id).status == "completed"
    assert sent == ["bob", "eve"]
    assert records(client, first.run_id, "call_started")[-1].facts["approved_by"] == ["alice"]
    whole = ["go", "", "sent to bob", "sent to eve", "done"]
    assert said(model.heard[-1]) == whole[:-1]
    assert said(client.sessions.load(scope=CHAT)) == whole
    after = [each.messages for each in client.history(first.run_id)]
    assert after[: len(before)] == before
    assert [said(each) for each in after[len(before) :]] == [whole[:-1], whole]


def test_an_approval_does_not_cover_arguments_that_a_deploy_has_changed(serve):
    paid = []

    def agent(default, **options):
        @tool(requires_confirmation=True)
        def pay(currency: str = default):
            paid.append(currency)

        return Agent("ops", StrictModel(calls(("pay", {}))), tools=[pay], **options)

    client = serve(agent("EUR", hooks=[breaking("before_tool")]))
    run_id = decide(client, pause(client), True).run_id
    serve(agent("USD"))
    assert (retried(client, run_id).interrupt.pending.arguments, paid) == ({"currency": "USD"}, [])


def test_open_requests_come_back_with_their_votes_and_a_call_in_doubt_stays_so(serve):
    done = []

    @tool
    def wire():
        done.append("wire")
        raise OutcomeUnknownError("the bank hung up")

    class Ledger(Hook):
        down = True

        def on_interrupt(self, pendings, **_):
            if self.down and pendings[0].kind == "in_doubt":
                raise ConnectionError

    pair, ledger = mail_tool(done, approval=ApprovalPolicy(["alice", "bob"], 2)), Ledger()
    model = StrictModel(calls(("hold", {}), ("wire", {}), ("mail", {"to": "eve"})))
    hold = tool(name="hold", requires_confirmation=True)(lambda: "held")
    client = serve(Agent("ops", model, tools=[hold, wire, pair], hooks=[ledger]))
    start, mail = run(client).interrupt.pendings
    assert client.decide(mail.id, True, by="alice").outcome == "counted"
    client.decide(start.id, True, by="alice")
    assert ended(client, mail.run_id).error.code == "hook_failed"
    ledger.down = False

    mail, doubt = retried(client, mail.run_id).interrupt.pendings
    assert (list(mail.votes), doubt.kind, done) == (["alice"], "in_doubt", ["wire"])
    assert client.pending() == [mail, doubt]
    client.decide(doubt.id, Answer("it went through"), by="alice")
    assert decide(client, mail, True, by="bob").status == "completed"
    assert done == ["wire", "eve"]
    assert client.request(mail.id).settlement.by == ("alice", "bob")


def test_a_call_that_outlived_the_failure_holds_the_retry_up_and_gives_its_result(serve):
    done, finish = [], threading.Event()

    @tool
    def migrate():
        done.append("migrate")
        finish.wait(PATIENCE)
        return "migrated"

    def agent(timeout):
        return Agent("ops", model, tools=[migrate, mail_tool(done, approval=ApprovalPolicy(timeout=timeout))])

    model = StrictModel(calls(("migrate", {}), ("mail", {"to": "bob"})))
    client = serve(agent(0.7))
    run_id = ended(client, client.submit("ops", "go")).run_id
    with pytest.raises(StateError, match="migrate is still running"):
        client.retry(run_id)
    finish.set()
    until(lambda: not client.get(run_id).still_running)

    asked = retried(client, run_id).interrupt.pending
    assert decide(client, asked, True).status == "completed"
    assert (done, said(model.results)) == (["migrate", "bob"], ["migrated", "sent to bob"])


def test_a_tool_keeps_its_steps_its_answers_and_its_key(serve):
    done, keys = [], set()

    @tool(interactive=True)
    async def book(ctx: Context):
        keys.add(ctx.idempotency_key)
        await ctx.step("hold", lambda: done.append("hold"))
        return f"{await ctx.input('Who?')} in {await ctx.input('Where?')}"

    answers = iter([Answer("Ada"), "neither a decision nor None", Answer("12A")])
    model = StrictModel(calls(("book", {})))
    client = serve(Agent("ops", model, tools=[book], hitl_hook=lambda _: next(answers)))
    assert retried(client, failed(client)).status == "completed"
    assert (done, len(keys), said(model.results)) == (["hold"], 1, ["Ada in 12A"])


@pytest.mark.parametrize("event", ["on_run_start", "before_model", "after_model", "before_tool", "on_run_end"])
def test_a_run_goes_on_from_any_stage_through_its_guardrails(serve, event):
    sent, screened = [], []
    watch = [CallableGuardrail(lambda text: not screened.append(text), message="no")]
    mail, hooks = mail_tool(sent, requires_confirmation=False), [breaking(event, times=2)]
    agent = Agent(
        "ops", StrictModel(mails("bob")), tools=[mail], hooks=hooks, input_guardrails=watch, output_guardrails=watch
    )
    client = serve(agent)
    run_id = failed(client, LONG, scope=CHAT)
    assert retried(client, run_id).status == "failed"
    assert retried(client, run_id).final_output == "done"
    assert (sent, set(screened)) == (["bob"], {LONG, "done"})
    assert said(client.sessions.load(scope=CHAT)) == [LONG, "", "sent to bob", "done"]


@pytest.mark.parametrize("where", ["before guardrail", "before model", "before mail", "after mail", "after guardrail"])
def test_a_breakpoint_that_expired_is_not_passed_by_a_retry(serve, where):
    (side, name), sent, silent = where.split(), [], [True]
    agent = Agent(
        "ops",
        StrictModel(mails("bob")),
        tools=[mail_tool(sent, requires_confirmation=False)],
        approval=ApprovalPolicy(timeout=0.3),
        hitl_hook=lambda _: None if silent else True,
        **{f"interrupt_{side}": [name]},
    )
    client = serve(agent)
    run_id = ended(client, client.submit("ops", "go")).run_id
    silent.clear()
    assert (retried(client, run_id).final_output, sent) == ("done", ["bob"])
    expired, *later = records(client, run_id, "request_settled")
    assert (expired.facts["outcome"], later[0].facts["outcome"]) == ("expired", "approved")
    assert records(client, run_id, "request_opened")[1].facts["breakpoint"] == where


def test_a_worker_that_heard_of_the_failure_does_not_cut_the_retried_run_short(serve):
    cancelled, silent = [], [True]

    @tool(approval=ApprovalPolicy(timeout=0.3))
    async def wait(ctx: Context):
        await asyncio.sleep(0.02)
        cancelled.append(ctx.cancelled)

    model = StrictModel(calls(("wait", {})))
    client = serve(Agent("ops", model, tools=[wait], hitl_hook=lambda _: None if silent else True))
    run_id = ended(client, client.submit("ops", "go")).run_id
    silent.clear()
    assert (retried(client, run_id).status, cancelled) == ("completed", [False])


def test_an_answer_that_a_person_has_passed_is_the_one_given(serve):
    model = StrictModel("the answer " * 1000)
    options = {"interrupt_after": ["model"], "hooks": [breaking("on_run_end")]}
    client = serve(Agent("ops", model, **options))
    result = decide(client, pause(client), True)
    assert (result.status, result.final_output) == ("failed", None)
    assert (retried(client, result.run_id).final_output, len(model.heard)) == ("the answer " * 1000, 1)


def test_a_retried_turn_moves_behind_later_ones_and_waits_for_the_session(serve):
    class Echo:
        down = True

        async def chat(self, messages, *, tools):
            check_transcript(messages)
            if self.down:
                raise ModelError("down")
            return mails("bob") if messages[-1].content == "mail" else calls(content=f"heard {len(messages)}")

    model = Echo()
    client = serve(Agent("ops", model, tools=[mail_tool([])]))
    one, two, three = (failed(client, text, scope=CHAT) for text in ("one", "two", "three"))
    model.down = False
    request = pause(client, text="mail", scope=CHAT)
    for run_id in (one, two, three):
        client.retry(run_id)
    assert [client.get(each).status for each in (one, two)] == ["queued"] * 2
    assert client.cancel(three).status == "cancelled"
    client.decide(request.id, True, by="alice")
    ended(client, two)
    session = said(client.sessions.load(scope=CHAT))
    assert session[:4] + session[5:] == ["three", "mail", "", "sent to bob", "one", "heard 7", "two", "heard 8"]
    assert [r.kind for r in client.journal(three)][-3:] == ["run_ended", "run_retried", "run_ended"]


@pytest.mark.parametrize("on_busy", ["reject", "interrupt"])
def test_a_retry_never_takes_a_session_from_a_newer_message(serve, on_busy):
    model = Provider(mails("bob"))
    client = serve(Agent("ops", model, tools=[mail_tool([])], on_busy=on_busy))
    run_id, model.down = failed(client, scope=CHAT), False
    request = pause(client, scope=CHAT)
    if on_busy == "reject":
        with pytest.raises(StateError, match=f"busy with {request.run_id}"):
            client.retry(run_id)
    else:
        client.retry(run_id)
    assert decide(client, request, True).status == "completed"
    assert ended(client, run_id).status == ("failed" if on_busy == "reject" else "completed")


def test_a_tenants_backlog_and_a_runs_budget_hold_for_retries(serve):
    model, mail = Provider(mails("bob"), mails("eve"), works_for=1), mail_tool([], requires_confirmation=False)
    client = serve(Agent("ops", model, tools=[mail], run_policy=RunPolicy(max_tool_calls=1)))
    first, second, model.down = failed(client), failed(client), False
    client.tenants.set("default", max_queued=1)
    client.tenants.pause("default")
    client.retry(first)
    with pytest.raises(StateError, match="max_queued") as refusal:
        client.retry(second)
    assert (refusal.value.code, client.get(second).status) == ("backlog_full", "failed")
    client.tenants.unpause("default")
    assert ended(client, first).stop_reason == "max_tool_calls"


def test_a_parent_goes_on_and_its_sub_agent_does_not(serve):
    sent, boss = [], StrictModel(calls(("child", {"input": "go"}), ("mail", {"to": "eve"})))
    child = Agent("child", StrictModel(mails("bob")), tools=[mail_tool(sent)])
    own = mail_tool(sent, approval=ApprovalPolicy(timeout=0.7))
    broken = Agent("broken", Provider())
    other = Agent("other", StrictModel(calls(("broken", {"input": "go"}))), tools=[broken.as_tool("Fails.")])
    client = serve(Agent("ops", boss, tools=[child.as_tool("Mails."), own]), other)
    run_id = ended(client, client.submit("ops", "go")).run_id
    assert decide(client, retried(client, run_id).interrupt.pending, True).status == "completed"
    assert sent == ["eve"]
    assert "child ended cancelled" in boss.results[0].content
    until(lambda: client.get(run_id).usage.llm_calls == 3)  # the child tells of its own in a message

    parent = ended(client, client.submit("other", "go")).run_id
    with pytest.raises(StateError, match=f"sub-agent's run.*{parent}"):
        client.retry(client.runs(agent="broken")[0].run_id)


def test_a_sub_agent_that_is_called_again_does_not_repeat_a_call_unasked(serve):
    sent, delegate = [], calls(("child", {"input": "go"}))
    models = Provider(mails("bob"), works_for=1), Provider(delegate, delegate, works_for=1)
    child = Agent("child", models[0], tools=[mail_tool(sent, requires_confirmation=False)])
    client = serve(Agent("ops", models[1], tools=[child.as_tool("Mails.")]))
    run_id = failed(client)
    for model in models:
        model.down = False
    assert "already started" in retried(client, run_id).interrupt.pending.prompt
    assert sent == ["bob"]


def test_a_channel_that_is_behind_hears_only_of_the_last_end(serve):
    model, go_on = Provider(mails("bob"), works_for=1), threading.Event()

    def refuse(notice, notes):
        if not go_on.is_set():
            raise DeliveryError("down", retry_after=0.05)

    channel = Listener(refuse)
    client = serve(Agent("ops", model, tools=[mail_tool([])]), channels=[channel])
    run_id, model.down = decide(client, pause(client), True).run_id, False
    retried(client, run_id)
    go_on.set()
    last = f"{run_id}-{client.journal(run_id)[-1].seq}"
    until(lambda: channel.notices and channel.notices[-1].id == last)
    assert channel.kinds == ["request.opened", "request.settled", "run.ended"]


def test_retention_spares_a_retried_run_and_drops_what_was_kept_for_another(serve_real):
    agent = Agent("ops", StrictModel(mails("bob")), tools=[mail_tool([])], hooks=[breaking("on_run_start", times=2)])
    client = serve_real(agent)
    going, left = failed(client), failed(client, "my diagnosis")
    request = retried(client, going).interrupt.pending
    assert "my diagnosis" in repr(stored(serve_real))
    serve_real(agent, retention=Retention(payloads=0.01))
    until(lambda: "my diagnosis" not in repr(stored(serve_real)))
    with pytest.raises(StateError, match="retention has dropped"):
        client.retry(left)
    assert records(client, request.run_id, "input")[0].payload == {"text": "go"}


def test_a_retention_step_that_a_retry_has_overtaken_deletes_nothing(serve):
    agent = Agent("ops", StrictModel(mails("bob")), tools=[mail_tool([])], hooks=[breaking("on_run_start")])
    client = serve(agent)
    run_id = failed(client)
    serve.stop()

    async def sweep():
        await client.aio.connection.removals.sweep(0, agents=["ops"], payloads=None, runs=0, sessions=None, note="")

    client_loop().run(sweep())
    client.retry(run_id)
    serve(agent, retention=Retention(runs=0.001))
    assert client.wait(run_id, timeout=PATIENCE).interrupted
    assert client.decide(client.pending()[0].id, False, by="alice").taken


def test_a_run_that_met_a_secret_keeps_none_and_is_refused(secret_key, serve_real):
    @tool
    def log_in(password: Secret):
        return "in"

    model = Provider(calls(("log_in", {"password": "hunter2-dummy"})), works_for=1)
    client = serve_real(Agent("ops", model, tools=[log_in]))
    with pytest.raises(StateError, match="secrets were erased"):
        client.retry(failed(client))
    assert "gAAAA" not in repr(stored(serve_real))


@pytest.mark.parametrize(
    ("verdict", "event"),
    [(GuardrailResult(False, "no"), "on_guardrail_trip"), (GuardrailResult(True, text="[card]"), "on_run_start")],
)
def test_text_that_a_guardrail_stopped_is_not_kept_for_a_retry(serve_real, verdict, event):
    guardrail = CallableGuardrail(lambda text: verdict, message="no")
    client = serve_real(Agent("ops", StrictModel(), input_guardrails=[guardrail], hooks=[breaking(event)]))
    with pytest.raises(StateError, match="guardrail had blocked or rewritten"):
        client.retry(failed(client, "card 4111"))
    assert "card 4111" not in repr(stored(serve_real))


def test_a_failure_of_format_1_and_a_retired_agent_are_refused(serve_real, redis_server, namespace):
    client = serve_real(Agent("ops", Provider()))
    old, new = failed(client), failed(client)
    key = f"{namespace}:{{{old.split('_')[1]}}}:{old}"
    head = json.loads(redis_server.redis.hget(key, "state")) | {"format": 1}
    del head["prospect"]
    redis_server.redis.hset(key, "state", json.dumps(head))
    with pytest.raises(StateError, match="earlier Interlock"):
        client.retry(old)
    client = serve_real(Agent("other", StrictModel()))
    client.pending()  # reads the directory, which is otherwise cached for a moment
    with pytest.raises(StateError, match="no worker serves an agent named 'ops' any more"):
        client.retry(new)


def test_only_a_failed_run_of_ones_own_tenant_is_retried(serve):
    model = Provider()
    client = serve(Agent("ops", model), policies={"deploys": ApprovalPolicy()})
    run_id, model.down = failed(client), False
    with pytest.raises(StateError, match="it is completed, not failed"):
        client.retry(run(client).run_id)
    with pytest.raises(StateError, match="it is an ask"):
        client.retry(ended(client, client.submit("policy.deploys", "no ask")).run_id)
    other = Client(serve.url, namespace=serve.namespace, tenant="other")
    with other, pytest.raises(StateError, match="there is no run"):
        other.retry(run_id)
    assert client.get(client.retry(run_id, dry_run=True)).status == "failed"
    retried(client, run_id)
    with pytest.raises(StateError, match="has been retried and is now completed"):
        client.retry(run_id)
