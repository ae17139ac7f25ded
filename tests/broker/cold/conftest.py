import pytest

from tests.broker.cold.kit import Store
from tests.support.minio import Minio


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr("interlock.actors.worker.stages.SWEEP_EVERY", 0.05)
    monkeypatch.setattr("interlock.broker.cold.keeper.SETTLE_MS", 20)
    monkeypatch.setattr("interlock.broker.cold.reader._CACHED_SECONDS", 0.01)


@pytest.fixture(scope="package")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def folder(tmp_path):
    return Store.folder(tmp_path / "cold store")


@pytest.fixture
def bucket(minio, namespace, monkeypatch):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    return Store.bucket(minio, namespace)


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)
