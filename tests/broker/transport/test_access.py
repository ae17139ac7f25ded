import re
import subprocess

import pytest
import redis

from interlock import Client, ConfigurationError, InterlockError, verify_audit
from tests import ROOT
from tests.conftest import Deployment
from tests.support.kit import mailer, pause
from tests.support.servers import RedisCluster, RedisServer, SentinelServer, unused_port
from tests.support.waiting import until

MANUAL = ROOT / "docs/guides/redis.md"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Self-signed, so it serves as authority, server and client."""
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj /CN=test"
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
    return folder / "crt", folder / "key"


def tls_settings(certificate):
    crt, key = certificate
    return {"tls-cert-file": crt, "tls-key-file": key, "tls-ca-cert-file": crt}


def tls_query(certificate):
    crt, key = certificate
    return f"ssl_ca_certs={crt}&ssl_certfile={crt}&ssl_keyfile={key}"


def tls_flags(certificate):
    return [word for name, value in tls_settings(certificate).items() for word in (f"--{name}", value)]


def add_user(server):
    (line,) = re.findall(r"^ACL SETUSER .*", MANUAL.read_text(), re.MULTILINE)
    server.redis.execute_command(*line.replace("PASSWORD", "hunter2").split())


def gated_run(url):
    agent, sent = mailer("a")
    with Deployment(url, "interlock") as serve:
        client = serve(agent)
        request = pause(client)
        client.decide(request.id, True, by="alice")
        until(lambda: client.get(request.run_id).status == "completed")
        assert (sent, verify_audit(client.audit(request.run_id))) == (["a"], [])


def refusal(url, kind=InterlockError, **options):
    with Client(url, **options) as client, pytest.raises(kind) as refused:
        client.pending()
    assert "hunter" not in str(refused.value)
    return str(refused.value)


def test_tls_verifies_the_server_and_presents_a_client_certificate(tmp_path, certificate):
    port = unused_port()
    with RedisServer(tmp_path, "--tls-port", port, *tls_flags(certificate)):
        gated_run(f"rediss://127.0.0.1:{port}?{tls_query(certificate)}")
        assert "certificate verify failed" in refusal(f"rediss://127.0.0.1:{port}")
        assert "mismatch" in refusal(f"rediss://localhost:{port}?{tls_query(certificate)}")
        refusal(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate[0]}")


def test_sentinels_over_tls_with_a_login_of_their_own(tmp_path, certificate):
    port, sentinel_port = unused_port(), unused_port()
    settings = tls_settings(certificate) | {"tls-port": sentinel_port, "tls-replication": "yes"}
    lines = [*(f"{name} {value}" for name, value in settings.items()), "requirepass hunter3"]
    with (
        RedisServer(tmp_path / "a", "--tls-port", port, *tls_flags(certificate)) as primary,
        SentinelServer(tmp_path / "s", port, *lines),
    ):
        add_user(primary)
        url = f"rediss+sentinel://interlock:hunter2@127.0.0.1:{sentinel_port}/main/2?{tls_query(certificate)}"
        gated_run(f"{url}&sentinel_password=hunter3")
        assert list(primary.redis.info("keyspace")) == ["db2"]
        assert "main" in refusal(f"{url}&sentinel_password=hunter4")


def test_the_documented_user_is_enough_and_stays_in_its_namespace(tmp_path):
    with RedisServer(tmp_path) as server:
        add_user(server)
        url = server.url.replace("//", "//interlock:hunter2@")
        gated_run(url)
        assert server.redis.acl_log() == []
        refusal(url, ConfigurationError, namespace="other")
        refusal(url.replace("hunter2", "hunter3"), ConfigurationError)
        with redis.Redis.from_url(url) as raw, pytest.raises(redis.exceptions.NoPermissionError):
            raw.flushall()


def test_a_cluster_over_tls_with_the_documented_user(tmp_path, certificate):
    with RedisCluster(tmp_path, *tls_flags(certificate), "--tls-cluster", "yes", tls=True) as cluster:
        for node in cluster.nodes:
            add_user(node)
        url = f"rediss+cluster://interlock:hunter2@127.0.0.1:{cluster.nodes[0].tls_port}?{tls_query(certificate)}"
        gated_run(url)
        assert [node.redis.acl_log() for node in cluster.nodes] == [[], [], []]
        refusal(url.replace("hunter2", "hunter3"), ConfigurationError)
