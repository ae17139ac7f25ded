"""A local Chat Completions server that refuses what OpenAI refuses, and otherwise follows a script."""

import json
import re
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-local-0123456789abcdef"
MODEL = "test-model"
USAGE = {"prompt_tokens": 11, "completion_tokens": 4, "total_tokens": 15}

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
FIELDS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort"),
    *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "user"),
}


@dataclass
class Reply:
    """A scripted reply. A `body` of None drops the connection; with `hold` the reply waits for that event."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    hold: threading.Event | None = None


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


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


def check_request(body):
    require(body.keys() <= FIELDS, f"unrecognized request arguments: {sorted(body.keys() - FIELDS)}")
    require(body.get("tools") != [], "tools is an empty array")
    require("tools" in body or not body.keys() & {"tool_choice", "parallel_tool_calls"}, "tool options need tools")
    for tool in body.get("tools", ()):
        require(tool["type"] == "function", "unknown tool type")
        require(NAME.fullmatch(tool["function"]["name"]), "invalid tool name")
        require(tool["function"]["parameters"].get("type") == "object", "parameters must be of type object")
    require(body["messages"], "messages is an empty array")
    seen, unanswered = set(), set()
    for message in body["messages"]:
        require(message["role"] in ("system", "developer", "user", "assistant", "tool"), "unknown role")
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


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        reply = self.choose(self.rfile.read(int(self.headers["Content-Length"])))
        if reply.hold:
            reply.hold.wait(60)
        if reply.body is None:
            self.close_connection = True
            return
        raw = isinstance(reply.body, bytes)
        payload = reply.body if raw else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "text/html" if raw else "application/json", "Content-Length": len(payload)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def choose(self, payload):
        if self.path != "/v1/chat/completions":
            return failure(404, f"Invalid URL (POST {self.path})")
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if key != API_KEY:
            return failure(401, f"Incorrect API key provided: {key}", code="invalid_api_key")
        try:
            require(self.headers.get_content_type() == "application/json", "the content type must be JSON")
            body = json.loads(payload)
            check_request(body)
        except (Refused, AttributeError, KeyError, TypeError, ValueError) as error:
            return failure(400, f"Invalid request: {error!r}", code="invalid_request_error")
        if body.get("model") != MODEL:
            return failure(404, f"The model {body.get('model')} does not exist", code="model_not_found")
        self.server.requests.append(body)
        self.server.arrivals.append(time.monotonic())
        return self.server.replies.popleft() if self.server.replies else failure(400, "the script has run out")

    def log_message(self, *_):
        pass


class OpenAIServer(ThreadingHTTPServer):
    """Use it as a context manager. `requests` holds the bodies that it accepted, and `arrivals` their times."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = deque()
        self.requests = []
        self.arrivals = []

    def script(self, *replies):
        self.replies.extend(replies)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
