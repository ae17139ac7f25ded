"""A stand-in for Slack on loopback: the Web API, Socket Mode, and people who click and type."""

import asyncio
import hashlib
import hmac
import itertools
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from tests.support.block_kit import MOST_CHARACTERS, Invalid, TooLong, check_message, check_view, texts
from tests.support.servers import drop_connections

SIGNING_SECRET = "signing-secret"
APP_TOKEN = "xapp-1-test"
BOT = "UBOT1"
ACK_SECONDS = 3
LOST = "the call takes effect, and its reply is lost"


class Refusal(Exception):
    """Its text is the Web API's error code."""


@dataclass
class Team:
    id: str
    token: str
    channels: set
    groups: dict = field(default_factory=dict)


def signed(body, *, secret=SIGNING_SECRET, age=0):
    timestamp = str(int(time.time() - age))
    digest = hmac.new(secret.encode(), f"v0:{timestamp}:".encode() + body, hashlib.sha256).hexdigest()
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={digest}"}


def words(message):
    return "\n".join(text["text"] for text in texts(message["blocks"]))


def buttons(message):
    rows = [block["elements"] for block in message["blocks"] if block["type"] == "actions"]
    return {button["text"]["text"]: button for row in rows for button in row}


def accessories(message):
    found = [block["accessory"] for block in message["blocks"] if "accessory" in block]
    return {button["text"]["text"]: button for button in found}


class SlackServer:
    """`transport` is "http", for signed posts to `events_url`, or "socket". `users` is users.info's answers by id."""

    def __init__(self, teams, users):
        self.teams, self.users = teams, users
        self.transport, self.events_url = "socket", None
        self.messages, self.whispers, self.calls, self.invalid, self.sockets = [], [], [], [], []
        self.views, self.files = {}, {}
        self.has_files_scope, self.serving_files = True, threading.Event()
        self.serving_files.set()
        self.faults = defaultdict(list)  # by method: 429, 500, an error code or LOST, for its next calls
        self.posts_per_second, self.down = {}, set()  # by channel; the channels whose calls get a 500
        self.most_characters = MOST_CHARACTERS  # Slack does not publish it, so a test may lower it
        self.has_history_scope, self.longest_page = True, 1000  # Slack may give fewer than were asked for
        self._triggers, self._acks = {}, {}
        self._numbers = itertools.count(1)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)
        self._thread.start()
        app = web.Application()
        app.add_routes([web.post("/api/{method}", self._api), web.get("/socket", self._socket)])
        app.add_routes([web.get("/files-pri/{id}", self._file)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url = f"http://{self.address}/api/"
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._run(drop_connections())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def stamp(self):
        return f"{int(time.time())}.{next(self._numbers):06}"

    def upload(self, data, mimetype, name):
        """The file's object, as a message has it."""
        id = f"F{next(self._numbers)}"
        url = f"http://{self.address}/files-pri/{id}"
        self.files[id] = data, {"id": id, "name": name, "mimetype": mimetype, "size": len(data), "url_private": url}
        return self.files[id][1]

    def click_payload(self, message, label, user, team=None):
        button, trigger = (buttons(message) | accessories(message))[label], self.stamp()
        if message.get("type") == "modal":
            where = {"view": message | {"state": {"values": {}}}}
        else:
            shown = {name: message[name] for name in ("ts", "thread_ts", "blocks") if name in message}
            if any(each.get("thread_ts") == message["ts"] for each in self.messages):
                shown["thread_ts"] = message["ts"]
            if message.get("reply_broadcast"):
                shown["subtype"] = "thread_broadcast"
            where = {"channel": {"id": message["channel"]}, "message": shown}
        return where | {
            "type": "block_actions",
            "user": {"id": user, "team_id": self.users[user]["team_id"]},
            "team": {"id": team or message.get("team") or message["app_installed_team_id"]},
            "trigger_id": trigger,
            "actions": [button | {"action_ts": trigger}],
        }

    def click(self, message, label, user, team=None):
        """`message` may be a modal. Returns the modal that is open afterwards, if one is."""
        payload = self.click_payload(message, label, user, team)
        self._triggers[payload["trigger_id"]] = time.monotonic()
        assert self.send("interactive", payload) is not None, "the click was not acknowledged"
        return self.views.get(payload["view"]["id"] if "view" in payload else payload["trigger_id"])

    def submit(self, view, user, typed):
        """`typed` is by label, with a list of options to tick several. Returns the errors that keep the form open."""
        inputs = {block["label"]["text"]: block for block in view["blocks"] if block["type"] == "input"}
        assert typed.keys() <= inputs.keys()
        values = {}
        for label, block in inputs.items():
            element = block["element"]
            options = {option["text"]["text"]: option for option in element.get("options", ())}
            if element["type"] in ("checkboxes", "multi_static_select"):
                ticked = (
                    [options[each] for each in typed[label]] if label in typed else element.get("initial_options", [])
                )
                state = {"selected_options": ticked}
            else:
                text = typed.get(label, element.get("initial_value", "")).strip()
                assert text or block.get("optional"), f"{label} must be filled in"
                state = {"selected_option": options[text]} if options else {"value": text or None}
            values[block["block_id"]] = {element["action_id"]: state}
        sent = view | {"state": {"values": values}}
        payload = {"type": "view_submission", "user": {"id": user}, "view": sent, "trigger_id": self.stamp()}
        errors = self.send("interactive", payload).get("errors", {})
        assert errors.keys() <= values.keys()
        return list(errors.values())

    def event(self, user, text, channel, team, **more):
        kind = {"type": "message", "channel_type": "im"} if channel.startswith("D") else {"type": "app_mention"}
        event = kind | {"user": user, "text": text, "channel": channel, "ts": self.stamp()} | more
        envelope = {"type": "event_callback", "event_id": f"Ev{self.stamp()}", "event": event}
        return envelope | {"team_id": self.users[user]["team_id"], "authorizations": [{"team_id": team}]}

    def deliver(self, event, attempts=range(4)):
        """Sends an event until it is acknowledged, as Slack does but without the pauses. Returns whether it was."""
        return any(self.send("events_api", event, attempt) is not None for attempt in attempts)

    def command(self, user, team):
        answer = self.send("slash_commands", {"command": "/interlock", "text": "", "user_id": user, "team_id": team})
        check_message(answer["blocks"])
        return answer

    def send(self, kind, payload, attempt=0):
        """The acknowledgement's body, or None if none came within three seconds."""
        if self.transport == "socket":
            return self._run(self._over_socket(kind, payload, attempt))
        body = self.body(kind, payload)
        media = "application/json" if kind == "events_api" else "application/x-www-form-urlencoded"
        retry = {"X-Slack-Retry-Num": str(attempt), "X-Slack-Retry-Reason": "http_timeout"} if attempt else {}
        status, answer = self.post(body, signed(body) | retry | {"Content-Type": media})
        return json.loads(answer or "{}") if status == 200 else None

    @staticmethod
    def body(kind, payload):
        if kind == "events_api":
            return json.dumps(payload).encode()
        return urlencode(payload if kind == "slash_commands" else {"payload": json.dumps(payload)}).encode()

    def post(self, body, headers):
        async def request():
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(ACK_SECONDS)) as session,
                session.post(self.events_url, data=body, headers=headers) as response,
            ):
                return response.status, await response.read()

        return self._run(request())

    def ask_to_reconnect(self):
        self._run(self.sockets[-1].send_json({"type": "disconnect", "reason": "refresh_requested"}))

    def _keep_running(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # which ends what is left, and closes the loop
            runner.get_loop().run_forever()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _over_socket(self, kind, payload, attempt):
        id = self.stamp()
        ack = self._acks[id] = self._loop.create_future()
        envelope = {"envelope_id": id, "type": kind, "payload": payload, "retry_attempt": attempt}
        await self.sockets[-1].send_json(envelope | {"accepts_response_payload": kind != "events_api"})
        await asyncio.wait([ack], timeout=ACK_SECONDS)
        return ack.result() if ack.done() else None

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        async for frame in socket:
            ack = frame.json()
            self._acks[ack["envelope_id"]].set_result(ack.get("payload") or {})
        return socket

    async def _file(self, request):
        self.calls.append(("download", request.match_info["id"], time.monotonic()))
        await asyncio.to_thread(self.serving_files.wait)
        tokens = [f"Bearer {team.token}" for team in self.teams if self.has_files_scope]
        if request.headers.get("Authorization") not in tokens:
            return web.Response(status=302, headers={"Location": "/?redir=files-pri"})
        data, file = self.files[request.match_info["id"]]
        return web.Response(body=data, content_type=file["mimetype"])

    async def _api(self, request):
        method = request.match_info["method"]
        sent = await request.json() if request.content_type == "application/json" else await request.post()
        arguments = {**request.query, **sent}
        self.calls.append((method, arguments, time.monotonic()))
        fault = self.faults[method].pop(0) if self.faults[method] else self._strain(method, arguments)
        if fault == 429:
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "1"})
        if fault == 500:
            return web.Response(status=500, text="<html>Server error</html>", content_type="text/html")
        try:
            if fault not in (None, LOST):
                raise Refusal(fault)
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            answer = self._answer(method, token, arguments)
            return web.Response(status=504) if fault else web.json_response({"ok": True} | answer)
        except TooLong as rule:
            if self.most_characters == MOST_CHARACTERS:
                self.invalid.append(f"{method}: {rule}")
            return web.json_response({"ok": False, "error": "msg_blocks_too_long"})
        except Invalid as rule:
            self.invalid.append(f"{method}: {rule}")
            return web.json_response({"ok": False, "error": "invalid_blocks"})
        except Refusal as code:
            return web.json_response({"ok": False, "error": str(code)})

    def _strain(self, method, arguments):
        channel = arguments.get("channel")
        if channel in self.down:
            return 500
        if method == "chat.postMessage" and channel in self.posts_per_second:
            recent = [each for each in self.messages if each["channel"] == channel and each["at"] > time.time() - 1]
            return 429 if len(recent) >= self.posts_per_second[channel] else None
        return None

    def _answer(self, method, token, arguments):
        if method == "apps.connections.open" and token == APP_TOKEN:
            return {"url": f"ws://{self.address}/socket"}
        team = next((team for team in self.teams if team.token == token), None)
        if team is None:
            raise Refusal("invalid_auth")
        if method.startswith("chat."):
            return self._chat(method, team, arguments)
        match method:
            case "auth.test":
                return {"team_id": team.id, "user_id": BOT}
            case "conversations.history" | "conversations.replies":
                return self._history(team, arguments)
            case "users.info":
                return {"user": _found(self.users, arguments["user"], "user_not_found")}
            case "usergroups.users.list":
                return {"users": _found(team.groups, arguments["usergroup"], "no_such_subteam")}
            case "files.info":
                return {"file": _found(self.files, arguments["file"], "file_not_found")[1]}
            case "views.update":
                check_view(arguments["view"])
                shown = _found(self.views, arguments["view_id"], "not_found")
                self.views[shown["id"]] = arguments["view"] | {"id": shown["id"], "app_installed_team_id": team.id}
                return {}
            case "views.open":
                if time.monotonic() - _found(self._triggers, arguments["trigger_id"], "invalid_trigger_id") > 3:
                    raise Refusal("expired_trigger_id")
                del self._triggers[arguments["trigger_id"]]
                check_view(arguments["view"])
                id = arguments["trigger_id"]
                self.views[id] = arguments["view"] | {"id": id, "app_installed_team_id": team.id}
                return {}
        raise Refusal("not_allowed_token_type" if method.startswith("apps.") else "unknown_method")

    def _history(self, team, query):
        if not self.has_history_scope:
            raise Refusal("missing_scope")
        if query["channel"] not in team.channels:
            raise Refusal("channel_not_found")
        found = [
            {"ts": each["ts"], "user": each.get("user", BOT), "blocks": each["blocks"]}
            for each in self.messages
            if (each["channel"], each.get("thread_ts")) == (query["channel"], query.get("ts"))
            and float(each["ts"]) > float(query.get("oldest", 0))
        ][:: 1 if "ts" in query else -1]
        start = int(query.get("cursor") or 0)
        end = start + min(int(query.get("limit", 100)), self.longest_page)
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(found) else {}
        return {"messages": found[start:end], "has_more": bool(more)} | more

    def _chat(self, method, team, message):
        if message["channel"] not in team.channels:
            raise Refusal("channel_not_found")
        check_message(message["blocks"], self.most_characters)
        if method == "chat.postEphemeral":
            self.whispers.append(message)
            return {}
        if method == "chat.postMessage":
            self.messages.append(posted := message | {"ts": self.stamp(), "team": team.id, "at": time.time()})
        else:
            if len(message["text"]) > 4000:
                raise Refusal("msg_too_long")
            here = {each["ts"]: each for each in self.messages if each["channel"] == message["channel"]}
            posted = _found(here, message["ts"], "message_not_found")
            posted.update({"parse": "client"} | message)
        return {"channel": posted["channel"], "ts": posted["ts"]}


def _found(things, key, error):
    if key not in things:
        raise Refusal(error)
    return things[key]
