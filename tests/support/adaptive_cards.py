"""What Teams takes as an Adaptive Card, written from the schema of version 1.5, and what its clients make of one."""

import re

import jsonschema_rs
from markdown_it import MarkdownIt

TEXT, FLAG = {"type": "string"}, {"type": "boolean"}


def _one_of(words):
    return {"type": "string", "pattern": f"(?i)^({words.replace(' ', '|')})$"}


def _list_of(name, least=0):
    return {"type": "array", "items": {"$ref": f"#/$defs/{name}"}, "minItems": least}


def _object(required, **properties):
    return {"type": "object", "properties": properties, "required": required.split(), "additionalProperties": False}


def _typed(type, required, **properties):
    return _object(f"type {required}", type={"const": type}, **properties)


_STYLED = {
    "text": TEXT,
    "size": _one_of("default small medium large extraLarge"),
    "weight": _one_of("default lighter bolder"),
    "color": _one_of("default dark light accent good warning attention"),
    "fontType": _one_of("default monospace"),
    "isSubtle": FLAG,
}
_ELEMENT = {"spacing": _one_of("default none small medium large extraLarge padding"), "separator": FLAG}
_INPUT = _ELEMENT | {"id": TEXT, "label": TEXT, "isRequired": FLAG, "errorMessage": TEXT, "value": TEXT}
_ACTION = {"title": TEXT, "style": _one_of("default positive destructive")}
_OPEN = _typed("Action.OpenUrl", "url", url={"type": "string", "pattern": "^(https?://|mailto:)"}, **_ACTION)
_RUN = _typed("TextRun", "text", italic=FLAG, strikethrough=FLAG, underline=FLAG, selectAction=_OPEN, **_STYLED)
_MENTION = _typed("mention", "text mentioned", text=TEXT, mentioned=_object("id name", id=TEXT, name=TEXT))
_CHOICES = {"choices": _list_of("choice", 1), "isMultiSelect": FLAG, "style": _one_of("compact expanded filtered")}
_DEFINITIONS = {
    "card": _typed(
        "AdaptiveCard",
        "version",
        version={"enum": [f"1.{minor}" for minor in range(6)]},
        body=_list_of("element"),
        actions=_list_of("action") | {"maxItems": 6},
        msteams=_object("", width=_one_of("full"), entities={"type": "array", "items": _MENTION}),
    ),
    "choice": _object("title value", title=TEXT, value=TEXT),
    "element": {
        "oneOf": [
            _typed("TextBlock", "text", wrap=FLAG, **_STYLED, **_ELEMENT),
            _typed("RichTextBlock", "inlines", inlines={"type": "array", "items": _RUN, "minItems": 1}, **_ELEMENT),
            _typed("Input.Text", "id", isMultiline=FLAG, **_INPUT),
            _typed("Input.ChoiceSet", "id choices", **_CHOICES, **_INPUT),
        ]
    },
    "action": {
        "oneOf": [
            _OPEN,
            _typed("Action.Execute", "title", verb=TEXT, data={"type": "object"}, **_ACTION),
            _typed("Action.ShowCard", "title card", card={"$ref": "#/$defs/card"}, **_ACTION),
        ]
    },
}
_VALIDATOR = jsonschema_rs.validator_for({"$ref": "#/$defs/card", "$defs": _DEFINITIONS})
_TEMPLATE = re.compile(r"\{\{(?:DATE|TIME)\(.*?\)\}\}")


def parts(node):
    if isinstance(node, dict):
        yield node
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from parts(inner)


def fault_of(card):
    """Why Teams would refuse it, if it would."""
    if error := next(_VALIDATOR.iter_errors(card), None):
        return f"{error.instance_path}: {error.message[:300]}"
    kinds = [each.get("type") for each in parts(card)]
    ids = [each["id"] for each in parts(card) if each.get("type", "").startswith("Input.")]
    blocks = " ".join(each["text"] for each in parts(card) if each.get("type") == "TextBlock")
    faults = {
        "Action.Execute needs version 1.5": "Action.Execute" in kinds and card["version"] != "1.5",
        "an input's id is used twice": len(ids) > len(set(ids)),
        "a mention is not in the text": any(each["text"] not in blocks for each in mentions(card)),
    }
    return next((fault for fault, found in faults.items() if found), None)


def mentions(card):
    return card.get("msteams", {}).get("entities", [])


def words(card):
    return "\n".join(each.get("text") or "".join(run["text"] for run in each["inlines"]) for each in card["body"])


def buttons(card):
    return {action["title"]: action for action in card.get("actions", ())}


def live_parts(card):
    """All that a client would turn into something other than its letters."""
    found = [each["mentioned"]["id"] for each in mentions(card)]
    for part in parts(card):
        found += [part["url"]] if "url" in part else []
        if part.get("type") == "TextRun":
            found += _TEMPLATE.findall(part["text"]) + re.findall("<at>.*?</at>", part["text"])
        elif part.get("type") != "mention":
            for text in filter(None, (part.get(name) for name in ("text", "title", "label"))):
                tokens = MarkdownIt().parseInline(re.sub("</?at>", "", text) if mentions(card) else text)[0].children
                found += _TEMPLATE.findall(text) + [each.type for each in tokens if each.type != "text"]
    return found
