"""A local Chat Completions server that refuses what OpenAI refuses, and otherwise follows a script."""

import json
import re

from tests.support.model_server import (
    API_KEY,
    MODEL,
    ModelServer,
    Reply,
    Verbatim,
    check_strict,
    pieces,
    require,
    subschemas,
)

__all__ = ["API_KEY", "MODEL", "USAGE", "OpenAIServer", "Reply", "call", "chunk", "completion", "failure"]

USAGE = {"prompt_tokens": 11, "completion_tokens": 4, "total_tokens": 15}

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
FIELDS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort"),
    *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "user"),
    *("stream", "stream_options"),
}


def call(name, arguments, id="call_1", **extra):
    text = json.dumps(arguments) if isinstance(arguments, dict) else arguments
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}, **extra}


def completion(content=None, *, calls=(), finish=None, usage=USAGE, **extra):
    message = {"role": "assistant", "content": content, "refusal": None, **extra}
    if calls:
        message["tool_calls"] = list(calls)
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    return Reply({"id": "chatcmpl-1", "object": "chat.completion", "model": MODEL, "choices": [choice], "usage": usage})


def failure(status, message="it failed", *, code=None, headers=None):
    return Reply({"error": {"message": message, "type": code, "param": None, "code": code}}, status, headers or {})


def check_functions(functions):
    too_many = "Invalid 'tools': array too long. Expected an array with maximum length 128, but got one with length"
    require(len(functions) <= 128, f"{too_many} {len(functions)} instead.")
    for function in functions:
        require(NAME.fullmatch(function["name"]), "invalid tool name")
        schema, invalid = function["parameters"], f"Invalid schema for function '{function['name']}':"
        combined = schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}
        require(
            schema.get("type") == "object" and not combined, f"{invalid} it must be a plain object at the top level"
        )
        require("properties" in schema, f"{invalid} object schema missing properties")
        for node in subschemas(schema):
            require(
                node.get("type") != "array" or isinstance(node.get("items"), dict), f"{invalid} array missing items"
            )


def check_request(body):
    require(body.keys() <= FIELDS, f"unrecognized request arguments: {sorted(body.keys() - FIELDS)}")
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    require(body.get("tools") != [], "tools is an empty array")
    require("tools" in body or not body.keys() & {"tool_choice", "parallel_tool_calls"}, "tool options need tools")
    for tool in body.get("tools", ()):
        require(tool["type"] == "function", "unknown tool type")
    check_functions([tool["function"] for tool in body.get("tools", ())])
    if body.get("response_format", {}).get("json_schema", {}).get("strict"):
        check_strict(body["response_format"]["json_schema"]["schema"])
    require(body["messages"], "messages is an empty array")
    seen, unanswered = set(), set()
    for message in body["messages"]:
        require(message["role"] in ("system", "developer", "user", "assistant", "tool"), "unknown role")
        if isinstance(message.get("content"), list):
            require(message["role"] == "user", "Image URLs are only allowed for messages with role 'user'")
            require({part["type"] for part in message["content"]} <= {"text", "image_url", "file"}, "unknown part")
        else:
            require(isinstance(message.get("content"), str) or message.get("tool_calls"), "content must be a string")
        if message["role"] == "tool":
            require(message["tool_call_id"] in unanswered, "a tool message must answer a preceding tool call")
            unanswered.remove(message["tool_call_id"])
            continue
        require(not unanswered, f"tool calls without a response: {sorted(unanswered)}")
        require(message.get("tool_calls") != [], "tool_calls is an empty array")
        for made in message.get("tool_calls", ()):
            require(message["role"] == "assistant" and made["type"] == "function", "invalid tool call")
            require(0 < len(made["id"]) <= 40, "a tool call id must have 1 to 40 characters")
            require(made["id"] not in seen, "duplicate tool call id")
            require(NAME.fullmatch(made["function"]["name"]), "invalid function name")
            # llama.cpp and vLLM parse these again.
            require(isinstance(json.loads(made["function"]["arguments"]), dict), "arguments must be an object")
            seen.add(made["id"])
            unanswered.add(made["id"])
    require(not unanswered, f"tool calls without a response: {sorted(unanswered)}")


def chunk(finish=None, **delta):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chunks(body, request):
    message = dict(body["choices"][0]["message"])
    calls = message.pop("tool_calls", ())
    events = [chunk(role=message.pop("role"), content="")]
    for name, value in message.items():
        events += [chunk(**{name: piece}) for piece in (pieces(value) if isinstance(value, str) else [value])]
    for index, made in enumerate(calls):
        if isinstance(made["function"]["arguments"], Verbatim):
            events.append(chunk(tool_calls=[made | {"index": index}]))
            continue
        events.append(chunk(tool_calls=[made | {"index": index, "function": made["function"] | {"arguments": ""}}]))
        for piece in pieces(made["function"]["arguments"]):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    events.append(chunk(body["choices"][0]["finish_reason"]))
    if request.get("stream_options", {}).get("include_usage"):
        events.append({"model": MODEL, "choices": [], "usage": body["usage"]})
    return [*events, "data: [DONE]"]


class OpenAIServer(ModelServer):
    root = "/v1"
    path = "/v1/chat/completions"
    failure = staticmethod(failure)
    events = staticmethod(chunks)

    def check(self, body, headers):
        check_request(body)
