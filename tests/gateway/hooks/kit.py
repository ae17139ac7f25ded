import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from interlock import Approve
from tests import ROOT
from tests.support.waiting import until

STARTER_RULES = (ROOT / "sdk/cli/starter/gateway.rules.yaml.txt").read_text()
INTERLOCK = (sys.executable, "-m", "interlock.cli")
# What the programs sent for a shell command. Cursor's is from its documentation.
EVENTS = json.loads(Path(__file__).with_name("recorded_events.json").read_text())


class Desk(ExitStack):
    """A served gateway named dev, a token for it, and a folder to work in."""

    def __init__(self, client, url, tmp_path):
        super().__init__()
        self.client, self.url, self.folder = client, url, tmp_path / "shop"
        self.folder.mkdir()
        self.token = client.tokens.create("eve", rights=["call"], only=["dev"]).secret
        self.env = os.environ | {"INTERLOCK_URL": url, "INTERLOCK_TOKEN": self.token}

    def start(self, *argv, stdin="", env=None, **options):
        """With `stdin=None` its input never ends."""
        reader, writer = os.pipe()
        pipes = {"stdin": reader, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        options = {"cwd": self.folder, "env": env or self.env, "start_new_session": True} | pipes | options
        process = self.enter_context(subprocess.Popen(argv, **options))
        self.callback(process.kill)
        os.close(reader)
        if stdin is None:
            self.callback(os.close, writer)
        else:
            os.write(writer, stdin.encode())
            os.close(writer)
        return process

    def dead_url(self):
        """A port that is ours, and on which nothing listens."""
        held = self.enter_context(socket.socket())
        held.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{held.getsockname()[1]}"

    def request(self):
        return until(self.client.pending, timeout=60)[0]

    def decide(self, decision=True):
        request = self.request()
        assert self.client.decide(request.id, decision, by="ann").taken
        return request

    def edit(self, **arguments):
        self.decide(Approve(arguments=arguments))


def ended(process):
    out, err = process.communicate(timeout=90)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)
