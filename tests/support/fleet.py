"""Worker processes, started as users start them."""

import os
import subprocess
import sys

from interlock import Client
from tests import ROOT
from tests.support.waiting import until


class Fleet:
    """Runs `interlock worker` on app modules in tests/apps, which read their settings through tests.support.effects."""

    def __init__(self, url, namespace, folder):
        self.url = url
        self.namespace = namespace
        self.folder = folder
        self.client = Client(url, namespace=namespace)
        self.env = {"REDIS_URL": url, "INTERLOCK_NAMESPACE": namespace, "TEST_FOLDER": str(folder)}
        self.workers = []

    def start(self, app, *flags, lease=1, **env):
        """Starts a worker for the app in tests/apps/<app>.py, and returns its process once it is serving."""
        return self._ready(*self._launch(app, flags, lease, env))

    def start_many(self, count, app, *flags, lease=1, **env):
        """They load side by side."""
        for launched in [self._launch(app, flags, lease, env) for _ in range(count)]:
            self._ready(*launched)

    def _launch(self, app, flags, lease, env):
        log = self.folder / f"worker-{len(self.workers)}.log"
        command = [sys.executable, "-m", "interlock.cli", "worker", f"tests.apps.{app}:app", "--lease", str(lease)]
        with log.open("w") as output:
            worker = subprocess.Popen(
                [*command, *flags], cwd=ROOT, env=os.environ | self.env | env, stdout=output, stderr=output
            )
        self.workers.append(worker)
        return worker, log

    def _ready(self, worker, log):
        until(lambda: "worker ready" in log.read_text() or worker.poll() is not None)
        assert "worker ready" in log.read_text(), log.read_text()
        return worker

    def kill_all(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def logs(self):
        return "".join(log.read_text() for log in sorted(self.folder.glob("worker-*.log")))

    def effects(self):
        """What the tools have recorded, outside Redis."""
        record = self.folder / "effects"
        return record.read_text().splitlines() if record.exists() else []

    def release(self, name):
        (self.folder / f"released-{name}").touch()

    def close(self):
        self.kill_all()
        self.client.close()
