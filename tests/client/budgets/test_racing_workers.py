"""A budget and its report, held against what the provider itself has counted."""

import threading
from collections import Counter, defaultdict
from dataclasses import replace

from interlock import Scope
from tests.client.budgets.kit import told
from tests.support.anthropic_server import AnthropicServer, call, events, failure, message, text
from tests.support.kit import PATIENCE
from tests.support.model_server import MODEL, Stall, Stream
from tests.support.waiting import until

WORKERS, SLOTS, RUNS = 2, 4, 60
FRESH, CACHED, WRITTEN = 700, 300, 50
CALL = FRESH * 3000 + CACHED * 300 + WRITTEN * 15_000  # in billionths
BUDGET = 40 * CALL + 1
COUNTS = ("llm_calls", "input_tokens", "cached_tokens", "output_tokens")


class Provider(AnthropicServer):
    """Bills what it has read and written, whether or not the reply arrives. The input says how a call goes."""

    def __init__(self):
        super().__init__()
        self.counted, self.tried, self.stalls = defaultdict(Counter), set(), []
        self.lock, self.open = threading.Lock(), threading.Event()

    def unscripted(self, body):
        agent, task = "helper" if "helper" in str(body["system"]) else "ops", str(body["messages"][0])
        with self.lock:
            first = len(body["messages"]) == 1 and task not in self.tried
            self.tried.add(task)
            if first and "refuse" in task:
                return failure(500, headers={"retry-after-ms": "10"})
            cut = first and ("break" in task or "stall" in task)
            billed = zip(COUNTS, (1, FRESH + CACHED, CACHED, 3 if cut else WRITTEN), strict=True)
            self.counted[agent].update(dict(billed), estimated_calls=int(cut))
        usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": WRITTEN}
        delegates = first and "delegate" in task
        reply = message(call("helper", {"input": "help"}) if delegates else text("twelve bytes"), usage=usage)
        if cut:
            self.stalls += [Stall()] if "stall" in task else []
            reply = replace(
                reply, body=Stream([*events(reply.body, body)[:-3], self.stalls[-1] if "stall" in task else None])
            )
        return replace(reply, hold=self.open)

    @property
    def total(self):
        return sum(self.counted.values(), Counter())

    @property
    def billionths(self):
        total = self.total
        return total["llm_calls"] * (CALL - WRITTEN * 15_000) + total["output_tokens"] * 15_000


def assert_report_is_the_providers(client, provider):
    report = client.tenants.usage("acme", since="yesterday")
    counted = defaultdict(Counter)
    for row in report.rows:
        counted[row.agent].update({name: getattr(row, name) for name in (*COUNTS, "estimated_calls")})
    assert counted == provider.counted
    assert {row.model for row in report.rows} == {MODEL}
    assert report.cost == provider.billionths / 1e9
    print(f"provider: {dict(provider.total)}, cost {provider.billionths / 1e9}; report: cost {report.cost}")


def test_racing_workers_pass_a_budget_only_by_the_calls_in_flight_and_report_what_the_provider_counted(fleet):
    client, acme = fleet.client, Scope("acme")
    client.tenants.set("acme", cost_per_month=BUDGET / 1e9)
    with Provider() as provider:
        fleet.start_many(WORKERS, "billed", "--concurrency", str(SLOTS), lease=10, TEST_MODEL_URL=provider.url)
        provider.open.set()
        for number in range(2):
            stalled = client.submit("ops", f"stall {number}", scope=acme)
            next(
                event
                for event in client.events(stalled)
                if event.data.get("offset", 0) + len(event.text) == 12 and event.kind == "delta"
            )
            assert client.cancel(stalled).status == "cancelled"
        until(lambda: client.tenants.usage("acme").llm_calls == 2)

        provider.open.clear()
        tasks = [f"{('plain', 'delegate', 'break', 'refuse')[number % 4]} {number}" for number in range(RUNS)]
        runs = [client.submit("ops", task, scope=acme) for task in tasks]
        until(lambda: provider.total["llm_calls"] == 2 + WORKERS * SLOTS)  # so every worker is in the race
        provider.open.set()
        until(lambda: {run.outcome for run in client.runs(limit=None)} <= {"held", "completed", "cancelled"})

        over = provider.billionths - BUDGET
        print(f"budget {BUDGET / 1e9}, over by {over / CALL:.2f} calls, {client.tenants.usage('acme').held} held")
        assert 0 <= over <= WORKERS * SLOTS * CALL
        assert_report_is_the_providers(client, provider)

        client.tenants.set("acme", cost_per_month=100)
        assert {client.wait(run_id, timeout=PATIENCE).status for run_id in runs} == {"completed"}
        assert_report_is_the_providers(client, provider)
        assert provider.total["estimated_calls"] == 2 + RUNS // 4
        assert {told(client, run_id) for run_id in runs} == {(0, 0), (1, 1)}
