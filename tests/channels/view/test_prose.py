"""What prose keeps, and what it may not do."""

import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from interlock.channels.slack import rich_text
from interlock.channels.terminal import render_request
from interlock.channels.view.markdown import paragraphs, unformatted
from interlock.channels.view.prose import readable
from interlock.channels.web.inbox.prose import headline, prose
from interlock.schemas.requests import Question
from tests.channels.view.requests import request
from tests.support.block_kit import check_message, live_parts, texts

SCOTLAND = "🏴" + "".join(chr(0xE0000 + ord(char)) for char in "gbsct\x7f")
FAMILY = "👨\u200d👩\u200d👧"
PIECES = [
    "*",
    "**",
    "~~",
    "`",
    "```",
    "\n",
    "\n\n",
    "- ",
    "0. ",
    "> ",
    "# ",
    "    ",
    "|",
    "-|-",
    "[",
    "](",
    ")",
    "![",
    "<",
    ">",
]
PIECES += ["word ", "https://a.example/", "javascript:x", "&#x202e;", "\u202e", "<b>", '"', "\\", FAMILY]


@pytest.mark.parametrize(
    "text", ["⚠️", "1️⃣", FAMILY, "🏳️\u200d🌈", SCOTLAND, "\U0001fae8", "می\u200cروم\u200f", "क्\u200dष", "葛\U000e0100"]
)
def test_writing_keeps_the_invisible_characters_that_it_needs(text):
    assert readable(text) == unformatted(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\r\nb\rc", "a\nb\nc"),
        ("م\u202eم\u2066", "م\\u202eم\\u2066"),
        ("pay\u200dpal a\ufe0f 1\u200f2", "pay\\u200dpal a\\ufe0f 1\\u200f2"),
        ("❤\ufe0f\ufe0f🏴\U000e0068", "❤\ufe0f\\ufe0f🏴\\U000e0068"),
        ("\x1b[2J", "\\u001b[2J"),
    ],
)
def test_what_could_only_hide_something_is_spelled_out(text, shown):
    assert readable(text) == shown


@pytest.mark.parametrize(
    ("text", "shown", "links"),
    [
        ("See https://a.example/x_(y).", "See https://a.example/x_(y).", ["https://a.example/x_(y)"]),
        ("[https://a.example](https://b.example)", "https://a.example (https://b.example)", ["https://b.example"]),
        ("[![a](https://a.example)](https://b.example)", "a (https://b.example)", ["https://b.example"]),
        ("<https://\u0430pple.example>", "https://xn--pple-43d.example", ["https://xn--pple-43d.example"]),
        ("[a](https://a.example@b.example)", None, []),
        ("[a](javascript:alert(1)) [b](/sign-out) [c](//b.example) ![d](data:image/png;base64,AA)", None, []),
        ("[unseen]: words", None, []),
        ("> " * 30 + "deep", None, []),
        ("&#x202e;<img src=x>", "\\u202e<img src=x>", []),
        ("| a | b |\n|-|-|\n| 1 | 2 |", "a | b\n1 | 2", []),
    ],
)
def test_a_link_shows_its_address_and_no_words_are_lost(text, shown, links):
    assert unformatted(text) == (shown or text)
    assert [span.text for each in paragraphs(text) for span in each.spans if span.link] == links


@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.integers(30, 200))
def test_any_markdown_is_inert_in_a_page_and_whole_in_slack(text, room):
    for page in (prose(text), headline(text)):
        assert "\u202e" not in page
        rest = re.sub(r'<a href="(https://[^"<>]*)" rel="[a-z ]*">\1</a>', "", page)
        known = "div|p|h1|h3|ul|ol|li|pre|code|em|strong|s|br|hr|mark|blockquote|table|thead|tbody|tr|th|td"
        assert "<" not in re.sub(rf'</?({known})( (dir|class|start)="\w+")*>', "", rest)
    pages = list(rich_text.messages(text, room))
    for block in (*pages, short := rich_text.brief(text, room)):
        check_message([block], room + 10)
    assert live_parts({"blocks": [short]}) == []
    shown = "".join(each["text"] for each in texts(pages))
    assert "".join(shown.split()) == "".join(unformatted(text).split())


def test_a_long_word_is_not_split_inside_an_emoji():
    assert {each["text"].replace(FAMILY, "") for each in texts(list(rich_text.messages(FAMILY * 100, 33)))} == {""}


def test_a_terminal_shows_a_question_as_prose_and_an_approval_strictly():
    console = Console(file=io.StringIO(), width=100)
    console.print(render_request(request("question", prompt="Sure ⚠️?", question=Question(form="input"))))
    console.print(render_request(request(prompt="Send ⚠️?")))
    assert "Sure ⚠️?" in console.file.getvalue() and "Send ⚠\\ufe0f?" in console.file.getvalue()
