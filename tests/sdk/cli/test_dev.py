"""`interlock dev` and its data folder."""

import os
import signal
import stat
import subprocess

import pytest
import redis

from tests.sdk.cli.shell import error_line, gone
from tests.support.waiting import until


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_waiting_run_survives_a_restart(shell, ending):
    first = shell.start("dev", "shop:app").wait_for("worker ready")
    (server,) = first.children()
    request = shell.pause("ops", "billing")
    kept = shell.read(".interlock/secret-key"), shell.read(".interlock/redis-url")
    os.killpg(first.process.pid, ending)
    first.process.wait(30)

    shell.start("dev", "shop:app").wait_for("worker ready")
    assert gone(server)
    assert (shell.read(".interlock/secret-key"), shell.read(".interlock/redis-url")) == kept
    assert shell("approve", request["id"]).returncode == 0
    until(lambda: shell.read("restarted") == "billing\n")


def test_the_data_is_durable_private_and_ignored_by_git(shell):
    dev = shell.start("dev", "shop:elsewhere").wait_for("worker ready")
    with redis.Redis.from_url(shell.read(".interlock/redis-url").strip(), decode_responses=True) as server:
        wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "bind": "127.0.0.1"}
        assert server.config_get(*wanted) == wanted
    assert stat.S_IMODE((shell.folder / ".interlock").stat().st_mode) == 0o700
    subprocess.run(["git", "init", "-q"], cwd=shell.folder, check=True)
    assert b".interlock" not in subprocess.check_output(["git", "status", "--short"], cwd=shell.folder)

    assert shell("run", "echo", "hi").stdout == "from elsewhere\n"
    assert shell.json("runs", INTERLOCK_NAMESPACE="interlock") == []
    assert "already runs" in error_line(shell("dev", "shop:app"))
    assert dev.stop() == 0
    assert "interlock dev" in error_line(shell("runs"))


def test_another_worker_in_the_folder_gets_the_same_secret_key(shell):
    shell.start("dev", "shop:app").wait_for("worker ready")
    (shell.folder / "spy.py").write_text(
        "import os, pathlib; from shop import app; pathlib.Path('key').write_text(os.environ['INTERLOCK_SECRET_KEY'])"
    )
    shell.start("worker", "spy:app").wait_for("worker ready")
    assert shell.read("key") == shell.read(".interlock/secret-key").strip() != ""


def test_dev_ends_when_its_redis_dies(shell):
    dev = shell.start("dev", "shop:app").wait_for("worker ready")
    dev.children()[0].kill()
    assert dev.process.wait(30) == 1
    assert "error: redis-server ended" in dev.output


def test_dev_refuses_an_app_that_is_tied_to_another_redis(connected):
    url = connected.env["REDIS_URL"]
    (connected.folder / "tied.py").write_text(f"from interlock import App\napp = App([], redis_url={url!r})")
    assert "redis_url" in error_line(connected("dev", "tied:app"))


def test_a_missing_redis_server_names_the_package(shell):
    assert "apt install redis-server" in error_line(shell("dev", "shop:app", PATH=str(shell.folder)))
