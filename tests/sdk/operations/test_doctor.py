import sys
from types import ModuleType, SimpleNamespace

import pytest

from interlock import Agent, App, Secret, tool
from interlock.channels.slack import Slack
from interlock.cli.commands.doctor import _forecast
from interlock.client.inspection import Growth, Primary
from tests.support.kit import StrictModel, calls, pause
from tests.support.servers import RedisServer
from tests.support.slack_server import SlackServer, Team


def found(operator, *arguments, status="problem", exit=1):
    findings = operator.json("doctor", *arguments, status=exit)["findings"]
    assert all(each["fix"] for each in findings if each["status"] != "ok")
    return "\n".join(f"{each['message']}: {each['fix']}" for each in findings if each["status"] == status)


@pytest.fixture
def deployed(monkeypatch, namespace):
    def deployed(*agents, **options):
        module = ModuleType("checked")
        module.app = App(agents, namespace=namespace, **options)
        monkeypatch.setitem(sys.modules, "checked", module)
        monkeypatch.setattr(sys, "path", list(sys.path))
        return "checked:app"

    return deployed


def test_pauses_and_missing_keys_are_only_warnings(operator, serve_real, monkeypatch):
    serve_real(Agent("ops", StrictModel())).tenants.pause(tool="deploy")
    monkeypatch.setenv("INTERLOCK_SECRET_KEY", "a" * 32)
    warnings = found(operator, status="warning", exit=0)
    assert "interlock tenants unpause --tool deploy '*'" in warnings
    assert "INTERLOCK_AUDIT_KEY" in warnings
    assert "INTERLOCK_SECRET_KEY" not in warnings


def test_every_stage_and_agent_needs_a_worker(operator, serve_real, client, deployed):
    client.submit("retired", "go")
    assert "no worker is alive" in found(operator)
    serve_real(Agent("ops", StrictModel()), worker={"stages": ["model", "guardrail"]})
    problems = found(operator, deployed(Agent("ops", StrictModel()), Agent("new", StrictModel())))
    assert "no worker serves tool, approval for agent ops" in problems
    assert "no worker serves guardrail, model, tool, approval for agent new" in problems
    assert "for agent retired (steps waiting: 1)" in problems


def test_a_redis_that_could_lose_runs_is_full_or_is_down(operator, tmp_path):
    with RedisServer(tmp_path, "--appendonly", "no", "--maxmemory-policy", "volatile-lru") as server:
        server.redis.config_set("maxmemory", server.redis.info()["used_memory"] // 2)
        problems = found(operator, "--redis-url", server.url)
    assert all(fix in problems for fix in ("appendonly yes", "maxmemory-policy noeviction", "raise maxmemory"))
    assert "start it or fix REDIS_URL" in found(operator, "--redis-url", server.url)


def test_slack_is_asked_about_its_token(operator, deployed, monkeypatch):
    def check(status="problem", **tokens):
        path = deployed(Agent("ops", StrictModel()), channels=[Slack("C0123ABCD", **tokens)])
        return found(operator, path, status=status)

    with SlackServer([Team("T1", "xoxb-good", {"C0123ABCD"})], {}) as slack:
        monkeypatch.setenv("SLACK_API_URL", slack.api_url)
        assert "SLACK_BOT_TOKEN" in check()
        assert "invalid_auth: set SLACK_BOT_TOKEN" in check(bot_token="xoxb-stale")
        assert "SLACK_SIGNING_SECRET" in check(bot_token="xoxb-good")
        assert "workspace T1" in check("ok", bot_token="xoxb-good", signing_secret="s")
        slack.faults["auth.test"].append(500)
        assert "reaches Slack" in check(bot_token="xoxb-good", signing_secret="s")


@pytest.mark.parametrize("variable", ["INTERLOCK_SECRET_KEY", "INTERLOCK_AUDIT_KEY"])
def test_keys_are_tried_on_what_is_stored(operator, serve_real, secret_key, monkeypatch, variable):
    @tool(requires_confirmation=True)
    def login(password: Secret): ...

    agent = Agent("ops", StrictModel(calls(("login", {"password": "hunter22"}))), tools=[login])
    monkeypatch.setenv(variable, "the old key, long enough")
    request = pause(serve_real(agent))
    monkeypatch.setenv(variable, "the new key, long enough")
    problems = found(operator)
    assert request.run_id in problems
    assert f"{variable}_FALLBACKS" in problems
    assert ("cannot open what is encrypted here" in problems) == (variable == "INTERLOCK_SECRET_KEY")
    monkeypatch.setenv(f"{variable}_FALLBACKS", "the old key, long enough")
    serve_real(agent)
    assert "the keys fit" in found(operator, status="ok", exit=0)


@pytest.mark.parametrize(
    ("card", "status", "lasts"),
    [
        ({}, "warning", "about 19 days"),
        ({"keeps_runs": 86_400}, "ok", "over ten years"),
        ({"keeps_runs": 5400, "has_cold_store": True}, "ok", "about 633 days"),
    ],
)
def test_the_forecast_of_memory_follows_what_leaves_redis(card, status, lasts):
    redis = Primary({"used_memory": 50_000_000, "maxmemory": 1_000_000_000}, False, [], False)
    worker = SimpleNamespace(**{"stages": ["approval"], "keeps_runs": None, "has_cold_store": False} | card)
    finding = _forecast([redis], Growth(a_day=10_000, in_redis=10_000, moved=0), [worker])
    assert (finding.status, finding.message) == (status, f"at 10,000 runs a day, memory lasts {lasts}")
