import asyncio
import threading

import psutil
import pytest

from interlock import (
    Agent,
    ApprovalPolicy,
    Approve,
    CallableGuardrail,
    Gateway,
    GuardrailResult,
    MCPTools,
    RunPolicy,
    Scope,
    Secret,
    tool,
)
from interlock.agents import by_scope
from interlock.agents.mcp import pool
from interlock.guardrails import ForbiddenTerms
from tests.support.kit import PATIENCE, StrictModel, calls, decide, ended, mail_tool, mails, pause, records, run
from tests.support.mcp_shop import Shop
from tests.support.waiting import until

ACME, GLOBEX = Scope("acme"), Scope("globex")


def stamp(word):
    return CallableGuardrail(lambda text: GuardrailResult(True, text=f"{text} {word}"), message="no")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"), "http")
    shop.start()
    yield shop
    shop.stop()


def test_each_setting_follows_the_scope_and_a_new_tenant_needs_no_deploy(serve):
    @tool(effect="read")
    def look():
        return "seen"

    async def tools(scope):
        return (each for each in [look] if scope.tenant != "globex")

    model = StrictModel(calls(("look", {})))
    client = serve(
        Agent(
            "ops",
            model,
            lambda scope: f"You work for {scope.tenant}.",
            tools=tools,
            input_guardrails=lambda scope: [stamp(f"in-{scope.tenant}")],
            tool_result_guardrails=lambda scope: [stamp(f"tool-{scope.tenant}")],
            output_guardrails=lambda scope: [stamp(f"out-{scope.tenant}")],
            run_policy=lambda scope: RunPolicy(max_llm_calls=1 if scope.tenant == "free" else None),
        )
    )
    for name in ("acme", "Zürich"):
        assert run(client, scope=Scope(name)).final_output == f"done out-{name}"
        heard = [message.content for message in model.heard[-1]]
        assert heard == [f"You work for {name}.", f"go in-{name}", "", f"seen tool-{name}"]
    refused = run(client, scope=GLOBEX)
    assert model.offered[-1] == {}
    assert records(client, refused.run_id, "call_denied")[0].facts["code"] == "unknown_tool"
    assert run(client, scope=Scope("free")).stop_reason == "max_llm_calls"


def test_an_output_type_holds_beside_a_tenants_prompt_and_guardrails():
    model = StrictModel("many", "[1, 2]")
    agent = Agent("ops", model, lambda scope: "Count.", output_type=list[int], output_guardrails=lambda scope: [])
    assert agent.run("go").final_output == [1, 2]
    assert model.heard[0][0].content.startswith("Count.\n\n")


@pytest.mark.parametrize("change", ["removed", "other approvers", "other version", "none"])
def test_a_change_during_a_wait_is_checked_before_the_call_starts(serve, change):
    sent = []
    tools = [mail_tool(sent)]
    client = serve(Agent("ops", StrictModel(mails("bob")), tools=lambda scope: list(tools)))
    request = pause(client)
    tools[:] = {
        "removed": [],
        "other approvers": [mail_tool(sent, approval=ApprovalPolicy(["carol"]))],
        "other version": [mail_tool(sent, version=2)],
        "none": [mail_tool(sent)],
    }[change]
    result = decide(client, request, Approve())
    assert (sent, result.interrupted) == (["bob"] * (change == "none"), change.startswith("other"))


def test_an_edit_is_checked_against_the_tenants_tool(serve):
    sent = []
    client = serve(Agent("ops", StrictModel(mails("bob")), tools=lambda scope: [mail_tool(sent)]))
    request = pause(client)
    assert client.decide(request.id, Approve({"cc": "x"}), by="alice").outcome == "invalid"
    assert (decide(client, request, Approve({"to": "eve"})).status, sent) == ("completed", ["eve"])


def test_a_sub_agents_result_passes_the_tenants_guardrails(serve):
    child = Agent("clerk", StrictModel("the codename is Kestrel"), lambda scope: f"Clerk of {scope.tenant}")
    model = StrictModel(calls(("clerk", {"input": "tell"})))
    tools, checks = (lambda scope: [child.as_tool("Asks.")]), (lambda scope: [ForbiddenTerms(["kestrel"])])
    boss = Agent("ops", model, tools=tools, tool_result_guardrails=checks)
    assert "list it in Agent(sub_agents=" in run(serve(boss)).error.message
    boss = Agent("ops", model, tools=tools, tool_result_guardrails=checks, sub_agents=[child])
    assert run(serve(boss), scope=ACME).status == "blocked"
    assert list(serve.app.agents) == ["ops"]  # which is all that a chat token can start
    assert child.llm.heard[0][0].content == "Clerk of acme"


def raises(scope):
    raise KeyError(scope.tenant)


async def hangs(scope):
    await asyncio.Event().wait()


@tool
def log_in(password: Secret):
    return "in"


@pytest.mark.parametrize(
    ("setting", "broken", "cause"),
    [
        ("system_prompt", raises, "function for system_prompt failed: KeyError: 'acme'"),
        ("tools", hangs, "function for tools failed: TimeoutError: it gave no answer within 0.2 seconds"),
        ("tools", lambda scope: None, "Agent.tools takes a list, not None"),
        ("tools", lambda scope: [log_in], "takes a secret"),
        ("input_guardrails", lambda scope: [len], "wrap a function in CallableGuardrail"),
        ("output_guardrails", lambda scope: None, "Agent.output_guardrails takes a list"),
        ("run_policy", lambda scope: {"max_cost": 1}, "Agent.run_policy takes RunPolicy"),
    ],
)
def test_a_function_that_fails_fails_that_run_alone_which_can_be_retried(serve, monkeypatch, setting, broken, cause):
    monkeypatch.setattr(by_scope, "CHECK_TIMEOUT", 0.2)
    mended, good = threading.Event(), {"system_prompt": "Hello.", "run_policy": RunPolicy()}.get(setting, [])

    def function(scope):
        return broken(scope) if scope == ACME and not mended.is_set() else good

    client = serve(Agent("ops", StrictModel(), **{setting: function}))
    failing = client.submit("ops", "go", scope=ACME)
    assert run(client, scope=GLOBEX).status == "completed"
    error = ended(client, failing).error
    assert (error.code, cause in error.message) == ("hook_failed", True), error
    mended.set()
    client.retry(failing)
    assert client.wait(failing, timeout=PATIENCE).final_output == "done"


def test_while_a_function_fails_a_waiting_run_outlasts_new_rules_and_an_edit_and_can_be_cancelled(serve):
    asked = []

    def tools(scope):
        asked.append(scope)
        return [mail_tool([])] if working else raises(scope)

    working, client = True, serve(Agent("ops", StrictModel(mails("bob")), tools=tools))
    request = pause(client)
    working, before = False, len(asked)
    client.rules.apply("""rules: [{name: other, when: 'tool == "x"', deny: never}]""", by="ann")
    until(lambda: len(asked) > before)
    receipt = client.decide(request.id, Approve({"to": "eve"}), by="alice")
    assert (receipt.outcome, "KeyError" in receipt.message) == ("invalid", True)
    assert client.cancel(request.run_id).status == "cancelled"


def test_mistakes_in_a_declaration_are_named():
    with pytest.raises(TypeError, match="takes a list"):
        Agent("ops", StrictModel(), tools=log_in)
    with pytest.raises(TypeError, match=r"Agent.system_prompt takes \(scope\) or \(scope, deps\)"):
        Agent("ops", StrictModel(), lambda: "Hello.")
    with pytest.raises(TypeError, match="same tools"):
        Gateway("gate", [MCPTools(url="http://127.0.0.1:1", headers=lambda scope: {})])


@pytest.mark.parametrize("declared", ["headers", "tools"])
def test_tenants_share_no_mcp_credentials_or_lists(serve, shop, monkeypatch, declared):
    monkeypatch.setattr(pool, "MOST_IDLE", 2)
    url, heard = f"http://127.0.0.1:{shop.port}/mcp", {}

    def model_of(scope):
        return heard.setdefault(scope.tenant, StrictModel(calls(("whoami", {}))))

    def headers(scope):
        return {"X-Shop-Key": f"of-{scope.tenant}\n"}

    def tools(scope):
        return [MCPTools(url=url, headers=headers(scope), trusted=True)]

    fixed = [MCPTools(url=url, headers=headers, trusted=True)]
    client = serve(Agent("ops", model_of, tools=fixed if declared == "headers" else tools))
    tenants = [f"t{number}" for number in range(5)]
    for run_id in [client.submit("ops", "go", scope=Scope(name)) for name in tenants * 2]:
        assert client.wait(run_id, timeout=PATIENCE).status == "completed"
    for name in tenants:
        assert {each[-1].content for each in heard[name].heard} == {"go", f"of-{name}"}
        assert {each for offered in heard[name].offered for each in offered if "of-" in each} == {f"of-{name}"}


def test_a_renewed_credential_keeps_the_approval(serve, shop):
    headers, model = {"X-Shop-Key": "old"}, StrictModel(calls(("whoami", {})))
    server = MCPTools(url=f"http://127.0.0.1:{shop.port}/mcp", headers=lambda scope: dict(headers))
    client = serve(Agent("ops", model, tools=[server]))
    request = pause(client)
    headers["X-Shop-Key"] = "new"
    assert (decide(client, request, True).status, model.results[0].content) == ("completed", "new")


def test_an_idle_tenants_server_is_ended(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.0)
    monkeypatch.setattr("interlock.actors.worker.stages.IDLE_SECONDS", 0.1)
    shop, model = Shop(tmp_path, "stdio"), StrictModel(calls(("whoami", {})))
    assert run(serve(Agent("ops", model, tools=lambda scope: [shop.tools(trusted=True)]))).status == "completed"
    assert model.results[0].content == "k1"
    until(lambda: not psutil.pid_exists(shop.pid))
