"""An item moves byte for byte, or not at all."""

import random

from interlock import Scope
from interlock.broker.cold.keeper import Keeper
from interlock.broker.cold.packs import decode_key, encode
from tests.broker.cold.kit import all_cold, all_due, clerk, warm_keys
from tests.support.kit import decide, run
from tests.support.servers import raw_client
from tests.support.waiting import until


def approved(client, *names):
    requests = [run(client, f"mail {name}", scope=Scope("acme", name[:3])).interrupt.pending for name in names]
    return [decide(client, request, True).run_id for request in requests]


def views(client, run_ids):
    lists = [client.runs(limit=None, tenant="acme", user=user) for user in (None, "ann", "bob")]
    return [client.journal(each) for each in run_ids], lists, client.stats()


def test_an_item_that_changes_while_its_pack_is_written_stays_and_the_others_move(serve_real, folder, monkeypatch):
    client, write = serve_real(agent := clerk()), Keeper.write
    run_ids = approved(client, "ann", "bob", "eve")
    before = views(client, run_ids)

    async def write_and_change(self, *arguments):
        pack = await write(self, *arguments)
        if pack.shelf == "ended:ops":
            raw.hset(head, "due:slack", 1)
        return pack

    with raw_client(serve_real.url) as raw:
        (head,) = raw.scan_iter(f"{serve_real.namespace}:*:{run_ids[1]}", count=5000)
        monkeypatch.setattr(Keeper, "write", write_and_change)
        all_due(serve_real)
        client = serve_real(agent, retention=folder.retention())
        until(lambda: sorted(warm_keys(serve_real)) == [head.decode(), f"{head.decode()}:journal"])
        assert views(client, run_ids) == before
        monkeypatch.setattr(Keeper, "write", write)
        raw.hdel(head, "due:slack")
    all_cold(serve_real)
    assert views(client, run_ids) == before


def test_a_key_reads_the_same_whether_lua_or_python_packed_it(redis_server):
    sizes = (0, 1, 31, 32, 255, 256, 65535, 65536)  # on each side of every change of header
    values = [random.Random(size).randbytes(size) for size in sizes] + [b"17", "zoë 🎉".encode()]
    with raw_client(redis_server.url) as raw:
        assert decode_key(raw.eval("return cmsgpack.pack(ARGV)", 0, *values)) == values
    assert decode_key(encode(values)) == values
