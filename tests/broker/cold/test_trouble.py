"""A store that is away, slow, full, damaged, moved or not the same one."""

import asyncio
import os
import shutil
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from interlock import (
    Agent,
    App,
    Client,
    ColdStoreError,
    ConfigurationError,
    InterlockError,
    Retention,
    Scope,
    StateError,
)
from interlock.broker.transport.loop_thread import client_loop
from interlock.client.counters import read_counters
from tests.broker.cold.kit import Clerk, Store, all_cold, all_due, clerk, warm_keys
from tests.conftest import Deployment
from tests.sdk.cli.shell import interlock
from tests.support.kit import run
from tests.support.minio import Minio
from tests.support.servers import RedisServer
from tests.support.waiting import until

ANN = Scope("acme", "ann", "s")


def failures(client):
    async def read():
        return (await read_counters(client.aio.connection, totals=True)).counts["cold failures"]

    return client_loop().run(read())


def command(deployment, *words):
    return interlock(*words, "--redis-url", deployment.url, "--namespace", deployment.namespace)


@pytest.mark.parametrize("trouble", ["away", "slow"])
def test_runs_go_on_nothing_leaves_redis_and_cold_reads_say_why(serve_real, tmp_path, monkeypatch, trouble):
    monkeypatch.setattr("interlock.actors.worker.dispatcher._PUT_OFF_MS", 50)
    with Minio(tmp_path) as minio:
        for name, value in minio.env.items():
            monkeypatch.setenv(name, value)
        client = serve_real(clerk(), retention=Store.bucket(minio, "x").retention())
        cold = run(client, "one", scope=ANN).run_id
        all_cold(serve_real)
        monkeypatch.setattr("interlock.broker.cold.objects.PATIENCE", 0.3)
        minio.kill() if trouble == "away" else minio.process.send_signal(signal.SIGSTOP)

        returning, fresh = client.submit("ops", "two", scope=ANN), run(client, "hello")
        until(lambda: failures(client))
        assert (fresh.status, client.get(returning).status) == ("completed", "queued")
        assert any(fresh.run_id in key for key in warm_keys(serve_real))
        for read in (lambda: client.get(cold), client.runs, lambda: client.sessions.load(scope=ANN)):
            with pytest.raises(ColdStoreError, match="cannot use the cold store at s3://cold/x"):
                read()
        with Client(serve_real.url, namespace=serve_real.namespace, tenant="other") as other:
            assert other.decide(f"req{cold[3:]}_001", True, by="eve").outcome == "unknown_request"
            with pytest.raises(StateError, match="no run"):
                other.get(cold)
        doctor = command(serve_real, "doctor")
        assert (doctor.returncode, "cannot use the cold store" in doctor.stdout) == (1, True)
        with pytest.raises(ColdStoreError):
            client.tenants.erase("acme", user="nobody")

        monkeypatch.setattr("interlock.broker.cold.objects.PATIENCE", 10)
        minio.start() if trouble == "away" else minio.process.send_signal(signal.SIGCONT)
        assert client.wait(returning, timeout=20).final_output == '["one", "two"]'
        all_cold(serve_real)
        until(lambda: "ok       cold store" in command(serve_real, "doctor").stdout)


@pytest.mark.parametrize("trouble", ["refuses", "garbles"])
def test_a_write_that_fails_or_reads_back_wrong_deletes_nothing_and_leaves_nothing(
    serve_real, folder, monkeypatch, trouble
):
    from obstore.store import LocalStore

    put = LocalStore.put

    def faulty(store, name, data, **options):
        if not name.endswith(".pack"):
            return put(store, name, data, **options)
        if trouble == "garbles":
            return put(store, name, data[:-1] + b"?", **options)
        Path(folder.address, name).parent.mkdir(exist_ok=True)
        Path(folder.address, f"{name}#1").write_bytes(data[:100])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "put", faulty)
        client = serve_real(clerk(), retention=folder.retention())
        run_id = run(client).run_id
        until(lambda: failures(client) >= 3)
        assert warm_keys(serve_real)
        assert len(folder.packs()) <= 1
        assert ("No space left" if trouble == "refuses" else "other bytes") in command(serve_real, "doctor").stdout
    all_cold(serve_real)
    until(lambda: len(folder.packs()) == 1)
    assert client.get(run_id).status == "completed"


@pytest.mark.parametrize("damage", ["missing", "cut short", "emptied", "a changed byte"])
def test_damage_is_reported_and_never_read_as_an_empty_history(serve_real, store, damage):
    client = serve_real(agent := clerk(), retention=store.retention())
    run_id = run(client, "private", scope=ANN).run_id
    all_cold(serve_real)
    client, whole = serve_real(agent), store.packs()
    for name, data in whole.items():
        spoilt = {"cut short": data[:-9], "emptied": b"", "a changed byte": data.replace(b"private", b"pirvate")}
        store.objects.delete(name) if damage == "missing" else store.objects.put(name, spoilt[damage])

    for read in (lambda: client.journal(run_id), lambda: client.audit(run_id), lambda: client.sessions.load(scope=ANN)):
        with pytest.raises(InterlockError, match=r"object \S+\.pack is (missing|damaged)") as raised:
            read()
        assert raised.value.code == "damaged"
    failed = run(client, "again", scope=ANN)
    assert (failed.status, failed.error.code) == ("failed", "damaged")

    for name, data in whole.items():
        store.objects.put(name, data)
    assert client.wait(client.retry(failed.run_id), timeout=20).final_output == '["private", "again"]'


def test_writing_an_object_off_saves_what_can_be_read_and_lets_the_rest_go(serve_real, folder):
    client = serve_real(agent := clerk())
    lost, kept = run(client, "spoilt", scope=ANN, idempotency_key="k").run_id, run(client, "whole").run_id
    all_due(serve_real)
    serve_real(agent, retention=folder.retention())
    all_cold(serve_real)
    client = serve_real(agent)
    ((runs, data),) = [each for each in folder.packs().items() if kept.encode() in each[1]]
    (sessions,) = folder.packs().keys() - {runs}
    folder.objects.put(runs, data.replace(b"spoilt", b"spolit"))
    folder.objects.delete(sessions)

    assert f"interlock write-off {sessions}" in command(serve_real, "doctor").stdout
    assert command(serve_real, "write-off", runs).returncode == 2
    assert "saved: 1, lost: 1" in command(serve_real, "write-off", runs, "--yes").stdout
    assert "saved: 0, lost: 1" in command(serve_real, "write-off", sessions, "--yes").stdout
    assert "has no object" in command(serve_real, "write-off", sessions, "--yes").stderr
    assert [each.run_id for each in client.runs()] == [kept] != [lost]
    assert run(client, "anew", scope=ANN, idempotency_key="k").final_output == '["anew"]'


def test_a_folder_is_found_where_it_has_moved_and_another_in_its_place_is_not_used(serve_real, folder, tmp_path):
    client = serve_real(agent := clerk(), retention=folder.retention())
    first = run(client).run_id
    all_cold(serve_real)
    serve_real.stop()
    shutil.move(folder.address, tmp_path / "moved")

    client = serve_real(agent, retention=folder.retention())  # as on a second machine, or with no volume
    run(client)
    until(lambda: failures(client))
    with pytest.raises(ColdStoreError, match="not the one that has been in use"):
        client.get(first)
    assert warm_keys(serve_real)

    client = serve_real(agent, retention=Store.folder(tmp_path / "moved").retention())
    all_cold(serve_real)
    assert [each.status for each in client.runs()] == ["completed"] * 2


def test_a_store_that_is_lost_whole_is_written_off_and_its_place_used_again(serve_real, folder):
    client = serve_real(clerk(), retention=folder.retention())
    run(client, scope=ANN)
    all_cold(serve_real)
    assert "is there" in command(serve_real, "write-off", folder.address, "--yes").stderr
    shutil.rmtree(folder.address)
    assert "saved: 0, lost: 2" in command(serve_real, "write-off", folder.address, "--yes").stdout
    kept = run(client, "anew", scope=ANN)
    all_cold(serve_real)
    assert (client.get(kept.run_id).final_output, client.tenants.erase("acme").runs) == ('["anew"]', 1)


def test_a_full_redis_is_relieved(tmp_path, namespace, folder):
    with RedisServer(tmp_path / "redis") as redis, Deployment(redis.url, namespace) as serve:
        client = serve(clerk(), retention=folder.retention(cold_after=1))
        run_id = run(client).run_id
        redis.redis.config_set("maxmemory", 1)
        all_cold(serve)
        assert client.get(run_id).status == "completed"
        redis.redis.config_set("maxmemory", 0)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(" S3://bucket/runs/ ", "s3://bucket/runs"), ('"gs://b"', "gs://b"), (Path("~/c"), os.path.expanduser("~/c"))],
)
def test_an_address_reads_as_meant(typed, meant):
    assert Retention(cold_store=typed).cold_store == meant


@pytest.mark.parametrize("typed", ["", 7, "https://host/b", "s3://", "s3://key:hunter2@b", "az://b?sig=hunter2"])
def test_an_address_that_is_none_or_holds_a_secret_is_refused(typed, monkeypatch):
    with pytest.raises(ValueError, match=r"Retention\.cold_store") as raised:
        Retention(cold_store=typed)
    assert "hunter2" not in str(raised.value)
    if isinstance(typed, str) and typed:
        monkeypatch.setenv("INTERLOCK_COLD_STORE", typed)
        with pytest.raises(ConfigurationError, match="INTERLOCK_COLD_STORE"):
            App([Agent("ops", Clerk())], redis_url="memory://unused").worker().start()


def test_a_worker_that_stops_reports_no_trouble_with_the_store(serve_real, folder):
    @asynccontextmanager
    async def slow_to_close():
        yield
        await asyncio.to_thread(until, lambda: failures(client) or not warm_keys(serve_real))

    client = serve_real(clerk(), retention=folder.retention(cold_after=0.5), lifespan=slow_to_close)
    run(client, "one")
    all_cold(serve_real)
    run(client, "two")
    serve_real.stop()
    assert (failures(client), warm_keys(serve_real)) == (0, [])
