import subprocess

import pytest

from tests.sdk.cli.shell import Shell
from tests.support.servers import unused_port
from tests.support.waiting import until


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as shell:
        yield shell


@pytest.fixture
def connected(shell):
    """A shell whose REDIS_URL names a durable server of its own, with no worker."""
    port = str(unused_port())
    log = shell.folder / "redis.log"
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--appendonly", "yes", "--appendfsync", "always"]
    with log.open("w") as output, subprocess.Popen(command, cwd=shell.folder, stdout=output) as server:
        try:
            until(lambda: "Ready to accept" in log.read_text())
            shell.env["REDIS_URL"] = f"redis://127.0.0.1:{port}"
            yield shell
        finally:
            server.kill()
