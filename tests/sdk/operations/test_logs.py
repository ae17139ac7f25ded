import io
import json
import logging

import pytest

from interlock import Agent, Client, Scope, Secret, tool
from interlock.cli.process.logs import JsonFormatter, TextFormatter
from interlock.models import FunctionLLM
from tests.sdk.cli.shell import Shell
from tests.support.kit import StrictModel, calls, run

HOSTILE = "x\x1b[2J\u2028\r\n2031-01-01 ERROR forged"


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()], ids=["text", "json"])
def test_a_line_names_its_run_and_tenant_and_cannot_be_forged(serve_real, formatter):
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(formatter)
    log = logging.Logger("myapp")
    log.addHandler(handler)

    def answer(messages):
        log.error("%s redis://u:hunter2@host", HOSTILE, exc_info=ValueError(HOSTILE))
        return "done"

    result = run(serve_real(Agent("ops", FunctionLLM(answer))), scope=Scope(tenant=HOSTILE))
    written = handler.stream.getvalue()
    first, *rest = written.splitlines()
    assert result.run_id in first
    assert "tenant" in first
    assert all(line.startswith("    ") for line in rest)
    assert not any(text in written for text in ("\x1b", "hunter2"))


def test_supervised_workers_log_json_and_each_runs_end(redis_server, tmp_path):
    with Shell(tmp_path) as shell, Client(redis_server.url, namespace="elsewhere") as client:
        settings = {"REDIS_URL": redis_server.url, "INTERLOCK_LOG_FORMAT": "JSON", "INTERLOCK_LOG_LEVEL": "debug"}
        worker = shell.start("worker", "shop:elsewhere", "--processes", "2", **settings).wait_for("worker ready", 2)
        run_id = client.submit("echo", "hi", scope=Scope(tenant="acme"))
        assert worker.wait_for("ended as").stop() == 0
    lines = [json.loads(line) for line in worker.output.splitlines()]
    about_runs = [(line["run_id"], line["tenant"], line["message"]) for line in lines if "run_id" in line]
    assert about_runs == [(run_id, "acme", "run of echo ended as completed")]


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()], ids=["text", "json"])
def test_a_tools_own_log_line_has_the_runs_secrets_masked(secret_key, serve_real, formatter):
    lines = []

    @tool
    def login(password: Secret):
        lines.append(formatter.format(logging.makeLogRecord({"msg": f"trying {password}"})))

    run(serve_real(Agent("ops", StrictModel(calls(("login", {"password": "hunter22"}))), tools=[login])))
    assert "trying [secret]" in lines[0]
