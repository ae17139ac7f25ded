"""Why a Redis that answers cannot be used, in words that hold no address or password."""

from redis import exceptions

from interlock.schemas.errors import Trouble

SILENT = Trouble("Redis is not answering", "check that it is running and can be reached")
REFUSED_USER = Trouble("Redis refuses this user", "check the user, its password and its ACL")
REFUSED_WAIT = Trouble(
    "Redis has replicas but refuses WAIT, without which no write is known to have reached them",
    "allow the command: add +wait to the user's ACL, and do not rename it",
)
LOST_REPLICA = Trouble(
    "Redis has lost its last replica",
    "reconnect one; if it is gone for good, run `CONFIG SET repl-backlog-ttl 1` and set it back once Redis works",
)
BEING_REPLACED = Trouble("the sentinels are replacing this Redis primary", "wait for the failover to end")

# By the server's words, since redis-py drops some of the codes and a script's error has no class.
_REFUSALS = {
    "'maxmemory'": Trouble("Redis is full and refuses writes", "raise maxmemory"),
    "read only replica": Trouble(
        "Redis is a read-only replica", "use its primary or the sentinels, or promote it with `REPLICAOF NO ONE`"
    ),
    "MISCONF": Trouble(
        "Redis cannot save to its disk and refuses writes (MISCONF)", "free space on that disk; its log says more"
    ),
    "NOREPLICAS": Trouble(
        "Redis has fewer good replicas than min-replicas-to-write and refuses writes",
        "reconnect a replica, or lower that setting",
    ),
    "is busy running": Trouble("Redis is busy with a long script", "wait for it, or end it with `SCRIPT KILL`"),
    "is loading": Trouble("Redis is still loading its data", "wait for it"),
    "Link with MASTER is down": Trouble("Redis is a replica that has lost its primary", "use a primary"),
    "signed certificate": Trouble(
        "Redis's certificate is self-signed (certificate verify failed)",
        "add ssl_ca_certs=FILE to the URL or to INTERLOCK_REDIS_OPTIONS; "
        "if its host gives no such file, ssl_cert_reqs=none encrypts without verifying",
    ),
    "cluster is down": Trouble("the Redis cluster is down", "bring its failed primaries back"),
}


def slow_replicas(answered: int, needed: int) -> Trouble:
    return Trouble(
        f"only {answered} of Redis's {needed} replicas confirm its writes",
        "restart or remove the replica that lags in `INFO replication`",
    )


class Unconfirmed(exceptions.RedisError):
    """A primary cannot vouch that its writes would outlast a failover."""

    def __init__(self, trouble: Trouble) -> None:
        super().__init__(str(trouble))
        self.trouble = trouble


def diagnose(error: object) -> Trouble | None:
    """None if the server has not said what is wrong."""
    if isinstance(error, Unconfirmed):
        return error.trouble
    if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
        return REFUSED_USER
    return next((trouble for sign, trouble in _REFUSALS.items() if sign in str(error)), None)
