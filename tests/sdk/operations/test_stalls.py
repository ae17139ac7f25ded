"""A Redis that answers reads and stalls runs: /readyz, `doctor` and the client each name the cause."""

import signal
from contextlib import closing, contextmanager

import pytest

from interlock import RedisUnavailableError
from tests.broker.transport.kit import follow, impatient, primary_and_replica
from tests.channels.web.served import Served, is_ready
from tests.sdk.operations.test_doctor import found
from tests.support.fleet import Fleet
from tests.support.servers import RedisCluster, in_sync
from tests.support.waiting import until


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stalls")
    with primary_and_replica(folder) as pair, closing(Fleet(pair[0].url, "stalls", folder)) as fleet:
        served = Served(fleet)
        fleet.client.submit("echo", "hi")
        yield *pair, served, served.caller()


@contextmanager
def setting(server, name, value):
    before = server.redis.config_get(name)[name]
    server.redis.config_set(name, value)
    try:
        yield
    finally:
        server.redis.config_set(name, before)


def full(primary, _):
    return setting(primary, "maxmemory", 1)


def too_few_replicas(primary, _):
    return setting(primary, "min-replicas-to-write", 2)


@contextmanager
def hung_replica(_, replica):
    replica.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        replica.process.send_signal(signal.SIGCONT)


@contextmanager
def lost_replica(primary, replica):
    replica.redis.replicaof("NO", "ONE")
    try:
        until(lambda: primary.redis.info("replication")["connected_slaves"] == 0)
        yield
    finally:
        follow(replica, primary)


@contextmanager
def no_wait(primary, _):
    primary.redis.execute_command("ACL SETUSER default -wait")
    try:
        yield
    finally:
        primary.redis.execute_command("ACL SETUSER default +wait")


@contextmanager
def read_only(primary, replica):
    with lost_replica(primary, replica):
        follow(primary, replica)
        try:
            yield
        finally:
            primary.redis.replicaof("NO", "ONE")


@contextmanager
def failing_disk(primary, _):
    (primary.folder / "dump.rdb").unlink(missing_ok=True)
    (primary.folder / "dump.rdb").mkdir()
    try:
        with setting(primary, "save", "3600 1"):
            primary.redis.bgsave()
            until(lambda: primary.redis.info("persistence")["rdb_last_bgsave_status"] == "err")
            yield
    finally:
        (primary.folder / "dump.rdb").rmdir()


@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        (full, "is full", "raise maxmemory"),
        (hung_replica, "0 of Redis's 1 replicas", "restart or remove the replica"),
        (lost_replica, "lost its last replica", "repl-backlog-ttl"),
        (no_wait, "refuses WAIT", "+wait"),
        (too_few_replicas, "min-replicas-to-write", "lower that setting"),
        (failing_disk, "cannot save to its disk", "free space"),
        (read_only, "read-only replica", "use its primary"),
    ],
)
def test_what_stalls_runs_is_named_with_its_fix(deployed, operator, fault, cause, fix):
    primary, replica, served, _ = deployed
    until(lambda: in_sync(primary, 1) and is_ready(served.url))
    with fault(primary, replica), impatient(primary.url, "stalls") as client:
        answer = served.anonymous.get("/readyz")
        assert (answer.status_code, answer.json().get("code")) == (503, "redis_unavailable")
        assert "127.0.0.1" not in answer.text
        with pytest.raises(RedisUnavailableError) as refused:
            client.submit("echo", "hi")
        problems = found(operator, "--redis-url", primary.url, "--namespace", "stalls")
    for told in (answer.json()["message"], str(refused.value), problems):
        assert cause in told and fix in told and "REDIS_URL" not in told
    assert "no worker is alive" not in problems


def test_an_http_caller_learns_the_cause_but_no_address(deployed):
    primary, replica, _, caller = deployed
    with no_wait(primary, replica):
        answer = caller.post("/v1/runs", json={"agent": "echo", "input": "hi"})
    assert answer.status_code == 503
    assert "refuses WAIT" in answer.text and "may still take effect" in answer.text and "127.0.0.1" not in answer.text


def test_every_primary_of_a_cluster_is_probed(operator, tmp_path):
    with RedisCluster(tmp_path) as cluster, impatient(cluster.url, "stalls") as client:
        client.submit("echo", "hi")
        for node in cluster.nodes:
            with too_few_replicas(node, None):
                assert "min-replicas-to-write" in found(operator, "--redis-url", cluster.url, "--namespace", "stalls")


def test_doctor_warns_of_a_disk_that_is_not_synced(deployed, operator):
    with setting(deployed[0], "appendfsync", "everysec"):
        assert "set `appendfsync always`" in found(operator, "--redis-url", deployed[0].url, status="warning")
