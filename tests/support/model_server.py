"""What the stand-ins for model APIs share: a script of replies, sent whole or as a stream."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-local-0123456789abcdef"
MODEL = "test-model"


@dataclass
class Reply:
    """A scripted reply. A `body` of None drops the connection; with `hold` the reply waits for that event."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    hold: threading.Event | None = None


@dataclass
class Stream:
    """A body of server-sent events. An event among them is waited for, and None drops the connection."""

    events: list


class Stall:
    """As a body or an event: the server sends nothing more, and waits for the client to hang up."""

    def __init__(self):
        self.reached = threading.Event()
        self.hung_up = threading.Event()

    def wait_on(self, connection):
        self.reached.set()
        with suppress(ConnectionError):
            connection.recv(1)
        self.hung_up.set()


class Verbatim:
    """JSON text that goes into a body as it is, such as an object with a repeated key."""

    def __init__(self, text):
        self.text = text


def to_json(value):
    if isinstance(value, Verbatim):
        return value.text
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


class Refused(Exception):
    def __init__(self, message, status=400, code="invalid_request_error"):
        super().__init__(message)
        self.status, self.code = status, code


def require(condition, message, **how):
    if not condition:
        raise Refused(message, **how)


def subschemas(schema):
    yield schema
    for name in ("properties", "$defs"):
        for inner in schema.get(name, {}).values():
            yield from subschemas(inner)
    for inner in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ()), schema.get("items")):
        if isinstance(inner, dict):
            yield from subschemas(inner)


def check_strict(schema):
    """The rules of constrained decoding that OpenAI and Anthropic have between them."""
    require(schema.get("type") == "object", "Invalid schema for response_format: the root must be an object")
    for node in subschemas(schema):
        unsupported = node.keys() & {"minimum", "minLength", "default", "oneOf", "allOf", "prefixItems"}
        require(not unsupported, f"Invalid schema for response_format: {unsupported} is not supported")
        if node.get("type") == "object":
            closed = node.get("additionalProperties") is False and node["required"] == list(node["properties"])
            require(closed, "Invalid schema for response_format: objects must be closed, and all fields required")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # a client may hang up at any time
            super().handle()

    def do_POST(self):
        reply = self.server.answer(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        if reply.hold:
            reply.hold.wait(60)
        if self.ends_at(reply.body):
            return
        if isinstance(reply.body, Stream):
            self.send_events(reply.body.events)
            return
        raw = isinstance(reply.body, bytes)
        payload = reply.body if raw else to_json(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "text/html" if raw else "application/json", "Content-Length": len(payload)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def ends_at(self, item):
        if isinstance(item, Stall):
            item.wait_on(self.connection)
        elif item is not None:
            return False
        self.close_connection = True
        return True

    def send_events(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            if self.ends_at(event):
                return
            if isinstance(event, threading.Event):
                event.wait(60)
                continue
            if isinstance(event, dict):
                name = f"event: {event['type']}\n" if "type" in event else ""
                event = f"{name}data: {to_json(event)}"
            data = f"{event}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """Use it as a context manager. `requests` holds the bodies that it accepted, and `arrivals` their times.

    `refusals` holds its reasons for the others.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{self.root}"
        self.replies = deque()
        self.requests = []
        self.arrivals = []
        self.refusals = []

    def script(self, *replies):
        self.replies.extend(replies)

    def answer(self, path, headers, payload):
        if path != self.path:
            return self.failure(404, f"Invalid URL (POST {path})")
        key = headers.get("Authorization", "").removeprefix("Bearer ")
        if key != API_KEY:
            return self.failure(401, f"Incorrect API key provided: {key}", code="invalid_api_key")
        body = {}
        try:
            require(headers.get_content_type() == "application/json", "the content type must be JSON")
            body = json.loads(payload)
            self.check(body, headers)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return self.refusing(refusal, body)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return self.failure(400, f"Invalid request: {error!r}", code="invalid_request_error")
        if body.get("model") != MODEL:
            return self.failure(404, f"The model {body.get('model')} does not exist", code="model_not_found")
        self.requests.append(body)
        self.arrivals.append(time.monotonic())
        reply = self.replies.popleft() if self.replies else self.unscripted(body)
        if body.get("stream") and isinstance(reply.body, dict) and "id" in reply.body:
            return replace(reply, body=Stream(self.events(reply.body, body)))
        return reply

    def refusing(self, refusal, body):
        return self.failure(refusal.status, str(refusal), code=refusal.code)

    def unscripted(self, body):
        return self.failure(400, "the script has run out")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
