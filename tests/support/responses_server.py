"""A local Responses server that refuses what OpenAI refuses when it stores nothing, and otherwise follows a script."""

import json

from tests.support.model_server import MODEL, ModelServer, Reply, Verbatim, check_strict, pieces, require
from tests.support.openai_server import NAME, check_functions, failure

USAGE = {"input_tokens": 11, "output_tokens": 4, "total_tokens": 15}
FIELDS = {
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"),
    *("temperature", "top_p", "max_output_tokens", "store", "include", "stream"),
}
ITEM_FIELDS = {
    "message": {"role", "content", "phase"},
    "reasoning": {"summary", "encrypted_content"},
    "function_call": {"call_id", "name", "arguments"},
    "function_call_output": {"call_id", "output"},
}


def said(words, phase=None, kind="output_text"):
    part = {"type": kind, "refusal" if kind == "refusal" else "text": words}
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": [part], "phase": phase}


def reasoning(words, key=""):
    summary = [{"type": "summary_text", "text": words}]
    return {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": f"{key}<{words[::-1]}>"}


def call(name, arguments, id="call_1"):
    text = json.dumps(arguments) if isinstance(arguments, dict) else arguments
    return {"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": text}


def response(*output, incomplete=None, usage=USAGE):
    ending = {"status": "incomplete", "incomplete_details": {"reason": incomplete}} if incomplete else {}
    fields = {"id": "resp_1", "object": "response", "model": MODEL, "status": "completed", "error": None}
    return Reply(fields | {"output": list(output), "usage": usage} | ending)


def check_request(body, key):
    require(body.keys() <= FIELDS, f"Unknown parameter: {sorted(body.keys() - FIELDS)}")
    require(body["store"] is False, "this organisation has zero data retention")
    check_functions(body.get("tools", ()))
    require(all(tool["strict"] is False for tool in body.get("tools", ())), "a strict tool has no optional parameters")
    if body.get("text", {}).get("format", {}).get("strict"):
        check_strict(body["text"]["format"]["schema"])
    seen, unanswered = set(), set()
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        kind = item.get("type", "message")
        require("id" not in item, "Items are not persisted when `store` is set to false.", status=404)
        require(item.keys() - {"type"} <= ITEM_FIELDS[kind], f"Unknown parameter in {kind}")
        if kind == "reasoning":
            sealed = reasoning(item["summary"][0]["text"], key)["encrypted_content"]
            require(item["encrypted_content"] == sealed, "It could not be verified.", code="invalid_encrypted_content")
            is_followed = following.get("role") == "assistant" or following.get("type") in ("function_call", kind)
            require(is_followed, "Item of type 'reasoning' was provided without its required following item.")
        elif kind == "function_call":
            require(0 < len(item["call_id"]) <= 64 and item["call_id"] not in seen, "invalid or duplicate call_id")
            require(NAME.fullmatch(item["name"]) and isinstance(item["arguments"], str), "invalid function call")
            seen.add(item["call_id"])
            unanswered.add(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in unanswered, "No tool call found for function call output")
            unanswered.remove(item["call_id"])
        if isinstance(parts := item.get("content") or item.get("output"), list):
            kinds = {"output_text"} if item.get("role") == "assistant" else {"input_text", "input_image", "input_file"}
            require({part["type"] for part in parts} <= kinds, f"Supported values are: {kinds}")
    require(not unanswered, f"No tool output found for function call {sorted(unanswered)}")


def item_events(item):
    if item["type"] == "reasoning":
        opening, kind, text = {"encrypted_content": "?"}, "reasoning_summary_text", item["summary"][0]["text"]
    elif item["type"] == "function_call":
        opening, kind, text = {"arguments": ""}, "function_call_arguments", item["arguments"]
    else:
        part = item["content"][0]
        opening, kind, text = {"content": []}, part["type"], part.get("text", part.get("refusal"))
    yield {"type": "response.output_item.added", "item": item | opening}
    for piece in () if isinstance(text, Verbatim) else pieces(text):
        yield {"type": f"response.{kind}.delta", "delta": piece}
    yield {"type": "response.output_item.done", "item": item}


def events(body, request):
    begun = body | {"status": "in_progress", "output": [], "usage": None}
    sent = [{"type": "response.created", "response": begun}, {"type": "response.in_progress", "response": begun}]
    sent += [event for item in body["output"] for event in item_events(item)]
    last = "response.completed" if body["status"] == "completed" else "response.incomplete"
    return [*sent, {"type": last, "response": body}]


class ResponsesServer(ModelServer):
    root = "/v1"
    path = "/v1/responses"
    failure = staticmethod(failure)
    events = staticmethod(events)
    key = ""

    def check(self, body, headers):
        check_request(body, self.key)
