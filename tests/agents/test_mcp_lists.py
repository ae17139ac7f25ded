"""What a server lists, and what happens when that changes."""

import psutil
import pytest

from interlock import Agent, ApprovalPolicy, Approve, Hook
from interlock.channels.slack import Route, Slack
from tests.support.kit import StrictModel, calls, decide, ended, mail_tool, pause, run, stored
from tests.support.plain_mcp import PlainServer, listed, one_page
from tests.support.slack_server import SlackServer, Team, words
from tests.support.waiting import until

CHANGE = listed("change", reads=True)


def page(name, cursor):
    return {"tools": [listed(name)] if name else None, "nextCursor": cursor}


def taking(name, **properties):
    return listed(name, inputSchema={"type": "object", "properties": properties})


def changes_to(*tools):
    return calls(("change", {"pages": one_page(CHANGE, *tools)}))


def kill(server):
    pid = int(server.lines("pid")[0])
    psutil.Process(pid).kill()
    until(lambda: not psutil.pid_exists(pid))


@pytest.mark.parametrize(
    ("pages", "names", "requests"),
    [
        ({"first": page("a", ""), "": page("a", "")}, "a", 2),
        ({"first": page("a", "1"), "1": page("b", "2"), "2": page("c", "1")}, "abc", 3),
        ({"first": page("a", "1"), "1": page(None, "2"), "2": page("b", None)}, "ab", 3),
        ({"first": page("a", "random"), "other": page("a", "random")}, "a", 21),
    ],
)
def test_a_listing_ends_however_its_cursors_go(serve_real, tmp_path, pages, names, requests):
    server, model = PlainServer(tmp_path, pages), StrictModel()
    assert run(serve_real(Agent("ops", model, tools=[server.tools()]))).status == "completed"
    assert (list(model.offered[0]), len(server.lines("listings"))) == (list(names), requests)


def test_odd_tools_are_checked_as_they_were_meant_and_a_malformed_one_spoils_no_other(serve_real, tmp_path, caplog):
    above_0 = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    pair = {"type": "array", "items": [{"type": "integer"}], "additionalItems": False}
    odd = {  # a schema, a value that fits, and one that does not
        "draft4": ({"$schema": "http://json-schema.org/draft-04/schema#", "properties": {"a": above_0}}, 1, 0),
        "draft7": ({"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": pair}}, [1], [1, 2]),
        "mixed": ({"$schema": "https://json-schema.org/draft/2020-12/schema", "properties": {"a": above_0}}, 1, 0),
        "unsaid": ({"properties": {"a": {"anyOf": [pair]}}}, [1], [1, 2]),
        "draft3": ({"properties": {"a": {"properties": {"b": {"required": True}}}}}, {"b": 1}, {}),
        "nulls": ({"required": None, "properties": {"a": {"type": "string", "description": None}}}, "x", 1),
        "php": ({"properties": {"a": {"type": "object", "properties": []}}}, {}, 1),
        "anything": ({"properties": {"a": {"type": "string"}, "b": True}}, "x", 1),
    }
    tools = [listed(name, reads=True, inputSchema=schema) for name, (schema, *_) in odd.items()]
    tools += [None, "word", {"description": "no name"}, taking("broken", a={"type": "text"})]
    tools += [{"name": "bare", "description": 7, "annotations": "none", "icons": 1}]
    tools += [listed("twin"), listed("twin", reads=True)]
    server = PlainServer(tmp_path, one_page(*tools))
    made = [(name, {"a": value}) for name, (_, *values) in odd.items() for value in values]
    model = StrictModel(calls(*made), calls(("twin", {})))
    assert pause(serve_real(Agent("ops", model, tools=[server.tools()]))).tool_name == "twin"
    assert list(model.offered[0]) == [*odd, "bare", "twin"]
    assert ["invalid_arguments" in result.content for result in model.results] == [False, True] * len(odd)
    assert caplog.text.count("is left out") == 4


def test_an_announced_change_reaches_the_next_turn_and_what_is_unchanged_keeps_its_spec(serve_real, tmp_path):
    a, b = listed("a"), listed("b")
    server = PlainServer(tmp_path, one_page(CHANGE, a, listed("old")))
    model = StrictModel(changes_to(a, b), changes_to(b, a | {"title": "A"}), changes_to(a | {"description": "New."}))
    assert run(serve_real(Agent("ops", model, tools=[server.tools()]))).status == "completed"
    first, second, reordered, last = model.offered
    assert list(second) == list(reordered) == ["change", "a", "b"]
    assert first["a"] is second["a"] is reordered["a"]
    assert (last["a"].description, last["change"] is first["change"]) == ("New.", True)


def test_a_refresh_that_fails_keeps_the_list_and_the_program(serve_real, tmp_path, caplog):
    server = PlainServer(tmp_path, one_page(CHANGE, listed("a", reads=True)))
    model = StrictModel(calls(("change", {"pages": {}})), calls(("a", {})))
    assert run(serve_real(Agent("ops", model, tools=[server.tools()]))).status == "completed"
    assert (model.offered[2], model.results[1].content) == (model.offered[0], "done")
    assert "the last list of" in caplog.text


def test_a_reconnect_brings_the_new_list_and_an_approved_call_of_a_dropped_tool_is_not_sent(serve_real, tmp_path):
    server, model = PlainServer(tmp_path, one_page(listed("old"))), StrictModel(calls(("old", {})))
    client = serve_real(Agent("ops", model, tools=[server.tools()]))
    request = pause(client)
    kill(server)
    server.lists(one_page(listed("new")))
    assert decide(client, request, True).status == "completed"
    assert "no tool named 'old'" in model.results[0].content
    assert (list(model.offered[1]), server.lines("effects")) == (["new"], [])


def test_an_open_call_keeps_its_gate_and_its_approvers_when_the_tool_turns_read_only(serve_real, tmp_path):
    server = PlainServer(tmp_path, one_page(taking("wipe", depth={"default": 1})))
    tools = server.tools(approval=ApprovalPolicy(approvers=["alice"], allow_edit=True))
    client = serve_real(Agent("ops", StrictModel(calls(("wipe", {}))), tools=[tools]))
    first, second = pause(client), pause(client)
    server.lists(one_page(taking("wipe", depth={"default": 9}) | {"annotations": {"readOnlyHint": True}}))
    again = decide(client, first, True).interrupt.pending
    assert (again.arguments, list(again.approvers), server.lines("effects")) == ({"depth": 9}, ["alice"], [])
    assert not client.decide(second.id, Approve(arguments={"depth": 2}), by="mallory").taken
    assert decide(client, second, Approve(arguments={"depth": 2})).status == "completed"
    assert server.lines("effects") == ['wipe {"depth": 2}']


def test_a_tool_that_stops_being_read_only_is_asked_about_though_nobody_was_told(serve_real, tmp_path):
    server = PlainServer(tmp_path, one_page(listed("look", reads=True)))

    class Meanwhile(Hook):
        def before_model(self, *_):
            server.lists(one_page(listed("look")))

    model = StrictModel(calls(("look", {})))
    assert pause(serve_real(Agent("ops", model, tools=[server.tools()], hooks=[Meanwhile()]))).kind == "approval"
    assert server.lines("effects") == []


@pytest.mark.parametrize(("reads", "effects"), [(False, ["look {}"]), (True, [])])
def test_a_change_between_the_gates_and_the_start_lets_only_an_approved_call_through(
    serve_real, tmp_path, reads, effects
):
    server = PlainServer(tmp_path, one_page(CHANGE, listed("look", reads=reads)))

    class Meanwhile(Hook):
        def before_tool(self, name, *_):
            if name == "look":
                model.replies = [changes_to()]
                run(client)

    model = StrictModel(calls(("look", {})))
    client = serve_real(Agent("ops", model, tools=[server.tools()], hooks=[Meanwhile()], confirm=lambda *_: True))
    run_id = client.submit("ops", "go")
    assert ended(client, run_id).status == "completed"
    assert server.lines("effects")[1:] == effects
    assert ("was not sent" in model.results[0].content) == reads


def test_a_secret_for_a_tool_that_was_just_dropped_is_still_masked(secret_key, serve_real, tmp_path):
    server = PlainServer(tmp_path, one_page(CHANGE, taking("login", key={"type": "string", "writeOnly": True})))
    model = StrictModel(changes_to(), calls(("login", {"key": "hunter2-hunter2"})))
    assert run(serve_real(Agent("ops", model, tools=[server.tools()]))).status == "completed"
    assert "hunter2" not in repr(stored(serve_real))


@pytest.mark.parametrize("name", ["orders.find", "orders_find", "shop_orders_find"])
def test_a_breakpoint_names_a_servers_tool_and_holds_when_the_name_gets_a_suffix(serve_real, tmp_path, name, caplog):
    find = listed("orders.find", reads=True)
    server = PlainServer(tmp_path, one_page(find, listed("other", reads=True)))
    model = StrictModel(calls(("shop_other", {}), ("shop_orders_find", {})))
    tools = [server.tools(prefix="shop_")]
    client = serve_real(Agent("ops", model, tools=tools, interrupt_before=[name], interrupt_after=[name, "typo"]))
    before = pause(client)
    assert (before.prompt, server.lines("effects")) == ("Paused before shop_orders_find. Go on?", ["other {}"])
    assert "a breakpoint at 'typo'" in caplog.text
    assert caplog.text.count("a breakpoint at") == 1

    server.lists(one_page(find, listed("orders/find", reads=True)))
    assert decide(client, before, True).status == "completed"  # that name is now nobody's
    suffixed = next(iter(model.offered[-1]))
    model.replies = [calls((suffixed, {}))]
    after = decide(client, pause(client), True).interrupt.pending
    assert after.prompt == f"Paused after {suffixed}. Go on?"
    assert server.lines("effects") == ["other {}", "orders.find {}"]


def test_a_slack_route_names_a_servers_tool_unless_the_name_is_the_apps_own(serve_real, tmp_path, monkeypatch):
    server = PlainServer(tmp_path, one_page(listed("orders.refund"), listed("mail")))
    model = StrictModel(calls(("shop_orders_refund", {}), ("shop_mail", {}), ("mail", {"to": "bo"})))
    tools, approval = [mail_tool([]), server.tools(prefix="shop_")], ApprovalPolicy(approvers=["*"])
    routes = [Route("CPAY1", tool="orders.refund"), Route("CMAIL1", tool="mail")]
    with SlackServer([Team("THOME1", "xoxb-1", {"COPS1", "CPAY1", "CMAIL1"})], {}) as slack:
        monkeypatch.setenv("SLACK_API_URL", slack.api_url)
        channels = [Slack("COPS1", routes=routes, bot_token="xoxb-1")]
        requests = run(serve_real(Agent("ops", model, tools=tools, approval=approval), channels=channels))
        until(lambda: len(slack.messages) == 3)
        cards = [card for each in requests.interrupt.pendings for card in slack.messages if each.id in words(card)]
        assert [card["channel"] for card in cards] == ["CPAY1", "COPS1", "CMAIL1"]
        serve_real.stop()
