"""Servers that differ as hosted ones do: no append-only file, commands that are refused, keys that must be declared."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock import Agent, App, Client, ConfigurationError
from interlock.broker.transport.needs import IN_SCRIPTS
from interlock.testing import ScriptedLLM
from tests import ROOT
from tests.broker.transport.test_access import certificate, gated_run, refusal, tls_flags  # noqa: F401
from tests.sdk.cli.shell import interlock
from tests.support.kit import StrictModel
from tests.support.servers import RedisServer, in_sync, unused_port
from tests.support.waiting import until

PROBED = {each.split()[0] for each in IN_SCRIPTS.split(";")}


@pytest.fixture
def host(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "no") as server:
        server.allow = lambda *rules: server.redis.execute_command("ACL", "SETUSER", "app", *rules)
        server.allow("on", ">hunter2", "~*", "&*", "+@all", "-config", "-wait")
        server.app_url = server.url.replace("//", "//app:hunter2@")
        yield server


@pytest.fixture
def managed(no_outside_settings, monkeypatch):
    monkeypatch.setenv("INTERLOCK_DURABILITY", ' "Managed"\r')


def why_no_start(host):
    app = App([Agent("ops", StrictModel())], redis_url=host.app_url)
    with pytest.raises(ConfigurationError) as refused, app.worker():
        pass
    assert "hunter" not in str(refused.value)
    return str(refused.value)


def doctor(host):
    return interlock("doctor", "--redis-url", host.app_url).stdout


def test_managed_replaces_only_the_check_for_an_append_only_file(host, monkeypatch):
    assert "INTERLOCK_DURABILITY=managed" in why_no_start(host)
    monkeypatch.setenv("INTERLOCK_DURABILITY", "yes")
    assert "must be `managed` or unset" in why_no_start(host)
    monkeypatch.setenv("INTERLOCK_DURABILITY", "managed")
    gated_run(host.app_url)
    assert not host.redis.keys("*probe*")
    assert "taken on trust" in doctor(host)
    host.redis.config_set("maxmemory-policy", "volatile-lru")
    assert "may evict runs" in why_no_start(host)


def test_every_command_of_every_script_is_probed(host):
    source = "".join(path.read_text() for path in (ROOT / "broker/lua").rglob("*.lua"))
    commands = {name.upper() for name in host.redis.command()}
    assert set(re.findall(r"'([A-Z]{3,})'", source)) & commands == PROBED | {"SPUBLISH"}  # on a cluster


def test_each_refused_command_is_named_at_start_up_and_by_doctor(host, managed):
    for command in sorted(PROBED - {"INFO", "EXISTS"} | {"EVAL", "EVALSHA", "SUBSCRIBE"}):
        host.allow(f"-{command}")
        assert f"Redis refuses {command} (" in why_no_start(host)
        host.allow(f"+{command}")
    host.allow("-copy", "-xclaim")
    assert "Redis refuses XCLAIM, COPY" in doctor(host)
    host.allow("-info")
    assert "'info'" in why_no_start(host)


def test_a_server_whose_scripts_get_only_their_declared_keys_is_refused_plainly(host, managed):
    host.allow("resetkeys", "~*:a", "~*:b")
    assert "cannot serve Interlock" in why_no_start(host)


def test_wait_is_needed_only_with_replicas(host, managed, tmp_path):
    host.redis.config_set("repl-diskless-sync-delay", 0)
    with RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", host.port):
        until(lambda: in_sync(host, 1))
        assert "refuses WAIT" in why_no_start(host)
        host.allow("+wait")
        gated_run(host.app_url)


def test_a_self_signed_certificate_behind_a_url_that_the_host_writes(tmp_path, certificate, monkeypatch):  # noqa: F811
    port = unused_port()
    url = f"rediss://127.0.0.1:{port}"
    with RedisServer(tmp_path, "--tls-port", port, "--tls-auth-clients", "no", *tls_flags(certificate)):
        assert "INTERLOCK_REDIS_OPTIONS" in refusal(url)
        for options in (f"ssl_ca_certs={certificate[0]}", "?ssl_cert_reqs=none\n"):
            monkeypatch.setenv("INTERLOCK_REDIS_OPTIONS", options)
            gated_run(url)
        assert "self-signed" in refusal(f"{url}?ssl_cert_reqs=required")


def test_a_worker_that_starts_while_redis_is_loading_waits_for_it(tmp_path, caplog):
    def answer(url):
        with App([Agent("ops", ScriptedLLM(["up"]))], redis_url=url).worker(), Client(url) as client:
            return client.wait(client.submit("ops", "hi"), timeout=20).final_output

    with RedisServer(tmp_path) as server, ThreadPoolExecutor() as pool:
        server.redis.eval("for _ = 1, 200000 do redis.call('INCR', 'other') end", 0)
        server.kill()
        server.command += ["--key-load-delay", "100"]  # microseconds for each command
        server.ready = "Server initialized"
        server.redis.connection_pool.disconnect()
        server.start()
        until(lambda: server.redis.info("persistence")["loading"])
        running = pool.submit(answer, server.url)
        try:
            until(lambda: "still loading its data; waiting" in caplog.text or running.done())
        finally:
            server.redis.config_set("key-load-delay", 0)
        assert running.result() == "up"
