"""Replicated servers, and clients that give up on them quickly."""

from contextlib import contextmanager

from interlock import Client
from interlock.broker.transport.loop_thread import client_loop
from tests.support.servers import RedisServer, in_sync
from tests.support.waiting import until

QUICK_SYNC = ("--repl-diskless-sync-delay", 0)


@contextmanager
def primary_and_replica(folder):
    with RedisServer(folder / "a", *QUICK_SYNC) as primary, RedisServer(folder / "b", *QUICK_SYNC) as replica:
        follow(replica, primary)
        yield primary, replica


def follow(replica, primary, replicas=1):
    replica.redis.replicaof("127.0.0.1", primary.port)
    until(lambda: in_sync(primary, replicas))


def lose_what_the_replica_lacks(primary, replica):
    """The primary takes the history of a replica that has left it, and then leads again."""
    follow(primary, replica)
    primary.redis.replicaof("NO", "ONE")
    follow(replica, primary)


def impatient(url, namespace):
    client = Client(url, namespace=namespace)

    async def hurry():
        client.aio.connection.runner.patience = 0.05

    client_loop().run(hurry())
    return client
