import httpx
import pytest

from interlock import ConfigurationError
from interlock.channels.web.cors import listed_origins
from interlock.cli.process.web_server import WebServer
from tests.channels.web.served import PLAIN_HTTP

SETTING = "INTERLOCK_CORS_ORIGINS"


@pytest.mark.parametrize(
    ("typed", "origins"),
    [
        ("", []),
        ("HTTPS://App.Example.com/", ["https://app.example.com"]),
        (' "https://a.test:443, http://localhost:3000/ ,"\r\n', ["https://a.test", "http://localhost:3000"]),
        ("'http://[::1]:80' https://bücher.test", ["http://[::1]", "https://xn--bcher-kva.test"]),
        ("capacitor://localhost,*", ["capacitor://localhost", "*"]),
    ],
)
def test_origins_are_read_as_people_type_them(monkeypatch, typed, origins):
    monkeypatch.setenv(SETTING, typed)
    assert listed_origins() == set(origins)


@pytest.mark.parametrize(
    "typed",
    [
        "a.test",
        "localhost:3000",
        "https://a.test/chat",
        "https://*.a.test",
        "null",
        "http://a.test:x",
        "http://u@a.test",
    ],
)
def test_what_is_no_origin_stops_the_server(site, monkeypatch, typed):
    monkeypatch.setenv(SETTING, f"https://good.test,{typed}")
    with pytest.raises(ConfigurationError, match=SETTING) as refusal:
        WebServer(site.app, "127.0.0.1", 0)
    assert repr(typed) in str(refusal.value)


def test_it_is_off_by_default(site):
    asked = {"Origin": "https://a.test", "Access-Control-Request-Method": "POST"}
    for method in ("OPTIONS", "POST"):
        headers = httpx.request(method, f"{site.url}/v1/runs", headers=asked, **PLAIN_HTTP).headers
        assert not [name for name in headers if name.startswith("access-control")]
