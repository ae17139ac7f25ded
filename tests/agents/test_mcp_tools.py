import asyncio
import time

import psutil
import pytest

from interlock import Agent, Answer, ApprovalPolicy, Approve, MCPTools, Policy, Reject
from interlock.agents.mcp.connection import Connection
from tests.support.kit import PATIENCE, StrictModel, calls, decide, ended, mail_tool, pause, records, run
from tests.support.mcp_shop import Shop
from tests.support.waiting import until


@pytest.fixture(scope="module")
def http_shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"), "http")
    yield shop
    shop.stop()


@pytest.fixture(params=["stdio", "http"])
def shop(request, tmp_path, http_shop):
    shop = http_shop if request.param == "http" else Shop(tmp_path, "stdio")
    for name in ("effects", "released", "ttl", "locked"):
        (shop.folder / name).unlink(missing_ok=True)
    shop.start()
    return shop


over_http = pytest.mark.parametrize("shop", ["http"], indirect=True)


def test_a_gated_call_is_approved_after_the_worker_is_replaced_and_runs_once(serve_real, shop):
    model = StrictModel(calls(("whoami", {}), ("orders_refund", {"order": "7"}), ("orders_refund", {"order": 8})))
    approval = ApprovalPolicy(approvers=["alice"], allow_edit=True)
    client = serve_real(shop.agent(model, approval=approval))
    read, refund = run(client).interrupt.pendings  # not trusted, so the read-only mark does not count
    first_server = shop.pid

    client = serve_real(shop.agent(model, approval=approval))
    assert psutil.pid_exists(first_server) == bool(shop.port)
    assert not client.decide(refund.id, True, by="mallory").taken
    assert shop.effects == []
    assert client.decide(refund.id, Approve(arguments={"order": "9"}), by="alice").taken
    assert decide(client, read, True).status == "completed"
    assert shop.effects == ["refund 9"]
    assert [result.content.splitlines()[-1] for result in model.results[:2]] == ["k1", "refunded 9"]
    assert [denied.facts["gate"] for denied in records(client, read.run_id, "call_denied")] == ["validation"]


def test_a_server_killed_in_mid_call_leaves_the_call_in_doubt_and_is_reconnected(serve_real, shop):
    model = StrictModel(calls(("hang", {})))
    client = serve_real(shop.agent(model))
    request = pause(client)
    client.decide(request.id, True, by="alice")
    until(lambda: shop.effects)
    shop.kill()
    doubt = client.wait(request.run_id, timeout=PATIENCE).interrupt.pending
    assert (doubt.kind, shop.effects) == ("in_doubt", ["hang"])

    (shop.folder / "released").touch()
    shop.start()
    assert decide(client, doubt, True).status == "completed"
    assert (model.results[0].content, shop.effects) == ("finished", ["hang", "hang"])


def test_elicitation_is_a_question_that_outlasts_the_worker_and_may_be_declined(serve_real, shop):
    model = StrictModel(calls(("ship", {})))
    client = serve_real(shop.agent(model))
    first, second = (decide(client, pause(client), True).interrupt.pending for _ in range(2))
    assert (first.kind, first.prompt) == ("question", "Which carrier?")
    assert first.question.details == {"asked by": f"{shop.tools().label}, which calls itself 'shop'"}
    assert decide(client, second, Reject("not today")).status == "completed"
    assert (model.results[0].content, shop.effects) == ("not shipped: decline", [])

    client = serve_real(shop.agent(model))  # over stdio, the new child refuses the old one's state
    assert client.decide(first.id, Answer({"name": 3}), by="alice").outcome == "invalid"
    assert decide(client, first, Answer({"name": "DHL"})).status == "completed"
    assert (model.results[0].content, shop.effects) == ("shipped", ["ship DHL"])


@over_http
def test_an_error_after_a_question_does_not_repeat_the_call(serve_real, shop):
    model = StrictModel(calls(("charge", {})))
    client = serve_real(shop.agent(model))
    decide(client, decide(client, pause(client), True).interrupt.pending, Answer({"name": "DHL"}))
    assert shop.effects == ["charge"]
    assert "bad receipt address" in model.results[0].content


@over_http
def test_an_approval_does_not_follow_a_tool_to_another_server(serve_real, shop):
    model = StrictModel(calls(("orders_refund", {"order": "7"})))
    request = pause(serve_real(shop.agent(model)))
    elsewhere = MCPTools(url=shop.tools().url, headers={"x-shop-key": "production"})
    again = decide(serve_real(Agent("ops", model, tools=[elsewhere])), request, True).interrupt.pending
    assert (again.kind, again.id != request.id, shop.effects) == ("approval", True, [])


@over_http
def test_an_unanswered_question_fails_the_run(serve_real, shop):
    model = StrictModel(calls(("ship", {})))
    agent = Agent(
        "ops", model, tools=[shop.tools(approval=ApprovalPolicy(timeout=1))], confirm=lambda tool, arguments: True
    )
    client = serve_real(agent)
    assert ended(client, client.submit("ops", "go")).error.code == "human_input_timeout"
    assert shop.effects == []


@over_http
def test_all_usable_tools_are_offered_and_only_trusted_reads_go_unasked(serve_real, shop):
    model = StrictModel(calls(("whoami", {}), ("fail", {}), ("orders_refund", {"order": "7"}), ("hang", {})))
    own = mail_tool([], name="ship")
    agent = Agent("ops", model, tools=[own, shop.tools(trusted=True)], policy=Policy(deny_tools=["orders.refund"]))
    client = serve_real(agent)
    request = pause(client)
    assert request.tool_name == "hang"
    decide(client, request, False)
    assert "out of stock" in model.results[1].content
    assert [done.facts["status"] for done in records(client, request.run_id, "call_finished")] == ["success", "error"]
    assert "the policy does not allow" in model.results[2].content
    renamed = set(agent.tools) - {
        "ship",
        "whoami",
        "fail",
        "hang",
        "orders_refund",
        "charge",
        "season",
        "export",
        "locate",
    }
    assert sorted(name[:-9] for name in renamed) == ["a_b", "a_b", ("long" * 20)[:55], "ship"]
    assert agent.tools["ship"] is own


@over_http
def test_a_server_that_is_down_fails_a_known_call_plainly_and_delays_an_unknown_one(serve_real, shop, caplog):
    model = StrictModel(calls(("orders_refund", {"order": "7"})))
    client = serve_real(shop.agent(model))
    first, second = pause(client), pause(client)
    shop.kill()
    assert decide(client, first, True).status == "completed"
    assert "was not sent" in model.results[0].content

    client = serve_real(shop.agent(model))
    assert client.decide(second.id, True, by="alice").taken
    fresh = client.submit("ops", "go")
    until(lambda: "is put off: the MCP server" in caplog.text and records(client, fresh, "model_retry"))
    shop.start()
    assert ended(client, second.run_id).status == "completed"
    assert shop.effects == ["refund 7"]
    assert client.wait(fresh, timeout=PATIENCE).interrupted


@pytest.mark.parametrize(
    ("shop", "ttl", "announce", "seen"),
    [
        ("stdio", 600_000, True, True),
        ("http", 600_000, True, True),
        ("http", 0, False, True),
        ("http", 600_000, False, False),
    ],
    indirect=["shop"],
)
def test_a_list_is_kept_until_it_expires_or_a_change_is_announced(serve_real, shop, monkeypatch, ttl, announce, seen):
    async def call_and_hear(connection, name, arguments, *more, **options):
        """Over HTTP an announcement comes on a stream of its own, which the result may overtake."""
        began, result = time.monotonic(), await call(connection, name, arguments, *more, **options)
        await asyncio.to_thread(until, lambda: not arguments.get("announce") or connection._changed_at > began)
        return result

    call = Connection.call
    monkeypatch.setattr(Connection, "call", call_and_hear)
    (shop.folder / "ttl").write_text(str(ttl))
    start, finish = (calls(("season", {"sale": sale, "announce": announce})) for sale in (True, False))
    model = StrictModel(calls(("whoami", {})), start, finish)
    assert run(serve_real(shop.agent(model, trusted=True))).status == "completed"
    assert ["discount" in offered for offered in model.offered[:3]] == [False, False, seen]


@over_http
def test_a_large_result_is_read_or_said_to_be_too_large_and_is_never_in_doubt(serve_real, shop):
    model = StrictModel(calls(("export", {"size": 3_000_000}), ("export", {"size": 5_000_000})))
    assert run(serve_real(shop.agent(model, trusted=True))).status == "completed"
    assert len(model.results[0].content) == 3_000_000
    assert model.results[1].content.startswith("The tool ran, but its result cannot be kept")


@over_http
@pytest.mark.parametrize("path", ["/mcp", "/mcp/"], ids=["direct", "redirected"])
def test_a_call_carries_the_headers_that_its_schema_asks_for(serve_real, shop, path):
    model = StrictModel(calls(("locate", {"region": "Zürich ❤️"})))
    server = MCPTools(url=f"http://127.0.0.1:{shop.port}{path}", trusted=True)
    assert run(serve_real(Agent("ops", model, tools=[server]))).status == "completed"
    assert model.results[0].content == "Zürich ❤️"  # the server refuses a call whose header differs


@over_http
@pytest.mark.parametrize(("path", "status"), [("/mcp", 401), ("/mcp", 429), ("/mcp/", 403)])
def test_a_call_that_is_turned_away_is_not_in_doubt(serve_real, shop, path, status):
    model = StrictModel(calls(("orders_refund", {"order": "A1"})))
    client = serve_real(Agent("ops", model, tools=[MCPTools(url=f"http://127.0.0.1:{shop.port}{path}")]))
    request = pause(client)
    (shop.folder / "locked").write_text(str(status))
    decide(client, request, Approve())
    assert ended(client, request.run_id).status == "completed"
    assert (f"({status})" in model.results[0].content, shop.effects) == (True, [])


def test_a_missing_program_fails_the_run_and_is_named(serve_real, tmp_path):
    client = serve_real(Agent("ops", StrictModel(), tools=[MCPTools(command=f"{tmp_path}/absent --key hunter2")]))
    error = run(client).error
    assert "absent cannot be reached" in error.message
    assert "hunter2" not in error.message


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "either"),
        ({"command": " "}, "a program"),
        ({"url": "localhost:80"}, "http://"),
        ({"command": "shop", "headers": {"a": "b"}}, "headers= with url="),
        ({"command": "shop", "env": {"KEY": None}}, "must be text"),
        ({"command": "shop", "trusted": "no"}, "trusted"),
    ],
)
def test_a_wrong_declaration_says_what_is_wrong(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        MCPTools(**options)
