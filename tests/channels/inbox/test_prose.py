"""Prose in Chromium."""

from playwright.sync_api import expect

from tests.channels.inbox.test_browser import browser, page, sign_in  # noqa: F401

PERSIAN = "می\u200cروم"
TEXT = (
    f"⚠️ Is **this** right?\r\n\r\n{PERSIAN}\r\n\r\n- `one`\r\n- [bank.example](https://other.example/a)\r\n\r\n"
    "<img src=x> ![chart](https://other.example/b.png) [run](javascript:alert(1)) \u202eend"
)


def test_prose_reads_as_prose_and_does_nothing_while_arguments_stay_strict(site, page):  # noqa: F811
    action = site.open("discuss", text=TEXT)
    sign_in(site, page)
    page.get_by_role("link", name="⚠️ Is this right?").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("⚠️ Is this right?")
    expect(page.locator(".values")).to_contain_text("⚠\\ufe0f Is **this** right?\\u000d")
    page.get_by_label("❤️ Yes").check()
    page.get_by_role("button", name="Answer").click()
    expect(page.locator("#answer")).to_contain_text("❤️ Yes")

    site.output(action)
    page.goto(f"{site.url}/runs/{action.run_id}")
    answer = page.locator("#answer")
    expect(answer.locator("strong")).to_have_text("this")
    expect(answer.get_by_role("listitem")).to_have_text(["one", "bank.example (https://other.example/a)"])
    expect(answer.get_by_text(PERSIAN)).to_have_css("direction", "rtl")
    expect(answer.locator("mark")).to_have_text(["\\u202e"])
    expect(answer).to_contain_text("<img src=x> chart (https://other.example/b.png) [run](javascript:alert(1))")
    links = answer.locator("a").evaluate_all("links => links.map(link => [link.href, link.textContent])")
    assert links == [["https://other.example/a"] * 2, ["https://other.example/b.png"] * 2]
    expect(page.locator("main img")).to_have_count(0)
    expect(page.locator(".timeline .quiet strong")).to_have_text("this")
