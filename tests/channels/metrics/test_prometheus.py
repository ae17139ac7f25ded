import contextlib
import json
import math
import re
import subprocess

import pytest

from interlock import Answer, App, Scope
from tests.apps.metered import agent
from tests.channels.metrics.scraping import OPS, Prometheus, Scrape, serving
from tests.support.waiting import until


def promtool(*arguments, input=None):
    done = subprocess.run(["promtool", *arguments], cwd=OPS, input=input, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "command", ["check config prometheus.yml", "check rules alerts.yml", "test rules alerts.test.yml"]
)
def test_promtool_passes_the_shipped_files(command):
    promtool(*command.split())


def test_prometheus_sees_exact_totals_from_four_workers_of_which_one_is_killed(fleet, tmp_path):
    client = fleet.client
    with serving(App([agent], redis_url=fleet.url, namespace=fleet.namespace)) as server:
        target = server.metrics_url.split("/")[2]
        with contextlib.closing(Prometheus(tmp_path, target)) as prometheus:
            workers = {worker.pid: worker for worker in (fleet.start("metered", lease=2) for _ in range(4))}
            until(lambda: prometheus.query("interlock_workers") == [4])
            assert prometheus.query("sum(interlock_runs_total)") == [0]

            doomed = client.submit("ops", "migrate")
            (pid,) = until(fleet.effects)
            until(lambda: prometheus.query("sum(interlock_steps_in_flight)") == [1])
            runs = [client.submit("ops", "hello", scope=Scope("acme")) for _ in range(50)]
            workers[int(pid)].kill()
            runs += [client.submit("ops", "hello", scope=Scope(f"guest-{n}")) for n in range(49)]
            doubt = client.wait(doomed, timeout=30).interrupt.pending
            until(lambda: prometheus.query("interlock_in_doubt_calls_pending") == [1])
            assert prometheus.query("interlock_requests_pending") == [1]
            client.decide(doubt.id, Answer("it went through"), by="alice")
            assert {client.wait(run, timeout=30).status for run in (doomed, *runs)} == {"completed"}

            until(lambda: prometheus.query("sum(interlock_runs_total)") == [100])
            until(lambda: prometheus.query("sum(interlock_steps_in_flight + interlock_queue_depth)") == [0])
            assert prometheus.query('interlock_runs_total{status="completed"}') == [100]
            assert prometheus.query("interlock_requests_pending") == [0]
            assert prometheus.query("interlock_tokens_total") == [1010]
            assert prometheus.query("interlock_tenant_tokens_total") == [500]
            assert prometheus.query('interlock_reclaims_total{stage="tool"}') == [1]
            assert prometheus.query('interlock_stage_duration_seconds_count{stage="model"}') == [101]

            for panel in json.loads((OPS / "grafana-dashboard.json").read_text())["panels"]:
                for query in panel["targets"]:
                    expression = query["expr"].replace("$instance", target).replace("$__rate_interval", "1m")
                    values = prometheus.query(expression)
                    assert values and not any(map(math.isnan, values)), expression
            for name in re.findall(r"interlock_\w+", (OPS / "alerts.yml").read_text()):
                assert prometheus.query(name), name
        promtool("check", "metrics", input=Scrape(server).text)
