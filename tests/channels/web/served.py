"""`interlock serve` as a process, and callers with tokens."""

import os
import re
import subprocess
import sys

import httpx

from tests.support.fleet import ROOT
from tests.support.waiting import until

RIGHTS = ("read", "submit", "decide", "cancel", "audit")
# Loading the certificate store takes longer than a request here, and none uses TLS.
PLAIN_HTTP = {"timeout": 30, "trust_env": False, "verify": False}


def is_ready(url):
    try:
        return httpx.get(f"{url}/readyz", **PLAIN_HTTP).status_code == 200
    except httpx.TransportError:
        return False


class Served:
    """Serves an app of tests/apps beside a fleet, which ends the process when it closes."""

    def __init__(self, fleet, app="api_desk", port=0):
        self.fleet = fleet
        self.log = fleet.folder / "server.log"
        command = [sys.executable, "-m", "interlock.cli", "serve", f"tests.apps.{app}:app"]
        with self.log.open("w") as output:
            env = os.environ | fleet.env | {"PORT": str(port)}
            self.process = subprocess.Popen(command, cwd=ROOT, env=env, stdout=output, stderr=output)
        fleet.workers.append(self.process)
        until(lambda: "server ready" in self.log.read_text() or self.process.poll() is not None, timeout=60)
        assert self.process.poll() is None, self.log.read_text()
        self.url = re.search(r"server ready: (\S+)", self.log.read_text())[1]
        self.anonymous = self._client({})

    def caller(self, person="alice", *rights, **options):
        issued = self.fleet.client.tokens.create(person, rights=rights or RIGHTS, **options)
        caller = self._client({"Authorization": f"Bearer {issued.secret}"})
        caller.issued = issued
        return caller

    def paused(self, caller, agent="ops", **fields):
        """Submits a run, and gives its id and that of the request for which it waits."""
        run_id = caller.post("/v1/runs", json={"agent": agent, "input": "ship it", **fields}).json()["run_id"]
        return run_id, self.fleet.client.wait(run_id, timeout=30).interrupt.pending.id

    def _client(self, headers):
        # Nobody closes these, so they keep no connection.
        limits = httpx.Limits(max_keepalive_connections=0)
        return httpx.Client(base_url=self.url, headers=headers, limits=limits, **PLAIN_HTTP)
