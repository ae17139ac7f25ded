"""Set-up mistakes end in one line that names the fix."""

import subprocess
import sys

import pytest

from interlock import Client
from tests.sdk.cli.shell import error_line
from tests.support.servers import unused_port


def test_settings_in_quotes_and_a_valkey_address_work(connected):
    url = connected.env["REDIS_URL"].replace("redis", "valkey")
    settings = {"NAMESPACE": '"interlock"', "TENANT": "'acme'", "LEASE": '"5"', "LOG_FORMAT": '"json"'}
    connected.env |= {"REDIS_URL": f'"{url}"'} | {f"INTERLOCK_{name}": value for name, value in settings.items()}
    connected.start("worker", "shop:app").wait_for("worker ready")
    assert connected("runs", "--json").stdout.strip() == "[]"
    with Client(f"'{url}'") as client:
        assert client.runs() == []


def test_no_redis_names_the_ways_to_get_one(shell):
    line = error_line(shell("pending"))
    assert "REDIS_URL" in line
    assert "interlock dev" in line
    assert "REDIS_URL" in error_line(shell("worker", "shop:app"))


@pytest.mark.parametrize("command", [("runs",), ("worker", "shop:app"), ("worker", "shop:app", "--processes", "2")])
def test_an_unreachable_redis_is_named_without_its_password(shell, command):
    address = f"127.0.0.1:{unused_port()}"
    line = error_line(shell(*command, REDIS_URL=f"redis://user:hunter2@{address}"))
    assert address in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:6379",
        "redis://:hunter2/x@127.0.0.1",
        "redis://127.0.0.1:hunter2",
        "redis://127.0.0.1:1?pasword=hunter2",
    ],
)
def test_a_malformed_url_is_not_echoed(shell, url):
    line = error_line(shell("runs", "--redis-url", url))
    assert "malformed" in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("path", "fix"),
    [
        ("shop", "myapp:app"),
        ("shoq:app", "start from the folder"),
        ("./shop.py:ap", "use shop:app or shop:elsewhere"),
        ("shop:agents", "not App"),
        ("broken:app", "No module named 'not_installed' (broken.py, line 2)"),
    ],
)
def test_a_wrong_app_names_the_fix(shell, path, fix):
    (shell.folder / "broken.py").write_text("\nimport not_installed\n")
    assert fix in error_line(shell("worker", path))


@pytest.mark.parametrize(("flag", "value"), [("--stages", "model,tols"), ("--lease", "nan"), ("--processes", "0")])
def test_a_bad_setting_is_a_usage_error(shell, flag, value):
    done = shell.here("worker", "shop:app", flag, value)
    assert done.returncode == 2
    assert flag in done.stderr


def test_an_empty_idempotency_key_is_a_usage_error(shell):
    assert shell("run", "echo", "hi", "--idempotency-key", "").returncode == 2


def test_a_namespace_that_contradicts_the_app_is_refused(shell):
    line = error_line(shell("worker", "shop:elsewhere", INTERLOCK_NAMESPACE="staging"))
    assert "'staging'" in line
    assert "'elsewhere'" in line


def test_start_up_imports_no_model_library():
    code = "import sys, interlock.cli.main; print(*{'fakeredis', 'openai'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
