"""A page shows only what is still there, to the person whom it names."""

from playwright.sync_api import expect

from interlock import Retention
from tests.channels.inbox.conftest import Site


def test_a_tab_says_that_the_account_has_changed_and_decides_nothing(site, tabs):
    action, elsewhere = site.open(service="api", replicas=2), Site(site.fleet, site.url)
    theirs = elsewhere.open(service="payroll", replicas=2)
    inbox, request, forced = tabs("/"), tabs(f"/requests/{action.id}"), tabs(f"/requests/{action.id}")
    request.get_by_label("Note").fill("half a thought")
    for person, tenant in (("alice", elsewhere.tenant), ("bob", site.tenant)):
        tabs.sign_in(person, tenant=tenant)
        for page in (inbox, request):
            expect(page.get_by_role("alert")).to_contain_text(f"now signed in as {person} · {tenant}")
            expect(page.locator("main")).to_be_hidden()
        assert theirs.id not in inbox.content()
    forced.evaluate("""() => { const form = document.querySelector('main form');
        form.insertAdjacentHTML('beforeend', '<input name=verdict value=approve>'); form.submit(); }""")
    expect(forced.get_by_role("heading", name="Forbidden")).to_be_visible()
    assert site.is_open(action)

    tabs.sign_in()
    expect(request.get_by_label("Note")).to_have_value("half a thought")
    request.get_by_role("button", name="Approve", exact=True).click()
    expect(request.locator("#receipt")).to_contain_text("settled it")
    assert site.settlement(action).by == ("alice",)
    tabs.sign_in("bob")
    request.get_by_role("link", name="Open it with that account").click()
    expect(request.locator("#receipt")).to_contain_text("Sent under another sign-in")


def test_the_pages_of_an_erased_run_drop_its_data(site, tabs):
    ended, action = site.open(service="payroll", replicas=1), site.open(service="payroll", replicas=2)
    site.client.cancel(ended.run_id)
    paths = [f"/runs/{ended.run_id}", f"/requests/{ended.id}", f"/runs/{action.run_id}"]
    pages = [tabs(path) for path in (*paths, f"/requests/{action.id}/edit", f"/selection?request={action.id}")]
    site.client.tenants.erase(site.tenant, user="carol")
    for page in pages:
        expect(page.locator("main")).to_contain_text("erased")
        expect(page.get_by_role("alert")).to_contain_text("is gone")
        assert "payroll" not in page.content()


def test_erasing_a_tenant_clears_its_open_pages(site, tabs):
    page = tabs(f"/runs/{site.open(service='payroll', replicas=2).run_id}")
    site.client.tenants.erase(site.tenant)
    expect(page.get_by_role("alert")).to_contain_text("signed out")
    expect(page.locator("main")).to_be_hidden()


def test_text_that_retention_removed_says_so(site, rig, tabs):
    action = site.open("ask", form="review", text="payroll")
    site.client.decide(action.id, True, by="bob")
    site.output(action)
    run, request = tabs(f"/runs/{action.run_id}"), tabs(f"/requests/{action.id}")
    with rig.no_worker():
        rig.start_worker(retention=Retention(payloads=0.001))
        try:
            expect(run.locator("#answer")).to_contain_text("removed by retention")
        finally:
            rig.worker.stop()
    expect(run.locator(".timeline .input")).to_contain_text("removed by retention")
    expect(run.locator("#audit")).to_contain_text("Intact")
    expect(request.get_by_role("heading", level=1)).to_contain_text("removed by retention")
    assert "payroll" not in run.content() + request.content()
    assert "removed by retention" in site.command("show", action.run_id).stdout
    assert site.api().get(f"/requests/{action.id}").json()["action"]["text_removed"]


OFF_SCREEN = """() => [...document.querySelectorAll('header *, main *')].filter((each) => {
    const box = each.getBoundingClientRect();
    return box.width && !each.closest('.brief') && (box.left < 0 || box.right > 320.5);
}).map((each) => each.outerHTML.slice(0, 80))"""


def test_a_narrow_phone_shows_everything_and_who_is_signed_in(site, tabs):
    person = "alexandra.featherstonehaugh@engineering.example.com"
    tabs.sign_in(person)
    action = site.open("deploy", service="x" * 200, version="2", regions=["eu"])
    page = tabs("/")
    page.set_viewport_size({"width": 320, "height": 600})
    request = f"/requests/{action.id}"
    for path in ("/", "/runs", "/grants", request, f"{request}/edit", f"/runs/{action.run_id}", "/runs/none"):
        page.goto(site.url + path)
        assert page.evaluate(OFF_SCREEN) == [], path
        expect(page.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)
        expect(page.locator("header").get_by_text(person)).to_be_in_viewport(ratio=1)


def test_unknown_paths_and_wrong_methods_give_a_browser_a_page_and_a_program_json(site, tabs, stranger):
    page = tabs("/")
    for path, status in (("/nowhere", 404), ("/static/none.css", 404), ("/v1x", 404), ("/sign-out", 405)):
        assert page.goto(site.url + path).status == status
        expect(page.get_by_role("link", name="Go to the inbox")).to_be_visible()
        assert stranger.get(path).json()["code"] == "unknown_route"
    for path in ("/v1", "/v1/nowhere", "/v1/decisions", "/mcp", "/mcp/none/such"):
        assert page.goto(site.url + path).headers["content-type"].startswith("application/json"), path
