from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock import ApprovalPolicy, Gateway, Reject
from interlock.channels.view.narration import rows_of, title_of
from interlock.schemas.calls import Runner
from tests.gateway.kit import Attempt
from tests.support.waiting import until


def refund(order: str):
    return f"refunded {int(order)}"


def labels(client, run):
    return [row.label for record in client.journal(run.run_id) for row in rows_of(record, run.kind)]


@pytest.mark.parametrize(
    ("order", "runner", "decision", "outcome"),
    [
        ("1", Runner.GATEWAY, True, "completed"),
        ("x", Runner.GATEWAY, True, "error"),
        ("1", Runner.HOST, True, "allowed"),
        ("1", Runner.GATEWAY, Reject(), "rejected"),
    ],
)
def test_a_gateways_call_reads_as_a_call(serve, order, runner, decision, outcome):
    client = serve(gateways=[Gateway("gate", [refund])])
    Attempt(client, "refund", {"order": order}, runner=runner).decided(decision)
    [run] = client.runs()
    assert (run.kind, run.outcome, title_of(run)) == ("call", outcome, "refund through gate")
    assert labels(client, run)[:4] == ["started", "call", "waiting", "decision"]


@pytest.mark.parametrize(
    ("decision", "status", "outcome"), [(True, "completed", "approved"), (False, "blocked", "rejected")]
)
def test_an_ask_reads_as_an_ask(serve, decision, status, outcome):
    client = serve(policies={"deploys": ApprovalPolicy()})
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(client.ask, "deploys", "Deploy")
        client.decide(until(client.pending)[0].id, decision, by="ann")
        assert asked.result().status == outcome
    [run] = client.runs()
    assert (run.kind, run.status, run.outcome, title_of(run)) == ("ask", status, outcome, "Ask under deploys")
    assert labels(client, run) == ["started", "waiting", "decision", outcome]
