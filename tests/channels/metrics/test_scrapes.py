from interlock import Agent, App, ApprovalPolicy, Approve, Client, Guardrail, GuardrailResult, Scope, Tenant
from interlock.testing import ScriptedLLM
from tests.apps.metered import agent
from tests.channels.metrics.scraping import Scrape, get, serving
from tests.conftest import Deployment
from tests.support.kit import decide, mailer, pause
from tests.support.servers import RedisServer
from tests.support.waiting import until


def finish(client, text, tenant="default"):
    return client.wait(client.submit("ops", text, scope=Scope(tenant)), timeout=30)


def test_each_event_is_counted_once_under_bounded_labels(serve, monkeypatch):
    monkeypatch.setenv("INTERLOCK_PARTITIONS", '"3"')
    tenant = 'a "quoted" \\ tenant'
    client = serve(agent, tenants={tenant: Tenant(weight=2)})
    with serving(serve.app) as server:
        before = Scrape(server)
        assert before("runs_total", status="failed") == before("guardrail_trips_total", guardrail="polite") == 0
        finish(client, "hello", tenant)
        finish(client, "rude", "stranger")
        finish(client, "invented_tool", "another stranger")
        paused = finish(client, "deploy", tenant)
        waiting = Scrape(server)
        assert waiting("requests_pending") == waiting("tenant_requests_pending", tenant=tenant) == 1
        assert 0 < waiting("oldest_request_age_seconds") < 30
        with Client(serve.url, namespace=serve.namespace, channel="home-made") as other:
            other.decide(paused.interrupt.pending.id, True, by="alice")
        client.wait(paused.run_id, timeout=30)
        client.decide(paused.interrupt.pending.id, False, by="bob")
        after = Scrape(server)

    assert (after("runs_total", status="completed"), after("runs_total", status="blocked")) == (3, 1)
    assert after("runs_total") == after("runs_started_total") == 4
    assert after("run_errors_total", code="guardrail_tripped") == 1
    assert after("guardrail_trips_total", stage="input", outcome="blocked", guardrail="polite") == 1
    assert after("gate_denials_total", gate="validation", code="unknown_tool") == 1
    assert after("decisions_total", channel="(other)", outcome="accepted") == 1
    assert after("decisions_total", channel="client", outcome="already_decided") == 1
    assert after("requests_settled_total", kind="approval", outcome="approved") == 1
    assert after("requests_pending") == after("oldest_request_age_seconds") == 0
    assert after("time_to_decide_seconds_count") == after("time_to_decide_seconds_bucket", le="60.0") == 1
    assert waiting("oldest_request_age_seconds") <= after("time_to_decide_seconds_sum") < 30
    assert after("stage_duration_seconds_count", stage="model") == after("model_calls_total") == 5
    assert after("stage_duration_seconds_count", stage="tool") == after("tool_calls_total") == 1
    assert after("stage_duration_seconds_count", stage="approval") == after("decisions_total") == 2
    assert (after("tokens_total"), after("cost_total"), after("tenant_cost_total", tenant=tenant)) == (50, 1.25, 0.75)
    assert [(each.name, each.labels) for each in after.samples] == [(each.name, each.labels) for each in before.samples]


def test_overrides_and_rule_denials_count_from_zero(serve_real):
    client = serve_real(mailer("bob", "ann", approval=ApprovalPolicy(break_glass=["olive"]))[0])
    client.rules.apply("""rules: [{name: away, when: "args.to == 'bob'", deny: Bob is away.}]""", by="security")
    with serving(serve_real.app) as server:
        before = Scrape(server)
        decide(client, pause(client), Approve(override=True, note="an outage"), by="olive")
        for count, scrape in enumerate((before, Scrape(server))):
            assert scrape("break_glass_total") == scrape("gate_denials_total", code="rule_denied") == count


def test_a_guardrail_that_keeps_changing_its_name_gets_fifty_labels(serve_real):
    class Fickle(Guardrail):
        name = "fickle"

        def check(self, text):
            self.name = f"no {text}"
            return GuardrailResult(False, "no")

    client = serve_real(Agent("ops", ScriptedLLM(["done"]), input_guardrails=[Fickle()]))
    for number in range(53):
        finish(client, str(number))
    with serving(serve_real.app) as server:
        scrape = Scrape(server)
    assert (scrape("guardrail_trips_total"), scrape("guardrail_trips_total", guardrail="(other)")) == (53, 3)


def test_waiting_work_shows_its_depth_and_age_and_that_nobody_serves_it(serve):
    client = serve(agent, worker={"stages": ["guardrail"]})
    for number in range(3):
        client.submit("ops", "hello", scope=Scope(f"tenant-{number}"))
    with serving(serve.app) as server:
        until(lambda: Scrape(server)("queue_depth", stage="model", agent="ops") == 3)
        scrape = Scrape(server)
    assert 0 < scrape("queue_age_seconds", stage="model") < 30
    assert (scrape("workers_serving", stage="guardrail"), scrape("workers_serving", stage="model")) == (1, 0)


def test_a_dead_letter_is_counted(serve_real, redis_server, namespace):
    serve_real(agent)
    redis_server.redis.xadd(f"{namespace}:{{0}}:stream:model:ops", {"body": "not a step"})
    with serving(serve_real.app) as server:
        until(lambda: Scrape(server)("dead_letters_stored", stage="model") == 1)
        assert Scrape(server)("dead_letters_total", stage="model") == 1


def test_two_namespaces_on_one_redis_stay_apart(serve_real, namespace):
    finish(serve_real(agent), "hello")
    with Deployment(serve_real.url, f"{namespace}-other") as other:
        finish(other(agent), "deploy")
        with serving(serve_real.app) as first, serving(other.app) as second:
            scrapes = [Scrape(first), Scrape(second)]
    assert [(each("runs_total"), each("requests_pending"), each("workers")) for each in scrapes] == [
        (1, 0, 1),
        (0, 1, 1),
    ]


def test_an_outage_fails_the_scrape_and_the_totals_outlive_it(tmp_path):
    with RedisServer(tmp_path) as redis, Deployment(redis.url, "outage") as deployment:
        finish(deployment(agent), "hello")
        deployment.stop()
        with serving(deployment.app) as server:
            assert Scrape(server)("runs_total") == 1
            redis.kill()
            assert get(server).status_code == 503
            redis.start()
            assert Scrape(server)("runs_total") == 1


def test_a_scrape_asks_no_more_of_redis_for_more_runs_and_tenants(tmp_path):
    with RedisServer(tmp_path) as redis:
        app = App([agent], redis_url=redis.url)

        def commands_with(tenants):
            for number in tenants:
                app.client.submit("ops", "hello", scope=Scope(f"tenant-{number}"))
            Scrape(server)
            redis.redis.config_resetstat()
            return len(Scrape(server).samples), redis.redis.info("stats")["total_commands_processed"]

        with app.client, serving(app) as server:
            assert commands_with(range(20)) == commands_with(range(20, 80))
