"""Setting up the server in mcp_server.py."""

import socket
import subprocess
import sys

import psutil

from interlock import Agent, MCPTools
from tests import ROOT
from tests.support.servers import unused_port
from tests.support.waiting import until


class Shop:
    """Over stdio the worker starts it."""

    def __init__(self, folder, transport):
        self.folder = folder
        self.port = unused_port() if transport == "http" else None
        self.command = [sys.executable, ROOT / "tests/support/mcp_server.py", folder]
        self.process = None

    def start(self):
        if self.port and not self.listens():
            self.process = subprocess.Popen([*self.command, str(self.port)])
            until(self.listens)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        pid = self.pid
        psutil.Process(pid).kill()
        until(lambda: self.process.poll() if self.process else not psutil.pid_exists(pid))

    def tools(self, **options):
        if self.port:
            return MCPTools(url=f"http://127.0.0.1:{self.port}/mcp", headers={"X-Shop-Key": "k1\n"}, **options)
        return MCPTools(command=self.command, env={"SHOP_KEY": "k1"}, **options)

    def agent(self, model, **options):
        """Built anew for each worker, which so knows nothing of what the last one found."""
        return Agent("ops", model, tools=[self.tools(**options)])

    @property
    def pid(self):
        return int((self.folder / "pid").read_text())

    @property
    def effects(self):
        record = self.folder / "effects"
        return record.read_text().splitlines() if record.exists() else []
