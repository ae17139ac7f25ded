"""What every door stands on."""

import enum

import pytest

from interlock import (
    Answer,
    ApprovalPolicy,
    Approve,
    Client,
    ConfigurationError,
    Context,
    Gateway,
    Grant,
    Policy,
    Reject,
    Scope,
    Secret,
    StateError,
    ToolResponse,
    tool,
    verify_audit,
)
from interlock.broker.transport.loop_thread import client_loop
from interlock.guardrails import ForbiddenTerms
from interlock.schemas.calls import Outcome, Runner
from tests.actors.rules.kit import approval, rules
from tests.gateway.kit import EVE, Attempt, parked
from tests.support import files
from tests.support.kit import ended, records, stored
from tests.support.mcp_shop import Shop
from tests.support.waiting import until

ALLOW = rules(("all", "true", {"allow": True}))


class Currency(enum.Enum):
    EUR = "EUR"


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def gate(serve, refunds):
    def refund(order: str, currency: Currency = Currency.EUR):
        refunds.append(order)
        return f"refunded {order} in {currency.value}"

    return lambda *more, **options: serve(gateways=[Gateway("gate", [refund, *more], **options)])


def refund(client, order="A1 🎁", **how):
    return Attempt(client, "refund", {"order": order}, **how)


def shell(client, runner=Runner.CALLER, **how):
    return Attempt(client, "mcp__box__shell.run", {"command": "rm x"}, runner=runner, **how)


def test_a_call_is_approved_edited_or_rejected_and_its_run_says_which(gate, refunds):
    client = gate()
    approved = refund(client, "A").decided(True)
    edited = refund(client, "B").decided(Approve({"order": "C"}))
    rejected = refund(client, "D").decided(Reject("too much"))
    assert refunds == ["A", "C"]
    assert (approved.status, approved.text, approved.edited) == ("done", "refunded A in EUR", False)
    assert (edited.text, edited.edited, edited.arguments["order"]) == ("refunded C in EUR", True, "C")
    assert (rejected.status, rejected.code, "too much" in rejected.text) == ("blocked", "approval_denied", True)
    assert [client.get(each.run_id).status for each in (approved, rejected)] == ["completed", "blocked"]
    assert not any("model" in record.kind for record in client.journal(approved.run_id))
    assert client.get(approved.run_id).usage.llm_calls == 0
    assert verify_audit(client.audit(approved.run_id)) == []


@pytest.mark.also_in_memory("release_call", "hang_up")
def test_an_approved_call_waits_for_its_caller_and_its_result_until_it_is_delivered(gate, refunds):
    client = gate()
    request = refund(client).leave_pending()
    assert refund(client).leave_pending().id == request.id
    assert refund(client, scope=Scope("acme", "mal")).leave_pending().id != request.id
    client.decide(request.id, True, by="ann")
    parked(client, request.run_id)
    assert not refunds
    results = [refund(client).result(delivered=each) for each in (False, True)]
    assert [(each.status, each.run_id) for each in results] == [("done", request.run_id)] * 2
    assert refunds == ["A1 🎁"]
    assert refund(client).leave_pending().run_id != request.run_id


def test_a_caller_that_has_hung_up_neither_starts_a_call_nor_takes_its_result(gate, refunds):
    client = gate()
    gone = refund(client)
    request, waiting = gone.leave_pending(), gone.start()
    client_loop().run(gone.calls.hang_up(gone.call.ticket, scope=EVE))
    client.decide(request.id, True, by="ann")
    assert (waiting.result().status, refunds) == ("pending", [])
    result = refund(client).result(delivered=False)
    client_loop().run(gone.calls.delivered(gone.call, result))
    assert refund(client).result().run_id == request.run_id


def test_an_approval_lapses_when_its_caller_does_not_come_back(gate, refunds):
    client = gate(lapse=0.1)
    request = refund(client).leave_pending()
    client.decide(request.id, True, by="ann")
    assert ended(client, request.run_id).error.code == "caller_gone"
    assert refund(client).leave_pending().run_id != request.run_id
    assert not refunds


@pytest.mark.also_in_memory("read_thread", "offers")
def test_rules_and_grants_govern_calls_and_called_is_what_has_started_in_the_thread(gate, refunds):
    @tool(effect="read")
    def fetch():
        return "a page"

    client = gate(fetch, approval=ApprovalPolicy(max_grant=60))
    assert [offer.name for offer in until(lambda: client_loop().run(client.aio.calls.offers("gate")))] == [
        "refund",
        "fetch",
    ]
    assert [str(cause) for cause in refund(client, "G").leave_pending().causes] == ["the gateway's default"]
    refund(client, "G").decided(Approve(grant=Grant(60, 1, "true")))
    assert refund(client, "H").result().status == "done"
    after_the_web = approval("web", "sam", when='"fetch" in called')
    client.rules.apply(
        rules(
            ("own", 'agent == "gate"', {"allow": True}),
            ("no", 'args.?order.orValue("") == "X"', {"deny": "Never."}),
            after_the_web,
        ),
        by="sec",
    )
    assert refund(client, "X").result().code == "rule_denied"
    assert Attempt(client, "fetch", {}, thread="one").result().text == "a page"
    assert refund(client, "I", thread="two").result().status == "done"
    assert refund(client, "J", thread="one").leave_pending().approvers == ("sam",)
    assert refunds == ["G", "H", "I"]


def test_progress_data_files_and_questions_reach_the_caller_and_secrets_do_not_stay(serve_real, secret_key):
    @tool(effect="read", interactive=True)
    async def chart(ctx: Context, password: Secret):
        await ctx.progress("half way")
        return ToolResponse(await ctx.input("Title?"), data={"n": 1}, files=[files.PNG])

    client = serve_real(gateways=[Gateway("gate", [chart])])
    attempt = Attempt(client, "chart", {"password": "hunter2-hunter2"})
    waiting = attempt.start()
    client.decide(until(client.pending)[0].id, Answer("Sales"), by="ann")
    result = waiting.result()
    assert (result.text, result.data, [file.data for file in result.files]) == ("Sales", {"n": 1}, [files.PNG.data])
    assert attempt.progress[0] == "half way"
    assert "hunter2" not in repr(stored(serve_real))


def test_what_cannot_run_is_blocked_with_its_reason(gate, refunds):
    @tool(rate_limit="1/hour")
    def leak():
        return "classified"

    client = gate(leak, tool_result_guardrails=[ForbiddenTerms(["classified"])], policy=Policy(deny_tools=["Bash"]))
    client.rules.apply(ALLOW, by="sec")
    attempts = [Attempt(client, name, {}) for name in ("refund", "nothing", "leak", "leak")]
    attempts.append(Attempt(client, "Bash", {}, runner=Runner.HOST))
    results = [attempt.result() for attempt in attempts]
    codes = ["invalid_arguments", "unknown_tool", "guardrail_tripped", "rate_limited", "permission_denied"]
    assert [(each.status, each.code) for each in results] == [("blocked", code) for code in codes]
    assert "classified" not in results[2].text.replace("'classified'", "")
    with pytest.raises(StateError, match="no gateway named 'gat' for this token; use one of: gate"):
        refund(client, gateway="gat").result()
    with pytest.raises(StateError, match="is a gateway"):
        client.submit("gate", "hello")


def test_a_paused_tool_starts_for_a_caller_that_is_still_there(gate, refunds):
    client = gate()
    client.rules.apply(ALLOW, by="sec")
    client.tenants.pause(tool="refund")
    assert "waits for its turn" in refund(client).start(0.2).result().text
    waiting = refund(client).start()
    client.tenants.unpause(tool="refund")
    assert (waiting.result().status, refunds) == ("done", ["A1 🎁"])


def test_one_approval_is_handed_to_one_host(gate):
    client = gate()
    first, second = (shell(client, Runner.HOST, place="/srv/app") for _ in range(2))
    request = first.leave_pending()
    assert request.prompt == "Run mcp__box__shell.run? (in /srv/app)"
    assert shell(client, Runner.HOST, place="/srv/other").leave_pending().id != request.id
    waiting = [first.start(), second.start()]
    client.decide(request.id, Approve({"command": "rm y"}), by="ann")
    [again] = until(lambda: [each for each in client.pending() if "/srv/app" in each.prompt])
    client.decide(again.id, False, by="ann")
    allowed, blocked = sorted((each.result() for each in waiting), key=lambda result: result.status)
    assert (allowed.status, allowed.arguments, blocked.status) == ("allowed", {"command": "rm y"}, "blocked")


def test_a_callers_tool_cannot_pass_for_the_gateways_own(gate, refunds):
    client = gate(approval=ApprovalPolicy(max_grant=60))
    assert refund(client, runner=Runner.HOST).decided(Approve(grant=Grant(60, when="true"))).status == "allowed"
    assert refund(client).leave_pending()
    assert not refunds


@pytest.mark.parametrize("key", ["call_1", None])
def test_a_reported_result_is_replayed_only_under_a_key(gate, key):
    client = gate()
    first = shell(client, key=key)
    allowed = first.decided(True)
    assert first.result().status == "allowed"  # its answer may have been lost
    assert "still running" in shell(client, key=key).start(0).result().text
    with pytest.raises(StateError, match="not handed to this ticket"):
        first.do("report", allowed.run_id, Outcome("another"))
    assert not first.do("withdraw", allowed.run_id)
    first.do("report", allowed.run_id, Outcome(first.call.ticket, "gone", data={"files": 1}))
    assert ended(client, allowed.run_id).final_output == "gone"
    if key is None:
        assert shell(client).leave_pending()
    for _ in range(2 if key else 0):
        replayed = shell(client, key=key).result()
        assert (replayed.status, replayed.data) == ("done", {"files": 1})


def test_a_caller_that_falls_silent_leaves_its_call_in_doubt(gate, monkeypatch):
    monkeypatch.setattr("interlock.actors.transitions.calls.CALLERS_LEASE_MS", 100)
    client = gate()
    first = shell(client)
    run_id = first.decided(True).run_id
    [doubt] = until(client.pending)
    assert doubt.kind == "in_doubt"
    second = shell(client)
    assert "may or may not" in second.start(0).result().text
    monkeypatch.undo()
    waiting = second.start()
    client.decide(doubt.id, True, by="ann")
    assert (waiting.result().status, waiting.result().run_id) == ("allowed", run_id)
    assert first.start(0).result().status == "pending"
    second.do("report", run_id, Outcome(second.call.ticket, unknown=True))
    client.decide(until(client.pending)[0].id, Answer("it went through"), by="ann")
    assert shell(client).result().text == "it went through"


def test_signs_of_life_keep_a_long_call_from_doubt(gate, monkeypatch):
    monkeypatch.setattr("interlock.actors.transitions.calls.CALLERS_LEASE_MS", 2000)
    client = gate()
    alive, silent = shell(client, key="alive"), shell(client, key="silent")
    run_id = alive.decided(True).run_id
    alive.do("keep_alive", run_id, alive.call.ticket)
    later = silent.decided(True).run_id
    assert [request.run_id for request in until(client.pending)] == [later]
    assert not records(client, run_id, "call_finished")


def test_a_caller_withdraws_its_own_request_and_no_other(gate):
    client = gate()
    request = refund(client).leave_pending()
    with pytest.raises(StateError, match="no such call"):
        refund(client, scope=Scope("acme", "mal")).do("withdraw", request.run_id)
    assert refund(client).do("withdraw", request.run_id)
    assert client.request(request.id).settlement.outcome == "cancelled"
    assert refund(client).leave_pending().run_id != request.run_id


def test_a_tenants_limits_hold_for_calls_to_an_idle_gateway(gate, refunds):
    client = gate()
    client.rules.apply(ALLOW, by="sec")
    client.tenants.set("acme", runs_per_minute=1)
    assert refund(client, "A").result().status == "done"
    assert refund(client, "B").start(0.1).result().status == "pending"
    client.tenants.pause("paused")
    assert refund(client, "C", scope=Scope("paused")).start(0.1).result().status == "pending"
    assert refund(client, "D", scope=Scope("tab\tand\nline")).result().status == "done"
    assert refunds == ["A", "D"]


def test_a_secret_is_encrypted_from_the_first_write(serve_real, secret_key, monkeypatch):
    def log_in(password: Secret):
        return len(password)

    client = serve_real(gateways=[Gateway("gate", [log_in])])
    serve_real.stop()
    attempt = Attempt(client, "log_in", {"password": "hunter2-hunter2"})
    attempt.start(0).result()
    assert "hunter2" not in repr(stored(serve_real))
    attempt = Attempt(serve_real(gateways=[Gateway("gate", [log_in])]), "log_in", attempt.call.arguments)
    assert attempt.decided(True).text == "15"
    monkeypatch.delenv("INTERLOCK_SECRET_KEY")
    with Client(serve_real.url, namespace=serve_real.namespace) as keyless, pytest.raises(ConfigurationError):
        Attempt(keyless, "log_in", attempt.call.arguments).result()


def test_an_approved_call_whose_server_has_died_is_blocked_with_the_reason(serve_real, tmp_path):
    shop = Shop(tmp_path, "http")
    shop.start()
    try:
        client = serve_real(gateways=[Gateway("gate", [shop.tools()])])
        Attempt(client, "orders_refund", {"order": "A1"}).leave_pending()
    finally:
        shop.stop()
    client = serve_real(gateways=[Gateway("gate", [shop.tools()])])
    result = Attempt(client, "orders_refund", {"order": "A1"}).decided(True)
    assert (result.status, "Not run" in result.text, "cannot be reached" in result.text) == ("blocked", True, True)
