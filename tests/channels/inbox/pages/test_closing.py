"""Pages follow what becomes of a decision and of its request."""

from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_counted_vote_follows_the_request_to_its_end(site, tabs):
    action = site.open("deploy", service="api", version="2", regions=[])
    page = tabs(f"/requests/{action.id}")
    press(page, "Approve")
    expect(page.locator("#receipt")).to_contain_text("not settled yet")
    site.client.decide(action.id, False, by="bob")
    expect(page.locator("#receipt")).to_contain_text("Rejected by bob")
    expect(page.locator("#receipt")).not_to_contain_text("not settled yet")


def test_receipts_follow_a_worker_that_comes_up_later(site, rig, tabs, brief_wait_for_receipts):
    accepted, *chosen = site.open_turn("api", "db", "web")
    refused = site.open("deploy", service="api", version="2", regions=[])
    pages = [tabs(f"/requests/{action.id}") for action in (accepted, refused)]
    together = tabs("/selection?" + "&".join(f"request={action.id}" for action in chosen))
    with rig.no_worker():
        for page in pages:
            press(page, "Approve")
            expect(page.locator("#receipt")).to_contain_text("a worker will act on it")
        rig.alter_head(refused.run_id, lambda run: run["requests"][0]["terms"].update(approvers=["bob", "eve"]))
        press(together, "Approve 2")
        expect(together.get_by_text("0 of 2 taken")).to_be_visible()
    expect(pages[0].locator("#receipt")).to_contain_text("Your decision settled it")
    expect(pages[1].locator("#receipt")).to_contain_text("You may not decide this")
    expect(together.get_by_text("2 of 2 taken")).to_be_visible()

    # As after ten minutes, when a decision that is sent again would count anew.
    rig.redis.redis.delete(*rig.redis.redis.keys("*:receipt:*"))
    for page in (*pages, together):
        assert page.reload().request.method == "GET"
    expect(pages[0].locator("#receipt")).to_contain_text("Approved by alice")
    expect(pages[1].locator("#receipt")).to_contain_text("Your decision was stored")


def test_forms_notice_that_their_request_has_closed_and_keep_what_is_typed(site, tabs):
    site.rule(approval={"approvers": ["alice", "bob"], "max_grant": "1h"})
    action, other = site.migrate(), site.migrate("db")
    edit, confirm = tabs(f"/requests/{action.id}/edit"), tabs(f"/requests/{action.id}/edit")
    grant, both = tabs(f"/requests/{action.id}"), tabs(f"/selection?request={action.id}&request={other.id}")
    confirm.get_by_label("service").fill("web")
    press(confirm, "Review changes")
    grant.get_by_text("Also approve later calls").click()
    fields = [edit.get_by_label("service"), confirm.get_by_label("Note"), grant.get_by_label("Only where")]
    for field in (*fields, both.get_by_label("Note")):
        field.fill("half a thought")

    site.client.decide(action.id, False, by="bob")
    for field in fields:
        expect(field.page.locator("#banner")).to_contain_text("Rejected by bob")
        expect(field.page.locator("#banner")).to_be_in_viewport()
        expect(field.page.locator("main button.primary")).to_be_disabled()
        expect(field).to_have_value("half a thought")
        expect(field).to_be_focused()
    expect(both.locator("article").first).to_contain_text("Rejected by bob")
    expect(both.locator("#banner")).to_contain_text("1 of these 2")
    expect(both.get_by_label("Note")).to_have_value("half a thought")
    press(both, "Approve 2")
    expect(both.get_by_text("1 of 2 taken")).to_be_visible()


def test_an_overdue_request_looks_overdue_with_no_worker_up(site, rig, tabs):
    action = site.open("deploy", service="api", version="2", regions=[])
    paths = ("/", f"/runs/{action.run_id}", f"/requests/{action.id}", f"/requests/{action.id}/edit")
    pages = [tabs(path) for path in paths]
    with rig.no_worker():
        rig.alter_head(action.run_id, lambda run: run["requests"][0]["terms"].update(timeout=0.001))
        press(pages[0], "1 changed")
        for page in pages:
            expect(page.locator("main")).to_contain_text("Overdue")
        expect(pages[2].get_by_role("button", name="Approve", exact=True)).to_be_disabled()


def test_an_update_leaves_a_selection_and_the_focus_and_can_be_held_back(site, tabs):
    action = site.open("deploy", service="api", version="2", regions=[])
    page = tabs(f"/runs/{action.run_id}")
    page.evaluate("addEventListener('live-update', (event) => window.hold && event.preventDefault())")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.timeline'))")
    site.client.decide(action.id, True, by="bob")
    expect(page.locator("#audit")).to_contain_text(f"{len(site.client.journal(action.run_id))} records")
    assert "started" in page.evaluate("getSelection().toString()")

    page.evaluate("window.hold = true; getSelection().removeAllRanges()")
    link = page.get_by_role("link", name="Deploy to production?")
    link.focus()
    for _ in range(2):
        with page.expect_response(lambda response: response.status == 304):
            pass
    expect(page.locator(".timeline")).not_to_contain_text("bob says approve")
    page.evaluate("window.hold = false")
    expect(page.locator(".timeline")).to_contain_text("bob says approve")
    expect(link).to_be_focused()


def test_a_hidden_tab_asks_nothing_and_catches_up_when_it_is_shown(site, tabs):
    action = site.open(service="api", replicas=2)
    hidden, shown = tabs(f"/requests/{action.id}"), tabs(f"/requests/{action.id}")
    hide = """(value) => { Object.defineProperty(document, 'hidden', {value, configurable: true});
        document.dispatchEvent(new Event('visibilitychange')); }"""

    def wait_some_polls():
        for _ in range(3):
            with shown.expect_response("**/requests/*"):
                pass

    hidden.evaluate(hide, True)
    wait_some_polls()
    asked = []
    hidden.on("request", lambda request: asked.append(request))
    site.client.decide(action.id, False, by="bob")
    wait_some_polls()
    assert asked == []
    hidden.evaluate(hide, False)
    expect(hidden.locator("#status")).to_contain_text("Rejected")
