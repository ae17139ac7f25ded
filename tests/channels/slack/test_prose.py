"""Words read as they were meant, and do nothing."""

import html
import json

from tests.channels.slack.conftest import ALICE, DANA
from tests.support.block_kit import live_parts, texts
from tests.support.slack_server import buttons, words

PERSIAN = "می\u200cروم"
EMOJI = "⚠️ 👩\u200d💻 ❤️\u200d🔥 1️⃣"


def answer_to(office, text, messages=1):
    event = office.mention(html.escape(text, quote=False))
    office.slack.deliver(event)
    return office.thread(event["event"]["ts"], messages)


def styled(message, style):
    elements = [each for line in texts(message["blocks"]) for each in line.get("elements", ())]
    return [each["text"] for each in elements if each.get("style", {}).get(style)]


def test_an_answer_keeps_its_emoji_its_script_and_its_formatting(office):
    (answer,) = answer_to(
        office, f"{EMOJI} {PERSIAN}\r\n**bold** `a*b*`\r\n\r\n3. three\n   - in\n4. four\n```\n<x>\n```"
    )
    assert words(answer) == f"{EMOJI} {PERSIAN}\nbold a*b*\nthree\nin\nfour\n<x>"
    assert (styled(answer, "bold"), styled(answer, "code")) == (["bold"], ["a*b*"])
    *lists, code = answer["blocks"][0]["elements"][1:]
    shapes = [(each["style"], each["indent"], each.get("offset")) for each in lists]
    assert shapes == [("ordered", 0, 2), ("bullet", 1, None), ("ordered", 0, 3)]
    assert code["type"] == "rich_text_preformatted"


def test_an_answer_pings_nobody_fetches_nothing_and_hides_no_address(office):
    text = "<!channel> @here <@UBOB1> \u202e [bank.example](https://evil.example) ![x](https://i.example/a.png)"
    (answer,) = answer_to(office, text)
    assert words(answer) == (
        "<!channel> @here <@UBOB1> \\u202e bank.example (https://evil.example) x (https://i.example/a.png)"
    )
    assert live_parts(answer) == ["https://evil.example", "https://i.example/a.png"]
    assert (answer["unfurl_links"], answer["unfurl_media"]) == (False, False)


def test_formatting_goes_on_across_the_messages_of_a_long_answer(office):
    bold, code = " ".join(["word"] * 2000), "\n".join(f"line {n}" for n in range(1000))
    parts = answer_to(office, f"**{bold}**\n```\n{code}\n```", 3)
    assert "".join(text for part in parts for text in styled(part, "bold")) == bold
    lines = [line for part in parts for line in texts(part["blocks"]) if line["type"] == "rich_text_preformatted"]
    assert [row for line in lines for row in line["text"].splitlines()] == code.splitlines()


def test_a_question_its_choices_and_its_answer_are_prose_with_no_link_for_an_edit_to_unfurl(office):
    (card,) = answer_to(office, json.dumps(["ask", {"form": "prose"}]))
    assert "⚠️ Which one?\nSee https://a.example" in words(card) and styled(card, "bold") == ["Which"]
    assert "https://a.example" not in live_parts(card)
    office.press(card, "❤️ this", DANA)
    (run,) = office.runs_in(card["thread_ts"])
    office.client.wait(run.run_id, timeout=30)
    office.thread(card["thread_ts"], 2)
    assert "Answer\n❤️ this" in words(card) and not buttons(card)


def test_progress_and_a_note_are_prose_and_arguments_are_not(office):
    answer_to(office, json.dumps(["payroll", {"month": f"**May** {EMOJI}"}]))
    progress = next(each for each in reversed(office.slack.messages) if "paying" in words(each))
    assert words(progress) == f"paying May {EMOJI}"
    request = office.call("noted", service="**api** ⚠️")
    office.fill(office.card(request.id), "Approve", ALICE, {"Note": f"**fine** {PERSIAN}"})
    card = office.closed_card(request.id, "Approved by alice")
    assert f"through slack: fine {PERSIAN}" in words(card) and 'service = "**api** ⚠\\ufe0f"' in words(card)
