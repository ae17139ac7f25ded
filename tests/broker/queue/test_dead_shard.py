"""Raw decisions on a cluster that has lost a shard."""

from redis.crc import key_slot

from interlock import Scope
from interlock.broker.transport.topology import spread_tag
from interlock.schemas.ids import partition_of
from tests.conftest import Deployment
from tests.support.kit import ended, mailer, pause
from tests.support.servers import RedisCluster, cluster_command
from tests.support.waiting import until


def test_a_dead_shard_holds_up_only_its_own_raw_decisions(tmp_path):
    agent, sent = mailer("ann")
    inbox = "shards:decisions"
    with RedisCluster(tmp_path, "--cluster-node-timeout", 500) as cluster, Deployment(cluster.url, "shards") as serve:
        client = serve(agent, worker={"lease": 1})
        requests = [pause(client, scope=Scope(f"tenant-{n}")) for n in range(4)]
        by_node = {cluster.owner(key_slot(spread_tag(partition_of(each.id)).encode())): each for each in requests}
        home, directory = (cluster.owner(key_slot(key.encode())) for key in (inbox, "directory"))
        doomed = next(node for node in cluster.nodes if node not in (home, directory))
        stuck, free = by_node[doomed], by_node[home]

        doomed.kill()
        until(lambda: b"master,fail " in cluster_command(home, "NODES"))
        for request in [stuck] * 150 + [free]:  # more than one read holds
            home.redis.xadd(inbox, {"request": request.id, "verdict": "approve", "by": "alice"})
        assert (ended(client, free.run_id).status, sent) == ("completed", ["ann"])

        doomed.start()
        assert (ended(client, stuck.run_id).status, sent) == ("completed", ["ann", "ann"])
        until(lambda: home.redis.xlen(inbox) == 0)
