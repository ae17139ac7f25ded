"""Reaching any request or run by clicks, and lists that hold still."""

import json
import re
from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from interlock import Agent, ApprovalPolicy, Approve, Grant, Person, Scope
from interlock.cli.process.web_server import WebServer
from tests.channels.inbox.conftest import Visitor
from tests.channels.inbox.test_browser import browser, page, sign_in  # noqa: F401
from tests.channels.web.served import PLAIN_HTTP
from tests.support.kit import StrictModel, calls, decide, mail_tool, mails, pause

# ruff: noqa: F811


def listed(response):
    return re.findall(r'class="title" id="(\w+)"', response.text)


def test_every_request_and_run_is_reached_by_clicks_and_counted(site, page):
    scope = Scope(site.tenant, "carol")
    texts = [json.dumps(["scale", {"service": f"ORD-{7000 + n}", "replicas": 1}]) for n in range(52)]
    for run_id in [site.client.submit("ops", text, scope=scope) for text in texts]:
        site.client.wait(run_id, timeout=30)
    doubt, titles = site.open("charge"), page.locator(".title")
    sign_in(site, page)
    expect(page.locator("#count")).to_have_text("53 waiting, calls in doubt, then oldest first")
    expect(titles.first).to_have_id(doubt.id)
    page.get_by_role("link", name="Next page").click()
    expect(titles).to_have_count(3)

    page.get_by_role("searchbox").fill(" ord-7051 ")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("1 found")
    titles.click()
    page.get_by_role("button", name="Approve", exact=True).click()
    page.get_by_role("link", name="Inbox", exact=True).click()
    page.get_by_role("link", name="Decided by me").click()
    expect(page.locator("#rows li")).to_have_text(re.compile("Approved.*ORD-7051.*By alice via inbox", re.DOTALL))

    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("#count")).to_have_text("53 runs, newest first")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".about").last).to_contain_text("ORD-7000")
    page.get_by_text("Filters").click()
    page.get_by_label("Status").select_option("completed")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".about")).to_contain_text("ORD-7051")
    titles.click()
    page.locator("#requests").get_by_role("link", name="scale").click()
    expect(page.locator("#status")).to_contain_text("Approved")


@pytest.mark.parametrize("width", [1000, 320])
def test_an_update_moves_nothing_and_takes_neither_focus_nor_ticks(site, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    first, second = site.open_turn("api", "db")
    sign_in(site, page)
    tick = page.locator(f"#pick-{second.id}")
    tick.check()
    element, place = tick.element_handle(), tick.bounding_box()
    site.client.decide(first.id, False, by="bob")
    doubt = site.open("charge")
    expect(page.locator("#news")).to_have_text("1 new, 1 changed")
    expect(page.locator("#count")).to_contain_text("calls in doubt")
    assert element.bounding_box() == place
    assert element.evaluate("box => box === document.activeElement && box.checked")
    assert page.evaluate("document.querySelector('main').scrollWidth") <= width

    site.open(service="web", replicas=1)
    page.get_by_role("button", name="2 new, 1 changed").click()
    expect(page.locator(f"#{doubt.id}")).to_be_focused()
    expect(page.locator(f"#{first.id}")).to_have_count(0)
    expect(tick).to_be_checked()


def test_a_revoke_button_stays_under_the_pointer_when_another_grant_ends(site, page):
    site.rule(approval={"approvers": ["alice"], "max_grant": "1h"})
    for action in [site.migrate(service) for service in ("api", "db")]:
        site.client.decide(action.id, Approve(grant=Grant(600)), by="alice")
    sign_in(site, page, "/grants")
    buttons = page.get_by_role("button", name="Revoke")
    place = buttons.last.bounding_box()
    site.client.grants.revoke(buttons.first.get_attribute("value"), by="alice")
    expect(page.locator("#news")).to_have_text("1 changed")
    assert buttons.last.bounding_box() == place
    page.locator("#news").click()
    expect(buttons).to_have_count(1)


def test_a_time_is_typed_in_the_zone_in_which_pages_show_it(site, browser):
    action = site.open(service="api", replicas=1)
    opened = datetime.fromtimestamp(action.opened_at, timezone(timedelta(hours=9)))
    with browser.new_page(timezone_id="Asia/Tokyo") as page:
        sign_in(site, page)
        page.get_by_text("Filters").click()
        for minutes, count in ((0, "1 found"), (1, "0 found")):
            page.get_by_label("Opened since").fill(f"{opened + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}")
            page.get_by_role("button", name="Apply").click()
            expect(page.locator("#count")).to_have_text(count)


def test_a_pasted_id_or_link_leads_to_its_page_only_within_reach(site, alice):
    action = site.open(service="api", replicas=1)
    link = f" <{site.url}/requests/{action.id.upper()}?x=1>\n"
    assert alice.get("/", params={"q": link}).url.path == f"/requests/{action.id}"
    assert alice.get("/history", params={"q": action.run_id}).url.path == f"/runs/{action.run_id}"
    only = site.client.tokens.create("bob", rights=["read"], tenant=site.tenant, only=["careful"])
    for token in (site.token(tenant="elsewhere"), only):
        alice.sign_in(token.secret)
        for path in ("/", "/runs"):
            assert "Nothing matches" in alice.get(path, params={"q": link}).text
            assert re.search(r">0 (waiting|runs)<", alice.get(path).text)


def test_waiting_for_me_follows_the_token_and_my_votes(site, alice):
    for_operators = site.open(service="api", replicas=1)
    pair = site.open("deploy", service="api", version="2", regions=[])
    assert listed(alice.get("/?mine=1")) == [for_operators.id, pair.id]
    alice.decide(pair, "approve")
    assert listed(alice.get("/?mine=1")) == [for_operators.id]
    for rights, expected in ((["read", "decide"], [pair.id]), (["read"], [])):
        alice.sign_in(site.token("bob", rights).secret)
        assert listed(alice.get("/?mine=1")) == expected
    assert [each["id"] for each in site.api().get("/requests?kind=approval&user=Carol&limit=1").json()] == [
        for_operators.id
    ]


def test_what_cannot_be_a_filter_is_refused_by_name_and_a_search_stays_text(alice):
    for path, says in {
        "/?kind=urgent": "kind must be one of",
        "/runs?status=done": "status must be one of",
        "/history?time=yesterday": "time must be written",
        "/?time=2030-01-01&zone=1e9": "time must be written",
        "/?after=next": "no place in this list",
        "/runs?after=next": "no place in this list",
        "/?q=" + "a+" * 17: "at most 16 words",
    }.items():
        response = alice.get(path)
        assert (response.status_code, says in response.text) == (400, True), path
    for path in ("/", "/runs", "/history"):
        response = alice.get(path, params=dict.fromkeys(("q", "user", "agent"), '"><b>❤️\0') | {"time": "9999-01-01"})
        assert response.is_success
        assert '"><b>❤' not in response.text
        assert 'value="&#34;&gt;&lt;b&gt;❤️' in response.text


def test_parents_children_and_requests_link_to_each_other(serve):
    child = Agent("child", StrictModel(mails("ann")), tools=[mail_tool([])])
    client = serve(Agent("ops", StrictModel(calls(("child", {"input": "go"}))), tools=[child.as_tool("Helps.")]))
    action, server = pause(client), WebServer(serve.app, "127.0.0.1", 0)
    decide(client, action, True)
    request, run, root = f"/requests/{action.id}", f"/runs/{action.run_id}", f"/runs/{action.root_run_id}"
    with server.running(), Visitor(base_url=server.url, follow_redirects=True, **PLAIN_HTTP) as visitor:
        visitor.sign_in(client.tokens.create("alice", rights=["read"]).secret)
        for source, targets in {root: [run], run: [root, request], request: [run, root]}.items():
            assert set(targets) <= set(re.findall(r'href="(.*?)"', visitor.get(source).text)), source


def test_my_groups_come_from_the_people_lookup_and_its_failure_hides_no_other_list(serve):
    class Directory:
        def __init__(self):
            self.people = {"alice": Person(groups=["SRE"])}

        def person(self, name):
            return self.people[name]

        name_of_slack_user = None

    directory, tool = Directory(), mail_tool([], approval=ApprovalPolicy(["group:sre"]))
    client = serve(Agent("ops", StrictModel(mails("ann")), tools=[tool]), people=directory)
    action, server = pause(client), WebServer(serve.app, "127.0.0.1", 0)
    with server.running(), Visitor(base_url=server.url, follow_redirects=True, **PLAIN_HTTP) as visitor:
        visitor.sign_in(client.tokens.create("alice", rights=["read", "decide"]).secret)
        assert listed(visitor.get("/?mine=1")) == [action.id]
        directory.people.clear()
        assert "The people lookup failed" in visitor.get("/?mine=1").text
        assert listed(visitor.get("/")) == [action.id]
