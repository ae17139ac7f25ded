"""What a gateway's callers get of an MCP server behind it."""

import sys
from base64 import b64encode

import pytest

from interlock import Answer, MCPTools
from interlock.guardrails import ForbiddenTerms, RedactPII
from tests.gateway.mcp.kit import NEW, OLD, text_of, wire
from tests.support import files
from tests.support.kit import PATIENCE
from tests.support.mcp_shop import Shop
from tests.support.plain_mcp import PlainServer, listed, one_page
from tests.support.waiting import until

PNG = b64encode(files.PNG.data).decode()
TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
REPORT = {
    "name": "report",
    "title": "Sales 📈",
    "description": "Reports.",
    "inputSchema": {"type": "object", "properties": {"result": {"type": "object"}, "anything": True}},
    "outputSchema": TOTAL,
    "annotations": {"readOnlyHint": True, "openWorldHint": False, "title": "Sales"},
}
BLOCKS = [
    {"type": "text", "text": "first", "annotations": {"audience": ["user"]}},
    {"type": "image", "data": PNG, "mimeType": "image/png"},
    {"type": "text", "text": "long " * 30_000},
    {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"},
    {"type": "resource_link", "uri": "file:///a", "name": "a"},
    {"type": "resource", "resource": {"uri": "file:///b", "text": "inside"}},
]


def reaching(site, way, mode):
    caller = getattr(site, way)(mode)
    until(caller.tools)
    return caller


@pytest.mark.parametrize(("way", "mode"), [("over_http", OLD), ("over_http", NEW), ("over_stdio", OLD)])
def test_listings_results_and_changes_pass_through(site, tmp_path, way, mode):
    odd = listed("odd", title=3, outputSchema={"type": "nonsense"}, annotations={"readOnlyHint": "true"})
    caller = reaching(site(PlainServer(tmp_path, one_page(REPORT, odd)).tools()), way, mode)
    assert wire(caller.tools()["report"]) == REPORT
    assert wire(caller.tools()["odd"]).keys() == {"name", "inputSchema", "annotations"}

    sent = {"content": BLOCKS, "structuredContent": {"total": 3, "chart": PNG}, "isError": False}
    assert wire(caller.call("report", result=sent)).items() >= sent.items()
    failed = {"content": [], "isError": True}
    assert wire(caller.call("report", result=failed)).items() >= failed.items()
    bare = caller.call("report")
    assert bare.is_error and text_of(bare).startswith("done\n[The call has run")

    with caller.listening():
        caller.call("report", pages=one_page(listed("newcomer")))
        until(lambda: caller.changes)
    assert list(caller.tools()) == ["newcomer"]


def test_a_tool_that_is_announced_to_write_no_longer_runs_unasked(site, tmp_path):
    upstream = PlainServer(tmp_path, one_page(listed("look", reads=True)))
    caller = reaching(site(upstream.tools(), hold=0.5), "over_http", NEW)
    until(lambda: not caller.call("look", pages=one_page(listed("look"))).is_error)
    assert caller.call("look").is_error
    assert len(upstream.lines("effects")) == 1


def test_nothing_gets_past_a_guardrail_in_blocks_or_structured_content(site, tmp_path):
    upstream = PlainServer(tmp_path, one_page(REPORT)).tools()
    caller = reaching(
        site(upstream, tool_result_guardrails=[RedactPII(), ForbiddenTerms(["swordfish"])]), "over_http", NEW
    )
    for secret, withheld in (("ann@example.com", False), ("swordfish", True)):
        encoded = b64encode(secret.encode()).decode()
        blob = {"type": "resource", "resource": {"uri": "file:///c", "mimeType": "text/plain", "blob": encoded}}
        for sent in (
            {"content": [*BLOCKS[:2], blob], "structuredContent": {"total": 1}},
            {"content": BLOCKS[:2], "structuredContent": {"total": 1, "by": secret}},
        ):
            result = caller.call("report", result=sent)
            assert (result.is_error, "first" in text_of(result)) == (withheld, not withheld)
            assert not any(each in str(wire(result)) for each in ("ann@example.com", encoded, PNG))


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_progress_reaches_the_caller_and_a_question_a_person(site, tmp_path, request, transport):
    shop = Shop(tmp_path, transport)
    shop.start()
    request.addfinalizer(shop.stop)
    site = site(shop.tools(trusted=True))
    caller = reaching(site, "over_http", NEW)
    waiting = caller.start("hang")
    site.decide(True)
    until(lambda: "packing (1/2)" in dict(caller.progress).values())
    waiting.cancel()

    waiting = caller.start("ship")
    site.decide(True)
    question = until(lambda: [each for each in site.client.pending() if each.kind == "question"])[0]
    site.client.decide(question.id, Answer({"name": "DHL"}), by="ann")
    assert waiting.result(PATIENCE).structured_content == {"result": "shipped"}


def test_a_server_that_is_down_blocks_its_calls_with_a_reason(site):
    result = site(MCPTools(command=[sys.executable, "-c", "pass"])).over_http().call("anything")
    assert result.is_error and "cannot be reached" in text_of(result)
