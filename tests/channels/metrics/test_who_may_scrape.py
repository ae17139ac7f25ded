import contextlib
import re

import httpx
import pytest

from tests.channels.web.served import Served
from tests.support.fleet import Fleet


@pytest.fixture(scope="module")
def served(redis_server, tmp_path_factory):
    with contextlib.closing(Fleet(redis_server.url, "scraped", tmp_path_factory.mktemp("served"))) as fleet:
        fleet.env["INTERLOCK_METRICS_PORT"] = "0"
        served = Served(fleet)
        with served.anonymous:
            yield served


def status(url, **headers):
    return httpx.get(url, headers=headers, timeout=30, trust_env=False).status_code


def test_the_public_port_needs_a_token_even_from_loopback(served):
    def token(right, **options):
        return f"Bearer {served.fleet.client.tokens.create('scraper', rights=[right], **options).secret}"

    url = f"{served.url}/metrics"
    assert status(url) == 401
    assert status(url, Authorization=token("read")) == 403
    assert status(url, Authorization=token("metrics", tenant="acme")) == 403
    assert status(url, Authorization=token("metrics")) == 200


def test_the_metrics_port_serves_only_metrics_and_only_to_direct_callers(served):
    (url,) = re.findall(r"metrics are at (http://127\.0\.0\.1:\d+)/metrics", served.log.read_text())
    assert status(f"{url}/metrics") == status(f"{url}/metrics", Host="localhost:9464") == 200
    for proxied in ({"X-Forwarded-For": "192.0.2.1"}, {"Forwarded": "for=192.0.2.1"}, {"Host": "ops.example"}):
        assert status(f"{url}/metrics", **proxied) == 401
    assert {status(url + path) for path in ("/", "/v1/runs", "/readyz", "/inbox")} == {404}
