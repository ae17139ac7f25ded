"""Tries each command that Interlock needs, since a host or an ACL may refuse one that is first used weeks later."""

import json
from collections.abc import Awaitable

from redis import exceptions

from interlock.broker.transport.script_runner import DIRECTORY, PASSING_ERRORS, ScriptRunner
from interlock.broker.transport.topology import SOCKET_TIMEOUT
from interlock.broker.transport.trouble import diagnose
from interlock.schemas.errors import Trouble

# `$` is a key that holds a string until the last line. Redis checks its type only once it has allowed the command.
IN_SCRIPTS = """
    SET $ 1 PX 1000; GET $; EXISTS $; TTL $; PTTL $; PERSIST $; PEXPIREAT $ 9000000000000; EXPIRE $ 1; PEXPIRE $ 1000;
    HSET $ f v; HSETNX $ f v; HGET $ f; HMGET $ f; HGETALL $; HKEYS $; HVALS $; HLEN $; HEXISTS $ f; HSCAN $ 0;
    HDEL $ f; HINCRBY $ f 1; HINCRBYFLOAT $ f 1;
    LPUSH $ v; RPUSH $ v; LPOP $; LINDEX $ 0; LLEN $; LRANGE $ 0 0; LREM $ 0 v; LTRIM $ 0 0;
    SADD $ v; SREM $ v; SCARD $; SISMEMBER $ v; SMEMBERS $;
    ZADD $ 0 v; ZREM $ v; ZCARD $; ZCOUNT $ 0 0; ZLEXCOUNT $ - +; ZPOPMIN $; ZSCORE $ v; ZRANK $ v;
    ZRANGE $ 0 0; ZRANGEBYLEX $ - +; ZREVRANGEBYLEX $ + -; ZRANGEBYSCORE $ 0 0; ZREMRANGEBYSCORE $ 0 0;
    XADD $ * f v; XACK $ g 0; XDEL $ 0; XLEN $; XRANGE $ - +; XREVRANGE $ + -; XTRIM $ MAXLEN 0; XCLAIM $ g c 0 0;
    XPENDING $ g; XREADGROUP GROUP g c STREAMS $ >; XGROUP CREATE $ g 0; XGROUP DELCONSUMER $ g c; XINFO CONSUMERS $ g;
    TIME; INFO replication; PUBLISH $ v; PUBSUB NUMSUB $; COPY $ $2 REPLACE; RENAME $2 $; UNLINK $2; DEL $
"""
ON_A_CLUSTER = "; SPUBLISH $ v; PUBSUB SHARDNUMSUB $"
_TRY_EACH = """
local errors = {}
for place, command in ipairs(cjson.decode(ARGV[1])) do
  local reply = redis.pcall(unpack(command))
  errors[place] = type(reply) == 'table' and reply.err or ''
end
return errors
"""
_READ = "return redis.call('EXISTS', ARGV[1])"
_AFTER_ALLOWING = ("WRONGTYPE", "NOGROUP", "no such key", "key to exist")
_UNDECLARED_KEYS = Trouble(
    "this server cannot serve Interlock, since its scripts may use only the keys that they declare",
    "use Redis or Valkey, with a user that has every key of the namespace",
)


async def unmet_need(runner: ScriptRunner) -> Trouble | None:
    """Says nothing of a passing trouble, such as a full Redis."""
    try:
        return await _try_commands(runner)
    except (*PASSING_ERRORS, exceptions.NoPermissionError) as error:
        raise runner.unreachable(error) from error


async def refuses_wait(runner: ScriptRunner) -> bool:
    """That matters only to a server with replicas."""
    refusal = await _refusal(runner.topology.on_primaries("WAIT", 0, 1))
    return bool(refusal) and diagnose(refusal) is None


async def _try_commands(runner: ScriptRunner) -> Trouble | None:
    prefix, execute = runner.prefix(DIRECTORY), runner.topology.execute
    key, declared = f"{prefix}probe", (2, f"{prefix}a", f"{prefix}b")
    refusals = {
        "EVAL": await _refusal(execute("EVAL", "return 0", *declared)),
        "EVALSHA": await _refusal(execute("EVALSHA", "0" * 40, *declared)),
        "SUBSCRIBE": await _refusal(_subscribe(runner, key)),
    }
    if not refusals["EVAL"]:
        of_declared, of_other = [await _refusal(execute("EVAL", _READ, *declared, each)) for each in (declared[1], key)]
        if of_other and not of_declared:
            return _UNDECLARED_KEYS
        needed = IN_SCRIPTS + (ON_A_CLUSTER if runner.topology.shards_notices else "")
        commands = [[word.replace("$", key) for word in each.split()] for each in needed.split(";")]
        errors = await execute("EVAL", _TRY_EACH, *declared, json.dumps(commands))
        for (name, *_), error in zip(commands, map(bytes.decode, errors), strict=True):
            if error and not any(sign in error for sign in _AFTER_ALLOWING):
                refusals[name] = error
    lasting = {name: error for name, error in refusals.items() if error and diagnose(error) is None}
    if not lasting:
        return None
    cause = f"Redis refuses {', '.join(lasting)} ({next(iter(lasting.values()))})"
    return Trouble(cause, "allow that in the user's ACL, or choose a host or a plan that does")


async def _subscribe(runner: ScriptRunner, channel: str) -> None:
    async with runner.topology.subscriber(channel) as pubsub:
        await (pubsub.ssubscribe if runner.topology.shards_notices else pubsub.subscribe)(channel)
        await pubsub.get_message(timeout=SOCKET_TIMEOUT)


async def _refusal(command: Awaitable[object]) -> str:
    try:
        await command
    except PASSING_ERRORS:
        raise
    except exceptions.ResponseError as error:
        return "" if isinstance(error, exceptions.NoScriptError) else str(error)
    return ""
