"""`python -m tests.formats.make` writes the missing fixtures of the current format. It never replaces one."""

import json
import os
import sys
import tempfile
from base64 import b64encode
from pathlib import Path

from interlock import Scope
from interlock.schemas.run import FORMAT
from tests.broker.cold.kit import Store, all_cold
from tests.conftest import Deployment
from tests.formats import desk
from tests.formats.dump import dump
from tests.support.files import PNG
from tests.support.kit import PATIENCE, decide, ended
from tests.support.servers import RedisServer, raw_client


def make_runs(deployment, _folder):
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
    queued = client.submit("chat", "more", scope=Scope("acme", "ann", "talk"), idempotency_key="once")
    return {"runs": {name: result.run_id for name, result in results.items()} | {"queued": queued}}


def make_cold_runs(deployment, folder):
    client = deployment(*desk.agents([]), retention=Store.folder(folder).retention())
    mailed = client.submit("approval", "go", scope=Scope("acme", "ann"), idempotency_key="once")
    decide(client, client.wait(mailed, timeout=PATIENCE).interrupt.pending, True)
    chat = ended(client, client.submit("chat", "zoë 🎉", scope=Scope("acme", "ann", "talk"), files=[PNG])).run_id
    all_cold(deployment)
    deployment.stop()
    objects = {str(each.relative_to(folder)): each.read_bytes() for each in folder.rglob("*") if each.is_file()}
    return {
        "runs": {"approved": mailed, "chat": chat},
        "objects": {name: b64encode(data).decode() for name, data in objects.items()},
    }


def write(path, make):
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        cold = Path(folder, "cold").resolve()
        with Deployment(server.url, "interlock") as deployment:
            fixture = make(deployment, cold)
        with raw_client(server.url, decode_responses=True, protocol=2) as redis:
            fixture["keys"] = dump(redis)
    path.write_text(json.dumps(fixture, indent=1).replace(str(cold), desk.COLD_FOLDER) + "\n", encoding="utf-8")
    print(f"wrote {len(fixture['runs'])} runs in {len(fixture['keys'])} keys to {path}")


def main():
    makers = {Path(__file__).with_name(f"format-{FORMAT}{kind}.json"): make for kind, make in KINDS.items()}
    if all(path.exists() for path in makers):
        sys.exit("They all exist. Raise FORMAT, or delete the files if their format was never released.")
    for name in [name for name in os.environ if name.startswith("INTERLOCK_")]:
        del os.environ[name]
    os.environ.update(desk.KEYS)
    for path, make in makers.items():
        if not path.exists():
            write(path, make)


KINDS = {"": make_runs, "-cold": make_cold_runs}

if __name__ == "__main__":
    main()
