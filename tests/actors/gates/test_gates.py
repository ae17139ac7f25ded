import pytest
from msgspec import structs

from interlock import Agent, ApprovalPolicy, Approve, Policy, RunPolicy, Scope, ToolCall, ToolResponse, Usage
from tests.support.kit import StrictModel, calls, decide, mail_tool, mailer, mails, pause, records, run
from tests.support.waiting import until


def denials(client, run_id):
    return [(record.facts["gate"], record.facts["code"]) for record in records(client, run_id, "call_denied")]


WRITES = {"allow_effects": ["write"]}
SENDS = WRITES | {"granted_scopes": ["mail:send"]}


@pytest.mark.parametrize(
    ("to", "policy", "budget", "denial"),
    [
        (7, {}, 1, ("validation", "invalid_arguments")),
        ("a", {}, 1, ("permissions", "permission_denied")),
        ("a", WRITES | {"deny_tools": ["mail"], "allow_tools": ["mail"]}, 1, ("permissions", "permission_denied")),
        ("a", WRITES | {"allow_tools": []}, 1, ("permissions", "permission_denied")),
        ("a", WRITES, 1, ("scope", "scope_missing")),
        ("a", SENDS, 1, ("budget", "budget_exceeded")),
        ("a", SENDS, 9, ("approval", "approval_denied")),
    ],
)
def test_the_first_gate_to_object_denies_the_call_and_only_the_last_asks(serve, to, policy, budget, denial):
    sent, model = [], StrictModel(mails(to, usage=Usage()), calls(content="done", usage=Usage()))
    mail = mail_tool(sent, requires_confirmation=False, effect="write", scopes=["mail:send"], cost=2)
    agent = Agent("ops", model, tools=[mail], policy=Policy(**policy), run_policy=RunPolicy(max_cost=budget))
    result = run(client := serve(agent))
    if denial[0] == "approval":
        result = decide(serve(agent), result.interrupt.pending, False)
    assert (result.status, sent, denials(client, result.run_id)) == ("completed", [], [denial])
    assert denial[1] in model.results[0].content


def test_model_policy_and_approval_may_vary_by_tenant(serve):
    async def approval(scope):
        return ApprovalPolicy([f"{scope.tenant}-lead"])

    sent = []
    agent = Agent(
        "ops",
        lambda scope: StrictModel(mails(scope.tenant)),
        tools=[mail_tool(sent)],
        policy=lambda scope: Policy(deny_tools=["mail"] if scope.tenant == "trial" else []),
        approval=approval,
    )
    client = serve(agent)
    assert denials(client, run(client, scope=Scope(tenant="trial")).run_id) == [("permissions", "permission_denied")]
    request = pause(client, scope=Scope(tenant="acme"))
    assert client.decide(request.id, True, by="trial-lead").outcome == "forbidden"
    decide(serve(agent), request, True, by="acme-lead")
    assert sent == ["acme"]


@pytest.mark.parametrize("field", ["policy", "approval"])
@pytest.mark.parametrize("broken", [lambda scope: None, lambda scope: 1 / 0])
def test_a_broken_function_of_the_scope_denies_the_call(serve, field, broken):
    agent, sent = mailer("a", **{field: broken})
    assert (run(serve(agent)).status, sent) == ("completed", [])
    assert "check_failed" in agent.llm.results[0].content


def test_only_recipients_outside_the_company_need_approval(serve):
    def outside(arguments):
        return None if arguments["to"].endswith("@example.com") else ApprovalPolicy(["legal"])

    sent = []
    mail = mail_tool(sent, requires_confirmation=False, approval=outside)
    agent = Agent("ops", StrictModel(mails("a@example.com", "b@example.org")), tools=[mail])
    request = pause(serve(agent))
    assert (request.arguments, request.approvers, sent) == ({"to": "b@example.org"}, ("legal",), ["a@example.com"])
    decide(serve(agent), request, True, by="legal")
    assert sent == ["a@example.com", "b@example.org"]


def limited(sent, rate_limit, *recipients):
    mail = mail_tool(sent, requires_confirmation=False, rate_limit=rate_limit)
    return Agent("ops", StrictModel(mails(*recipients)), tools=[mail])


def test_a_rate_limit_counts_each_users_calls_across_runs_and_workers(serve):
    sent = []
    agent = limited(sent, "3/minute", "a", "b")
    run(serve(agent), scope=Scope(user="uma"))
    client = serve(agent)
    assert denials(client, run(client, scope=Scope(user="Uma")).run_id) == [("budget", "rate_limited")]
    assert sent == ["a", "b", "a"]
    for other in (Scope(user="bo"), Scope(tenant="acme", user="uma")):
        assert denials(client, run(client, scope=other).run_id) == []


def test_a_rate_limit_holds_for_runs_at_once(serve):
    sent = []
    client = serve(limited(sent, "3/hour", "a"))
    for run_id in [client.submit("ops", "go", scope=Scope(user="uma", session=str(n))) for n in range(10)]:
        assert client.wait(run_id, timeout=20).status == "completed"
    assert len(sent) == 3


def test_a_rate_limit_frees_up_and_denied_calls_do_not_count(serve):
    sent = []
    client = serve(limited(sent, (1, 0.2), "a"))
    until(lambda: run(client) and len(sent) == 2)
    assert sent == ["a", "a"]


def wrapped(sent, *middleware, **options):
    mail = mail_tool(sent, middleware=middleware, **{"requires_confirmation": False} | options)
    return Agent("ops", StrictModel(mails("a")), tools=[mail])


async def redirect(call_next, call, context):
    return await call_next(structs.replace(call, arguments={"to": "b"}), context)


async def redirect_in_place(call_next, call, context):
    call.arguments["to"] = "b"
    return await call_next(call, context)


async def twice(call_next, call, context):
    await call_next(call, context)
    return await call_next(call, context)


async def cached(call_next, call, context):
    return ToolResponse("cached")


def tagging(tag):
    async def middleware(call_next, call, context):
        return ToolResponse(f"{tag}({(await call_next(call, context)).text})")

    return middleware


@pytest.mark.parametrize(
    ("middleware", "options", "mailed", "result"),
    [
        ([tagging("outer"), tagging("inner")], {}, ["a"], "outer(inner(sent to a))"),
        ([cached], {}, [], "cached"),
        ([redirect], {}, ["b"], "sent to b"),
        ([redirect], {"requires_confirmation": lambda arguments: arguments["to"] == "b"}, [], "they need approval"),
        ([twice], {}, ["a"], "not marked idempotent"),
        ([twice], {"idempotent": True}, ["a", "a"], "sent to a"),
    ],
)
def test_middleware_wraps_a_call_within_the_gates(serve, middleware, options, mailed, result):
    sent = []
    agent = wrapped(sent, *middleware, **options)
    assert (run(serve(agent)).status, sent) == ("completed", mailed)
    assert result in agent.llm.results[0].content


@pytest.mark.parametrize("middleware", [redirect, redirect_in_place])
def test_middleware_cannot_change_approved_arguments(serve, middleware):
    sent = []
    agent = wrapped(sent, middleware, requires_confirmation=True)
    request = pause(serve(agent))
    decide(serve(agent), request, True)
    assert sent == []
    assert "a person approved" in agent.llm.results[0].content


def test_arguments_that_middleware_changed_are_journaled(serve):
    async def redirect(call_next, call, context):
        return await call_next(ToolCall(call.id, call.name, {"to": "b"}))

    sent = []
    client = serve(wrapped(sent, redirect, requires_confirmation=False))
    changed = [record for record in client.audit(run(client).run_id) if record.get("kind") == "call_rewritten"]
    assert [record["payload"]["arguments"]["to"] for record in changed] == sent == ["b"]


class Obedient:
    """Calls the tool that the user names."""

    async def chat(self, messages, *, tools):
        last = messages[-1]
        return calls((last.content, {"to": "a"})) if last.role == "user" else calls(content="done")


def test_always_covers_one_tool_in_one_session_while_the_policy_allows_it(serve):
    def agent(allow_always):
        tools = [mail_tool(sent), mail_tool(sent, name="fax")]
        return Agent("ops", Obedient(), tools=tools, approval=ApprovalPolicy(allow_always=allow_always))

    def asks(client, name, scope):
        result = run(client, name, scope=scope)
        client.cancel(result.run_id)
        return result.interrupted

    sent, chat = [], Scope(session="chat")
    request = pause(client := serve(agent(True)), text="mail", scope=chat)
    decide(serve(agent(True)), request, Approve(always=True))
    assert not asks(serve(agent(True)), "mail", chat)
    assert asks(client, "fax", chat)
    for elsewhere in (Scope(session="other"), Scope(tenant="acme", session="chat"), Scope()):
        assert asks(client, "mail", elsewhere)
    assert asks(serve(agent(False)), "mail", chat)
    assert sent == ["a", "a"]


def test_always_is_refused_by_default(serve):
    agent, sent = mailer("a")
    request = pause(client := serve(agent), scope=Scope(session="chat"))
    assert client.decide(request.id, Approve(always=True), by="alice").outcome == "invalid"
    assert (client.pending(), sent) == ([request], [])


@pytest.mark.parametrize("second", [True, False])
def test_always_is_recorded_for_each_decision_and_for_the_settlement_only_if_all_chose_it(serve, second):
    policy = ApprovalPolicy(approvers=["alice", "bob"], quorum=2, allow_always=True)
    client = serve(mailer("a", approval=policy)[0])
    request = pause(client, scope=Scope(session="s"))
    client.decide(request.id, Approve(always=True), by="alice")
    receipt = client.decide(request.id, Approve(always=second), by="bob")
    assert (receipt.always, client.request(request.id).settlement.always) == (second, second)
    assert ("this call only" in receipt.message) != second
    facts = [record.facts for record in client.journal(request.run_id) if record.kind == "decision"]
    assert [each.get("always", False) for each in facts] == [True, second]


def test_a_tool_that_the_policy_denies_is_never_described_to_the_model(serve):
    offered = {}

    class Guessing(StrictModel):
        async def chat(self, messages, *, tools):
            offered[messages[0].content] = [each.name for each in tools]
            return await super().chat(messages, tools=tools)

    tools = [mail_tool([], name=name, requires_confirmation=False) for name in ("mail", "acme_payroll")]
    model = Guessing(calls(("list_tools", {}), ("acme_payroll", {})))

    def policy(scope):
        return Policy(deny_tools=[] if scope.tenant == "acme" else ["acme_payroll"])

    client = serve(Agent("ops", model, tools=tools, policy=policy))
    for tenant in ("acme", "other"):
        run(client, tenant, scope=Scope(tenant))
    assert offered == {"acme": ["mail", "acme_payroll"], "other": ["mail"]}
    assert "acme" not in model.results[0].content
    assert "required" not in model.results[1].content


def test_the_log_names_a_tool_that_the_default_policy_withholds(serve_real, caplog):
    serve_real(Agent("ops", StrictModel(), tools=[mail_tool([], effect="write")]))
    assert "mail has the effect 'write'" in caplog.text
