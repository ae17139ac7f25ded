import pytest

from tests.broker.transport.kit import primary_and_replica


@pytest.fixture
def pair(tmp_path):
    with primary_and_replica(tmp_path) as servers:
        yield servers
