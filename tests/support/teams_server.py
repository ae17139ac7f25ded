"""A stand-in for Entra, the Bot Connector and people in Teams, over HTTPS on loopback."""

import itertools
import json
import re
import ssl
import subprocess
import threading
import time
import uuid
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.adaptive_cards import buttons, fault_of

CLIENT_ID, TENANT_ID, CLIENT_SECRET = str(uuid.UUID(int=0xB07)), str(uuid.UUID(int=0xE27A)), "client~secret"
BOT = {"id": f"28:{CLIENT_ID}", "name": "Interlock"}
FRAMEWORK = "https://api.botframework.com"
MOST_BYTES = 40 * 1024
CARD = "application/vnd.microsoft.card.adaptive"
_CALL = re.compile(r"/teams/v3/conversations/([^/]+)/(activities|members)(?:/([^/]+))?")


class Refusal(Exception):
    """A status and an error code."""


def object_id(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def member(name, **more):
    known = {"id": f"29:{name}", "aadObjectId": object_id(name), "userPrincipalName": f"{name}@example.com"}
    return known | {"tenantId": TENANT_ID, "userRole": "user"} | more


def new_key():
    return rsa.generate_private_key(65537, 2048)


class TeamsServer:
    """`members` is the roster of every conversation, by name. Activities go to each of `bot_ports` in turn."""

    def __init__(self, folder, conversations, members):
        self.conversations, self.members = set(conversations), members
        self.messages, self.calls, self.invalid, self.bot_ports = [], [], [], []
        # By method, for its next calls: a status and a code, or "lost" for a success whose reply does not arrive.
        self.faults = defaultdict(list)
        self.most_bytes, self.key, self._entra_key = MOST_BYTES, new_key(), new_key()
        self._ids, self._turns = itertools.count(1_700_000_000_000), itertools.count()
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt"
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command.split(), *subject], cwd=folder, check=True, capture_output=True)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"teams": self}))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "crt", folder / "key")
        self._http.socket = tls.wrap_socket(self._http.socket, server_side=True, do_handshake_on_connect=False)
        self._http.socket.listen(128)
        self.url = f"https://127.0.0.1:{self._http.server_port}"
        self.service_url = f"{self.url}/teams/"
        self.env = {
            "TEAMS_CLIENT_ID": CLIENT_ID,
            "TEAMS_TENANT_ID": f" {TENANT_ID.upper()}\r\n",
            "TEAMS_CLIENT_SECRET": CLIENT_SECRET,
            "TEAMS_SERVICE_URL": self.service_url,
            "TEAMS_LOGIN_URL": self.url,
            "TEAMS_OPENID_URL": f"{self.url}/v1/.well-known/openidconfiguration",
        } | dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(folder / "crt"))

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def token(self, key=None, **claims):
        """As the Bot Connector signs what it sends."""
        usual = {"iss": FRAMEWORK, "aud": CLIENT_ID, "serviceurl": self.service_url, "exp": int(time.time()) + 3600}
        return jwt.encode(usual | claims, key or self.key, "RS256", {"kid": "connector"})

    def access_token(self, **claims):
        """As Entra gives the bot."""
        usual = {"aud": FRAMEWORK, "appid": CLIENT_ID, "exp": int(time.time()) + 3600}
        return jwt.encode(usual | claims, self._entra_key, "RS256")

    def activity(self, type, user, conversation, **more):
        kind = "personal" if conversation.startswith("a:") else "channel"
        return {
            "type": type,
            "id": str(next(self._ids)),
            "channelId": "msteams",
            "serviceUrl": self.service_url,
            "from": {"id": f"29:{user}", "name": user, "aadObjectId": object_id(user)},
            "recipient": BOT,
            "conversation": {"id": conversation, "tenantId": TENANT_ID, "conversationType": kind},
        } | more

    def saying(self, user, text, conversation):
        """In a channel it mentions the bot, and starts a thread unless it is in one."""
        activity = self.activity("message", user, conversation, text=text)
        activity["attachments"] = [{"contentType": "text/html", "content": f"<p>{text}</p>"}]
        if not conversation.startswith("a:"):
            activity["entities"] = [{"type": "mention", "text": "<at>Interlock</at>", "mentioned": BOT}]
            activity["text"] = f"<at>Interlock</at>&nbsp;{text}\n"
            activity["conversation"]["id"] += "" if ";" in conversation else f";messageid={activity['id']}"
        return activity

    def pressing(self, message, title, user, typed=None):
        """`typed` fills in the form that the button unfolds, by label, with a list to tick several."""
        action, values = buttons(message["card"])[title], {}
        if action["type"] == "Action.ShowCard":
            inputs = {each["label"]: each for each in action["card"]["body"] if "id" in each}
            assert (typed or {}).keys() <= inputs.keys()
            values = {each["id"]: _value(each, (typed or {}).get(label)) for label, each in inputs.items()}
            (action,) = action["card"]["actions"]
        data = action["data"] | {id: value for id, value in values.items() if value}
        value = {"action": action | {"data": data}, "trigger": "manual"}
        return self.activity(
            "invoke", user, message["thread"], name="adaptiveCard/action", value=value, replyToId=message["id"]
        )

    def send(self, activity, token=None):
        port = self.bot_ports[next(self._turns) % len(self.bot_ports)]
        with closing(HTTPConnection("127.0.0.1", port, timeout=15)) as connection:
            headers = {"Authorization": f"Bearer {self.token() if token is None else token}".strip()}
            connection.request("POST", "/teams/messages", json.dumps(activity), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def told(self, activity):
        """What the person who pressed is shown."""
        status, body = self.send(activity)
        answer = json.loads(body)
        assert (status, answer["statusCode"], answer["type"]) == (
            200,
            200,
            "application/vnd.microsoft.activity.message",
        )
        return answer["value"]

    def answer(self, method, path, headers, body):
        if path == "/v1/.well-known/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            return {"keys": [key | {"kid": "connector", "use": "sig", "endorsements": ["msteams"]}]}
        if path == f"/{TENANT_ID}/v2.0/.well-known/openid-configuration":
            base = f"{self.url}/{TENANT_ID}"
            endpoints = {f"{name}_endpoint": f"{base}/oauth2/v2.0/{name}" for name in ("authorization", "token")}
            return endpoints | {"issuer": f"{base}/v2.0"}
        if path == f"/{TENANT_ID}/oauth2/v2.0/token":
            return self._issue(dict(parse_qsl(body.decode())))
        self.calls.append((method, path, body.decode()))
        try:
            token = headers.get("Authorization", "").removeprefix("Bearer ")
            jwt.decode(token, self._entra_key.public_key(), ["RS256"], audience=FRAMEWORK)
        except jwt.PyJWTError:
            raise Refusal(401, "Unauthorized") from None
        fault = self.faults[method].pop(0) if self.faults[method] else None
        if isinstance(fault, tuple):
            raise Refusal(*fault)
        answer = self._connector(method, *_CALL.fullmatch(path).groups(), body)
        if fault == "lost":
            raise Refusal(504, "GatewayTimeout")
        return answer

    def _issue(self, form):
        asked = [form.get(name) for name in ("grant_type", "client_id", "client_secret", "scope")]
        if asked != ["client_credentials", CLIENT_ID, CLIENT_SECRET, f"{FRAMEWORK}/.default"]:
            raise Refusal(401, {"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret"})
        return {"token_type": "Bearer", "expires_in": 3600, "access_token": self.access_token()}

    def _connector(self, method, conversation, what, id, body):
        channel = conversation.partition(";")[0]
        if channel not in self.conversations:
            raise Refusal(403, "BotNotInConversationRoster")
        if what == "members":
            return _first((each for each in self.members.values() if each["id"] == id), "MemberNotFoundInConversation")
        shown = self._shown(json.loads(body))
        if method == "PUT":
            here = (each for each in self.messages if (each["channel"], each["id"]) == (channel, id))
            _first(here, "ActivityNotFoundInConversation").update(shown)
            return {"id": id}
        id = str(next(self._ids))
        starts_thread = conversation.endswith("@thread.tacv2")
        thread = f"{conversation};messageid={id}" if starts_thread else conversation
        self.messages.append(shown | {"id": id, "channel": channel, "thread": thread, "reply": not starts_thread})
        return {"id": id}

    def _shown(self, activity):
        if len(json.dumps(activity, ensure_ascii=False, separators=(",", ":")).encode("utf-16-le")) > self.most_bytes:
            raise Refusal(413, "MessageSizeTooBig")
        (attachment,) = activity["attachments"]
        is_card = (activity["type"], attachment["contentType"]) == ("message", CARD)
        if fault := fault_of(attachment["content"]) if is_card else "it is not a card":
            self.invalid.append(fault)
            raise Refusal(400, "BadArgument")
        return {"card": attachment["content"], "summary": activity.get("summary")}


def _first(found, code):
    for each in found:
        return each
    raise Refusal(404, code)


def _value(field, typed):
    if typed is None:
        return field.get("value", "")
    if "choices" not in field:
        return typed
    values = {each["title"]: each["value"] for each in field["choices"]}
    return ",".join(values[title] for title in ([typed] if isinstance(typed, str) else typed))


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, answer = 200, self.teams.answer(self.command, unquote(self.path), self.headers, body)
        except Refusal as refusal:
            status, code = refusal.args
            answer = code if isinstance(code, dict) else {"error": {"code": code}}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass
