import json

import pytest
from typer.testing import CliRunner

from interlock import Client
from interlock.cli.main import program


class Operator:
    """Runs the command in this process."""

    def __call__(self, *arguments, status=0):
        done = CliRunner().invoke(program(), arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status))


@pytest.fixture
def operator(redis_server, namespace, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REDIS_URL", redis_server.url)
    monkeypatch.setenv("INTERLOCK_NAMESPACE", namespace)
    return Operator()


@pytest.fixture
def client(redis_server, namespace):
    with Client(redis_server.url, namespace=namespace) as client:
        yield client
