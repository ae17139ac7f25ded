"""What the inbox says while Redis is away."""

from playwright.sync_api import expect

from tests.support.waiting import until


def test_pages_name_redis_recover_and_send_nothing_when_reloaded(site, rig, tabs):
    action = site.open(service="api", replicas=2)
    path = f"/requests/{action.id}"
    watching, unwarned = tabs(path), tabs(path)
    others = [tabs(each) for each in ("/", f"{path}/edit")]
    unwarned.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    watching.get_by_label("Reason").fill("half a thought")
    with rig.no_redis():
        for page in (watching, *others):
            expect(page.get_by_role("alert")).to_contain_text("Redis is not answering")
        for place in ("0", "document.body.scrollHeight"):
            watching.evaluate(f"scrollTo(0, {place})")
            expect(watching.get_by_role("alert")).to_be_in_viewport(ratio=1)
        watching.get_by_label("Reason").press("Enter")
        expect(watching.get_by_role("alert")).to_contain_text("Nothing was sent")

        unwarned.evaluate("document.querySelector('main form').submit()")
        expect(unwarned.locator("main")).to_contain_text("whether it was stored")
        assert unwarned.reload().request.method == "GET"
        arriving = tabs("/runs")
        expect(arriving.locator("main")).to_contain_text("Redis is not answering")
        expect(arriving.locator("main")).not_to_contain_text("decision")

    expect(arriving.get_by_role("heading", name="Runs")).to_be_visible()
    expect(unwarned.locator("#receipt")).to_contain_text("Your decision was not stored")
    expect(watching.get_by_role("alert")).to_have_count(0)
    expect(watching.get_by_label("Reason")).to_have_value("half a thought")
    assert site.is_open(action)


def test_a_decision_that_was_stored_just_before_an_outage_is_found_after_it(site, rig, tabs):
    action = site.open(service="api", replicas=2)
    page = tabs(f"/requests/{action.id}")
    receipts = len(rig.redis.redis.keys("*:receipt:*"))
    with rig.no_worker():
        page.get_by_role("button", name="Approve", exact=True).click(no_wait_after=True)
        until(lambda: len(rig.redis.redis.keys("*:receipt:*")) > receipts)
        rig.redis.kill()
        try:
            expect(page.locator("main")).to_contain_text("whether it was stored")
        finally:
            rig.redis.start()
        expect(page.locator("#receipt")).to_contain_text("the decision is stored")
    expect(page.locator("#receipt")).to_contain_text("Your decision settled it")


def test_without_scripts_the_error_page_asks_for_its_own_address_again(site, rig, alice):
    action = site.open(service="api", replicas=2)
    form = alice.get(f"/requests/{action.id}")
    with rig.no_redis():
        page = alice.submit(form, verdict="approve")
    assert (page.status_code, page.request.method) == (503, "GET")
    assert f'http-equiv="refresh" content="5; url={page.url.raw_path.decode()}"' in page.text
    assert "Your decision was not stored" in until(lambda: (again := alice.get(page.url)).is_success and again.text)


def test_a_redis_that_refuses_writes_is_named_with_its_cause(site, rig, tabs):
    action = site.open(service="api", replicas=2)
    page = tabs(f"/requests/{action.id}")
    rig.redis.redis.config_set("maxmemory", 1)
    try:
        page.get_by_role("button", name="Approve", exact=True).click()
        expect(page.locator("main")).to_contain_text("Redis is full")
    finally:
        rig.redis.redis.config_set("maxmemory", 0)
    page.get_by_role("link", name="See whether it was stored").click()
    expect(page.locator("#receipt")).to_contain_text("Your decision was not stored")
