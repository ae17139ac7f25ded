"""Glewlwyd, an OpenID provider from Debian, on loopback. ops/test unpacks it into the virtual environment."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx2
from joserfc.jwk import RSAKey

from tests.support.servers import unused_port
from tests.support.waiting import until

HOME = Path(sys.prefix) / "glewlwyd"
PASSWORD = "a password for tests"
_LIST = {"multiple": True, "read": True, "write": True, "profile-read": False, "profile-write": False}


class Glewlwyd:
    """It wants PKCE, the client's secret and its exact redirect address. A refresh token works once."""

    def __init__(self, folder):
        self._folder, self._port = folder, unused_port()
        self.url = f"http://localhost:{self._port}"  # to a browser, another site than 127.0.0.1
        self.issuer = f"{self.url}/api/oidc"

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            log = stack.enter_context((self._folder / "glewlwyd.log").open("w"))
            command = [HOME / "usr/bin/glewlwyd", "--config-file", self._configuration()]
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).kill)
            self._admin = stack.enter_context(httpx2.Client(base_url=f"{self.url}/api", trust_env=False))
            until(self._sign_in_as_admin)
            self._add_openid()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_client(self, client_id, secret, redirect_uri):
        client = {"client_id": client_id, "confidential": True, "password": secret, "redirect_uri": [redirect_uri]}
        ways = {"authorization_type": ["code", "refresh_token"], "token_endpoint_auth_method": ["client_secret_basic"]}
        self._call("POST", "/client/", client | ways)

    def add_user(self, name, groups):
        user = {"username": name, "password": PASSWORD, "scope": ["openid", "g_profile"], "enabled": True}
        self._call("POST", "/user/", user | {"login": [name], "groups": groups})

    def remove_user(self, name):
        self._call("DELETE", f"/user/{name}")

    def _call(self, method, path, body=None):
        answer = self._admin.request(method, path, json=body)
        assert answer.is_success, (path, answer.status_code, answer.text)
        return answer

    def _sign_in_as_admin(self):
        with contextlib.suppress(httpx2.TransportError):
            return self._call("POST", "/auth/", {"username": "admin", "password": "password"})

    def _add_openid(self):
        users = self._call("GET", "/mod/user/database").json()
        users["parameters"]["data-format"] |= {"groups": _LIST, "login": _LIST}
        self._call("PUT", "/mod/user/database", users)
        self._call("PUT", "/mod/user/database/reset")
        self._call("PUT", "/scope/openid", {"display_name": "OpenID", "password_required": True, "scheme": {}})
        key = RSAKey.generate_key(2048, {"kid": "first", "alg": "RS256"})
        parameters = {
            "iss": self.issuer,
            "jwks-private": json.dumps({"keys": [key.as_dict(private=True)]}),
            "default-kid": key.kid,
            "jwks-show": True,
            "access-token-duration": 3600,
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "refresh-token-one-use": "always",
            "pkce-allowed": True,
            "pkce-required": True,
            "allowed-scope": ["openid"],
            "claims": [{"name": name, "user-property": name, "mandatory": True} for name in ("groups", "login")],
        }
        self._call("POST", "/mod/plugin/", {"module": "oidc", "name": "oidc", "parameters": parameters})

    def _configuration(self):
        folder, modules = self._folder, HOME / "usr/lib/glewlwyd"
        with contextlib.closing(sqlite3.connect(folder / "glewlwyd.db")) as database:
            schema = (HOME / "usr/share/dbconfig-common/data/glewlwyd/install/sqlite3").read_text()
            database.executescript(f"BEGIN; {schema}; COMMIT;")
        pages = shutil.copytree(HOME / "usr/share/glewlwyd/webapp", folder / "pages", ignore=_dangling)
        shutil.copy(HOME / "usr/share/glewlwyd/templates/config.json", pages)
        kinds = {"html": "text/html", "js": "text/javascript", "json": "application/json"}
        types = ", ".join(f'{{extension=".{ending}"; mime_type="{kind}"}}' for ending, kind in kinds.items())
        (folder / "glewlwyd.conf").write_text(f"""
            port={self._port}; bind_address="127.0.0.1"; external_url="{self.url}"; api_prefix="api"
            login_url="login.html"; static_files_path="{pages}/"; cookie_secure=0; log_mode="console"; log_level="INFO"
            static_files_mime_types=({types})
            admin_scope="g_admin"; profile_scope="g_profile"; session_key="GLEWLWYD"; session_expiration=3600
            user_module_path="{modules}/user"; client_module_path="{modules}/client"
            user_auth_scheme_module_path="{modules}/scheme"; plugin_module_path="{modules}/plugin"
            database={{type="sqlite3"; path="{folder}/glewlwyd.db"}}
        """)
        return folder / "glewlwyd.conf"


def _dangling(folder, names):
    """Links to styles and fonts of other packages."""
    return [name for name in names if not Path(folder, name).exists()]
