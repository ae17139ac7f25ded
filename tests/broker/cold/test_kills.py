import json
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait
from types import SimpleNamespace

import pytest

from interlock import Scope, verify_audit
from tests.broker.cold import dying
from tests.broker.cold.kit import Store, all_cold, clerk, in_redis
from tests.conftest import Deployment
from tests.support.files import PNG
from tests.support.kit import run
from tests.support.waiting import until

ANN, BOB = Scope("acme", "ann", "s"), Scope("acme", "bob", "s")


@pytest.mark.parametrize("work", [dying.move, dying.erase])
def test_a_kill_at_any_write_loses_nothing_and_leaves_nothing(redis_server, namespace, store, work):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([dying.__name__])
    env = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    reaping = threading.Lock()  # a start polls the others too, and the second to read an exit code gets 255

    def trial(nth):
        own = Store(f"{store.address}/{nth}", store.objects, store._prefix and f"{store._prefix}/{nth}")
        with Deployment(redis_server.url, f"{namespace}-{nth}") as serve:
            client = serve(agent := clerk())
            run(client, "private", scope=ANN, files=[PNG])
            kept = run(client, "public", scope=BOB, files=[PNG])
            if work is dying.erase:
                serve(agent, retention=own.retention())
                all_cold(serve)
            serve.stop()
            where = SimpleNamespace(url=serve.url, namespace=serve.namespace)
            process = context.Process(target=work, args=(where, own.address, nth, env))
            with reaping:
                process.start()
            wait([process.sentinel])
            with reaping:
                process.join()
            assert client.get(kept.run_id) == kept

            if work is dying.erase:
                client.tenants.erase("acme", user="ann")
                assert not own.holds("private")
                assert "private" not in str(in_redis(serve))
            serve(agent, retention=own.retention())
            all_cold(serve)

            def named():
                packs = next(value for key, value in in_redis(serve).items() if key.endswith("}:packs"))
                return sorted(json.loads(pack)["object"].rpartition("/")[2] for pack in packs.values())

            until(
                lambda: named() == sorted(name.rpartition("/")[2] for name in own.packs()),
                every=0.1,
            )
            scopes = [BOB] if work is dying.erase else [ANN, BOB]
            assert [each.scope for each in client.runs()] == scopes[::-1]
            assert [client.sessions.load(scope=each)[0].files[0].data for each in scopes] == [PNG.data] * len(scopes)
            assert verify_audit(list(client.export_audit())) == []
            return process.exitcode

    endings = []
    with ThreadPoolExecutor(4) as pool:
        while 0 not in endings:  # until one has got through all its writes
            endings += pool.map(trial, range(len(endings) + 1, len(endings) + 5))
    assert set(endings) == {-signal.SIGKILL, 0}
    assert endings.index(0) >= 8
