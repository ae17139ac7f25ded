"""`interlock retry`, after an outage in a worker process."""

import json

from interlock import Scope, verify_audit
from tests.sdk.cli.shell import interlock
from tests.support.kit import ended


def test_one_command_recovers_all_that_an_outage_failed(fleet):
    def retry(*arguments):
        return interlock("retry", *arguments, "--redis-url", fleet.url, "--namespace", fleet.namespace, "--by", "olga")

    fleet.start("outage", lease=10)
    client, chat, services = fleet.client, Scope("acme", "ann", "chat"), [f"service-{n}" for n in range(60)]
    runs = [client.submit("ops", name, scope=Scope(f"tenant-{n % 3}")) for n, name in enumerate(services)]
    runs += [ended(client, client.submit("ops", name, scope=chat)).run_id for name in ("api", "web")]
    other = client.submit("other", "db")
    assert {ended(client, run_id).status for run_id in (*runs, other)} == {"failed"}
    fleet.kill_all()
    fleet.release("provider")

    for nothing in (["--code", "hook_failed"], ["--since", "2999-01-01 14:30"], ["--since", "0s"]):
        assert retry(*nothing, "--yes").stderr == "no failed run matches\n"
    assert [retry("--since", "lately").returncode, retry(other, "--agent", "ops").returncode] == [2, 2]
    outage = "--agent", "ops", "--code", "MODEL_ERROR", "--since", "2h"
    shown = retry(*outage)
    assert (shown.returncode, shown.stdout.count("would retry")) == (2, 62)
    assert client.runs(status="queued") == []
    done = retry(*outage, "--yes", "--json")
    assert done.returncode == 0
    assert sorted(each["run_id"] for each in json.loads(done.stdout) if each["retried"]) == sorted(runs)

    fleet.start("outage", lease=10)
    answers = [client.wait(run_id, timeout=30).final_output for run_id in runs]
    assert answers == [f"{name} deployed" for name in (*services, "api", "web")]
    assert sorted(fleet.effects()) == sorted([*services, "api", "web", "db"])
    said = [each.content for each in client.sessions.load(scope=chat)]
    assert said == [text for name in ("api", "web") for text in (name, "", f"{name} deployed", f"{name} deployed")]
    assert verify_audit(client.export_audit()) == []

    named = retry(runs[0], other)
    skipped, retried = named.stdout.splitlines()
    assert (named.returncode, retried) == (1, f"retried {other}")
    assert skipped.startswith(f"skipped {runs[0]}") and skipped.endswith("is now completed")
    timeline = interlock("show", runs[0], "--redis-url", fleet.url, "--namespace", fleet.namespace).stdout
    assert "after model_error by olga via cli" in timeline
