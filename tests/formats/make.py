"""`python -m tests.formats.make` writes the fixture of the current format. It never replaces one."""

import json
import os
import sys
import tempfile
from pathlib import Path

from interlock import Scope
from interlock.schemas.run import FORMAT
from tests.conftest import Deployment
from tests.formats import desk
from tests.formats.dump import dump
from tests.support.kit import PATIENCE, decide
from tests.support.servers import RedisServer, raw_client


def make_runs(deployment):
    client = deployment(*desk.agents([]))

    def rest(agent, **scope):
        return client.wait(client.submit(agent, "go", scope=Scope("acme", "ann", **scope)), timeout=PATIENCE)

    results = {name: rest(name) for name in ("quorum", "deadline", "secret", "question", "doubt", "parent")}
    results["approval"] = rest("approval", session="busy")
    decide(client, results["quorum"].interrupt.pending, True, by="alice")
    results["approved"] = decide(client, rest("approval").interrupt.pending, True)
    results["cancelled"] = client.cancel(rest("approval").run_id)
    results["chat"] = rest("chat", session="talk")
    deployment.stop()
    return {name: result.run_id for name, result in results.items()} | {
        "queued": client.submit("chat", "more", scope=Scope("acme", "ann", "talk"), idempotency_key="once")
    }


def main():
    path = Path(__file__).with_name(f"format-{FORMAT}.json")
    if path.exists():
        sys.exit(f"{path} exists. Raise FORMAT, or delete the file if its format was never released.")
    for name in [name for name in os.environ if name.startswith("INTERLOCK_")]:
        del os.environ[name]
    os.environ.update(desk.KEYS)
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        with Deployment(server.url, "interlock") as deployment:
            runs = make_runs(deployment)
        with raw_client(server.url, decode_responses=True, protocol=2) as redis:
            keys = dump(redis)
    path.write_text(json.dumps({"runs": runs, "keys": keys}, indent=1) + "\n", encoding="utf-8")
    print(f"wrote {len(runs)} runs in {len(keys)} keys to {path}")


if __name__ == "__main__":
    main()
