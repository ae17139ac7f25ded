"""Slack's documented rules for blocks and views. A broken rule raises `Invalid`."""

import json
import re

MOST_CHARACTERS = 13_000
_RICH_LINES = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


class Invalid(Exception):
    pass


class TooLong(Invalid):
    pass


def require(condition, rule):
    if not condition:
        raise Invalid(rule)


def check_blocks(blocks, most):
    require(0 < len(blocks) <= most, f"1 to {most} blocks")
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    require(len(set(ids)) == len(ids) and all(len(id) <= 255 for id in ids), "block ids are unique and short")
    for block in blocks:
        require(block["type"] in _BLOCKS, "a known block")
        _BLOCKS[block["type"]](block)


def check_message(blocks, most=MOST_CHARACTERS):
    check_blocks(blocks, 50)
    if sum(len(text["text"]) for text in texts(blocks)) > most:
        raise TooLong(f"a message has at most {most:,} characters")


def check_view(view):
    require(len(json.dumps(view, ensure_ascii=False).encode()) <= 250_000, "a view is at most 250 kB")
    require(len(view.get("private_metadata", "")) <= 3000, "private_metadata is at most 3000")
    require("title" in view, "a modal has a title")
    for name in view.keys() & {"title", "submit", "close"}:
        _text(view[name], 24, plain=True)
    check_blocks(view["blocks"], 100)
    require("submit" in view or all(block["type"] != "input" for block in view["blocks"]), "inputs need a submit")


def texts(node):
    """Every text object under a node. A run of rich text counts as one, and has its `elements`."""
    if isinstance(node, dict) and node.get("type") in ("plain_text", "mrkdwn"):
        yield node
    elif isinstance(node, dict) and node.get("type") in _RICH_LINES:
        yield node | {"text": "".join(each.get("text") or each["url"] for each in node["elements"])}
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from texts(child)


def live_parts(message):
    """The mentions and links that Slack would make of a message."""
    marked, bare = r"<(?:[!@]|https?:)[^>]*>", r"@(?:here|channel|everyone)|https?://\S+"
    found = re.findall(marked if message.get("parse") == "none" else f"{marked}|{bare}", message.get("text", ""))
    for text in texts(message.get("blocks", [])):
        if text["type"] == "mrkdwn":
            found += re.findall(marked if text.get("verbatim") else f"{marked}|{bare}", text["text"])
        found += [each.get("url", each["type"]) for each in text.get("elements", ()) if each["type"] != "text"]
    return [part for part in found if not part.startswith("<!date^")]


def _text(text, most, plain=False):
    require(text["type"] in (("plain_text",) if plain else ("plain_text", "mrkdwn")), "the kind of text")
    require(0 < len(text["text"]) <= most, f"text of 1 to {most} characters")


def _section(block):
    require("text" in block or block.get("fields"), "a section has text or fields")
    require(len(block.get("fields", ())) <= 10, "at most 10 fields")
    if "text" in block:
        _text(block["text"], 3000)
    for field in block.get("fields", ()):
        _text(field, 2000)
    if "accessory" in block:
        _actions({"elements": [block["accessory"]]})


def _context(block):
    require(0 < len(block["elements"]) <= 10, "1 to 10 context elements")
    for element in block["elements"]:
        _text(element, 3000)


def _actions(block):
    buttons = block["elements"]
    require(0 < len(buttons) <= 25, "1 to 25 actions")
    require(len({button["action_id"] for button in buttons}) == len(buttons), "action ids are unique")
    for button in buttons:
        _text(button["text"], 75, plain=True)
        require(len(button["value"]) <= 2000 and len(button["action_id"]) <= 255, "a short value and action id")
        require(button.get("style", "primary") in ("primary", "danger"), "a known style")


def _input(block):
    for name in block.keys() & {"label", "hint"}:
        _text(block[name], 2000, plain=True)
    element = block["element"]
    require(len(element.get("initial_value", "")) <= 3000, "an input holds at most 3000")
    if element["type"] != "plain_text_input":
        most = {"static_select": 100, "multi_static_select": 100, "checkboxes": 10}[element["type"]]
        require(0 < len(element["options"]) <= most, f"1 to {most} options")
        require(element.get("initial_options") != [], "initial options are left out, not empty")
        require(all(each in element["options"] for each in element.get("initial_options", ())), "initial options exist")
        for option in element["options"]:
            _text(option["text"], 75, plain=True)
            require(len(option["value"]) <= 150, "an option's value is at most 150")


def _rich_text(block):
    require(block["elements"], "rich text has content")
    for part in block["elements"]:
        if part["type"] == "rich_text_list":
            require(part["style"] in ("bullet", "ordered") and 0 <= part.get("indent", 0) <= 8, "a list's style")
            require(part.get("offset", 0) >= 0, "an offset is not negative")
            require({each["type"] for each in part["elements"]} == {"rich_text_section"}, "a list holds sections")
        else:
            require(part["type"] in _RICH_LINES, "a known part of rich text")
    for element in (element for line in texts(block) for element in line["elements"]):
        require(element.get("text") != "", "text must be more than 0 characters")
        require(element.get("style", {}).keys() <= {"bold", "italic", "strike", "code"}, "a known style")
        require(len(element.get("url", "")) <= 3000, "an address is at most 3000")


_BLOCKS = {
    "rich_text": _rich_text,
    "header": lambda block: _text(block["text"], 150, plain=True),
    "section": _section,
    "context": _context,
    "actions": _actions,
    "input": _input,
}
