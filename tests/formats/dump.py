"""Redis data as plain JSON, and back."""


def dump(redis):
    """Every key that would outlast a long stop. `redis` must decode its responses."""
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "set": lambda key: sorted(redis.smembers(key)),
        "list": lambda key: redis.lrange(key, 0, -1),
        "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True)),
        "stream": lambda key: _stream(redis, key),
    }
    lasting = sorted(key for key in redis.scan_iter() if redis.ttl(key) == -1)
    return {key: {(kind := redis.type(key)): readers[kind](key)} for key in lasting}


def _stream(redis, key):
    groups = redis.xinfo_groups(key)
    assert not any(group["pending"] for group in groups), f"a worker still holds entries of {key}"
    return {
        "entries": dict(redis.xrange(key)),
        "groups": {group["name"]: group["last-delivered-id"] for group in groups},
        "last": redis.xinfo_stream(key)["last-generated-id"],
    }


def load(redis, keys):
    writers = {
        "string": redis.set,
        "hash": lambda key, fields: redis.hset(key, mapping=fields),
        "set": lambda key, members: redis.sadd(key, *members),
        "list": lambda key, items: redis.rpush(key, *items),
        "zset": redis.zadd,
        "stream": lambda key, stream: _load_stream(redis, key, stream),
    }
    for key, typed in keys.items():
        [(kind, value)] = typed.items()
        writers[kind](key, value)


def _load_stream(redis, key, stream):
    for entry_id, fields in stream["entries"].items():
        redis.xadd(key, fields, id=entry_id)
    for name, delivered in stream["groups"].items():
        redis.xgroup_create(key, name, id=delivered, mkstream=True)
    if redis.exists(key):
        redis.execute_command("XSETID", key, stream["last"])
