"""An OpenID provider that refuses what a real one does, and can be made to misbehave."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT, SECRET, DIRECTORY = "inbox", "a client's secret: 100%", "d1rectory"


def new_key(kid=None):
    return ECKey.generate_key("P-256", {"kid": kid or secrets.token_hex(4)})


class Provider(ThreadingHTTPServer):
    """`at_the_keyboard` is the subject who signs in. Refresh tokens work once, and a second use ends them all."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}/{DIRECTORY}/v2.0"
        self.users, self.issued, self.redirect_uri = {}, [], None
        self._codes, self._access, self._refresh, self._spent = {}, {}, {}, {}
        self.behave()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def behave(self):
        self.key = self.signing_key = new_key()
        self.down, self.in_id_token, self.in_userinfo = set(), {}, {}
        self.gives_refresh_tokens, self.obeys_max_age, self.signed_in_ago = True, True, 0
        self.at_the_keyboard, self.refreshes = None, 0

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def discovery(self, *_):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "userinfo_endpoint": "userinfo"}
        return 200, {name: f"{self.issuer}/{path}" for name, path in (paths | {"jwks_uri": "keys"}).items()} | {
            "issuer": self.issuer,
            "scopes_supported": ["openid", "email", "profile", "groups", "offline_access"],
            "id_token_signing_alg_values_supported": ["ES256"],
        }

    def keys(self, *_):
        return 200, {"keys": [self.key.as_dict(private=False)]}

    def authorize(self, asked, _):
        needed = {"client_id": CLIENT, "redirect_uri": self.redirect_uri, "response_type": "code"}
        if not (needed | {"code_challenge_method": "S256"}).items() <= asked.items():
            return 400, {"error": "invalid_request"}
        answer = {"error": "access_denied", "error_description": "<b>Not assigned</b>"}
        if self.at_the_keyboard in self.users:
            too_old = self.signed_in_ago > int(asked.get("max_age", self.signed_in_ago))
            ago = 0 if too_old and self.obeys_max_age else self.signed_in_ago
            answer = {"code": self._issue(self._codes, (self.at_the_keyboard, asked, int(time.time() - ago)))}
        return 302, f"{self.redirect_uri}?{urlencode(answer | {'state': asked['state'], 'iss': self.issuer})}"

    def token(self, sent, credentials):
        if list(map(unquote_plus, base64.b64decode(credentials).decode().split(":"))) != [CLIENT, SECRET]:
            return 401, {"error": "invalid_client"}
        if sent["grant_type"] == "refresh_token":
            self.refreshes += 1
            if "profile" in sent.get("scope", ""):  # which it never grants
                return 400, {"error": "invalid_scope"}
            if reused := self._spent.get(sent["refresh_token"]):
                self._refresh = {token: grant for token, grant in self._refresh.items() if grant is not reused}
            grant = self._spent[sent["refresh_token"]] = self._refresh.pop(sent["refresh_token"], None)
        elif grant := self._codes.pop(sent["code"], None):
            proof = base64.urlsafe_b64encode(hashlib.sha256(sent["code_verifier"].encode()).digest()).decode()
            if (proof.rstrip("="), sent["redirect_uri"]) != (grant[1]["code_challenge"], self.redirect_uri):
                grant = None
        if grant is None or grant[0] not in self.users:
            return 400, {"error": "invalid_grant"}
        subject, asked, auth_time = grant
        claims = {"iss": self.issuer, "aud": CLIENT, "sub": subject, "nonce": asked["nonce"], "auth_time": auth_time}
        claims |= {"iat": int(time.time()), "exp": int(time.time()) + 600}
        claims |= {name: value for name, value in self.users[subject].items() if name != "groups"} | self.in_id_token
        header, stated = {"alg": "ES256", "kid": self.signing_key.kid}, {k: v for k, v in claims.items() if v != ...}
        tokens = {"id_token": jwt.encode(header, stated, self.signing_key), "token_type": "Bearer", "expires_in": 600}
        self.issued.append(tokens["id_token"])
        if self.gives_refresh_tokens and "offline_access" in asked["scope"]:
            tokens["refresh_token"] = self._issue(self._refresh, grant)
        return 200, tokens | {"access_token": self._issue(self._access, subject)}

    def userinfo(self, _, credentials):
        """The only place where groups are told."""
        if (subject := self._access.get(credentials)) not in self.users:
            return 401, {"error": "invalid_token"}
        return 200, self.users[subject] | {"sub": subject} | self.in_userinfo

    def _issue(self, among, meaning):
        self.issued.append(token := secrets.token_hex(16))
        among[token] = meaning
        return token


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        name = address.path.rpartition("/")[2].replace("openid-configuration", "discovery")
        fields = dict(parse_qsl(address.query or self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        credentials = self.headers.get("Authorization", "").partition(" ")[2]
        status, answer = (503, {}) if name in self.server.down else getattr(self.server, name)(fields, credentials)
        self.send_response(status)
        self.send_header(*(("Location", answer) if status == 302 else ("Content-Type", "application/json")))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
