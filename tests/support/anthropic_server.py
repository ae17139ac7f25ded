"""A local Messages server that refuses what Anthropic refuses, and otherwise follows a script."""

import hashlib
import json
import re

from tests.support.model_server import MODEL, ModelServer, Reply, Verbatim, check_strict, pieces, require

USAGE = {"input_tokens": 11, "output_tokens": 4, "cache_read_input_tokens": None, "cache_creation_input_tokens": None}
NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
THINKING = ("thinking", "redacted_thinking")
FIELDS = {
    *("model", "messages", "max_tokens", "system", "tools", "tool_choice", "thinking", "stream"),
    *("cache_control", "metadata", "output_config", "service_tier", "stop_sequences"),
}
BLOCK_FIELDS = {
    ("user", "text"): {"text"},
    ("user", "image"): {"source"},
    ("user", "document"): {"source"},
    ("user", "tool_result"): {"tool_use_id", "content", "is_error"},
    ("assistant", "text"): {"text"},
    ("assistant", "tool_use"): {"id", "name", "input"},
    ("assistant", "thinking"): {"thinking", "signature"},
    ("assistant", "redacted_thinking"): {"data"},
}


def text(words):
    return {"type": "text", "text": words}


def thinking(words, bound_to=""):
    signature = hashlib.sha256(words.encode()).hexdigest() + bound_to
    return {"type": "thinking", "thinking": words, "signature": signature}


def call(name, arguments, id="toolu_1"):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def message(*blocks, stop=None, usage=USAGE):
    stop = stop or ("tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn")
    fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL}
    return Reply(fields | {"content": list(blocks), "stop_reason": stop, "usage": usage})


def failure(status, message="it failed", *, code="api_error", headers=None):
    return Reply({"type": "error", "error": {"type": code, "message": message}}, status, headers or {})


def check_block(role, block):
    require(block.keys() - {"type"} <= BLOCK_FIELDS[role, block["type"]], "extra inputs are not permitted")
    if block["type"] == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    elif block["type"] == "thinking":
        require(block == thinking(block["thinking"], block["signature"][64:]), "invalid signature in thinking block")
    elif block["type"] == "tool_use":
        require(NAME.fullmatch(block["id"]) and NAME.fullmatch(block["name"]), "invalid tool_use id or name")
        require(isinstance(block["input"], dict), "input should be a valid dictionary")
    elif block["type"] == "tool_result":
        require(block.get("content") or not block.get("is_error"), "content cannot be empty if is_error is true")


def check_request(body):
    require(body.keys() <= FIELDS, f"extra inputs are not permitted: {sorted(body.keys() - FIELDS)}")
    require(body["max_tokens"] > 0, "max_tokens must be positive")
    require("tools" in body or "tool_choice" not in body, "tool_choice needs tools")
    for place, tool in enumerate(body.get("tools", ())):
        schema, where = tool["input_schema"], f"tools.{place}.custom.input_schema"
        require(NAME.fullmatch(tool["name"]) and schema["type"] == "object", "invalid tool")
        require(not schema.keys() & {"oneOf", "allOf", "anyOf"}, f"{where}: no oneOf, allOf or anyOf at the top level")
        named = all(map(PROPERTY.fullmatch, schema.get("properties", ())))
        require(named, f"{where}.properties: Property keys should match pattern '^{PROPERTY.pattern}$'")
    if "format" in body.get("output_config", ()):
        check_strict(body["output_config"]["format"]["schema"])
    require(body["messages"][-1]["role"] == "user", "the conversation must end with a user message")
    seen, unanswered, loop = [], [], []
    for turn in body["messages"]:
        blocks = [text(turn["content"])] if isinstance(turn["content"], str) else turn["content"]
        require(blocks, "messages must have non-empty content")
        require(blocks[-1]["type"] not in THINKING, "the final block cannot be thinking")
        for block in blocks:
            check_block(turn["role"], block)
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(sorted(results) == sorted(unanswered), "each tool_use needs one tool_result in the next message")
        require(all(block["type"] == "tool_result" for block in blocks[: len(results)]), "results must come first")
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        seen += unanswered
        loop = [*loop, blocks] if results or turn["role"] == "assistant" else []
    require(len(seen) == len(set(seen)), "tool_use ids must be unique")
    if loop and body.get("thinking", {}).get("type") == "enabled":
        require(loop[0][0]["type"] in THINKING, "the assistant's turn must start with a thinking block")


def block_events(block):
    if block["type"] == "text":
        return text(""), [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return block | {"thinking": "", "signature": ""}, [*deltas, signature]
    if block["type"] == "tool_use" and not isinstance(block["input"], Verbatim):
        written = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        parts = ["", *pieces(written if block["input"] else "")]
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in parts]
    return block, []


def events(body, request):
    start = body | {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    sent = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(body["content"]):
        opening, deltas = block_events(block)
        sent.append({"type": "content_block_start", "index": index, "content_block": opening})
        sent += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        sent.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": body["usage"]["output_tokens"]}
    ending = {
        "type": "message_delta",
        "delta": {name: body.get(name) for name in ("stop_reason", "stop_details")},
        "usage": usage,
    }
    return [*sent, ending, {"type": "message_stop"}]


class AnthropicServer(ModelServer):
    root = ""
    path = "/v1/messages"
    failure = staticmethod(failure)
    events = staticmethod(events)

    def check(self, body, headers):
        require(headers.get("anthropic-version"), "the anthropic-version header is required")
        check_request(body)
