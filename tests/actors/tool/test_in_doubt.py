import asyncio
import threading

import pytest

from interlock import Agent, Answer, ApprovalPolicy, Approve, Context, OutcomeUnknownError, Reject, StateError, tool
from tests.support.kit import PATIENCE, StrictModel, calls, decide, ended, pause, records, run
from tests.support.waiting import until


class Bank:
    """Its first payment hangs until released."""

    def __init__(self):
        self.keys = []
        self.release = threading.Event()

        @tool(timeout=0.3)
        def pay(ctx: Context):
            self.keys.append(ctx.idempotency_key)
            if len(self.keys) > 1:
                return "paid again"
            self.release.wait(PATIENCE)
            return "paid late"

        self.model = StrictModel(calls(("pay", {})))
        self.agent = Agent("ops", self.model, tools=[pay])


@pytest.fixture
def bank():
    bank = Bank()
    yield bank
    bank.release.set()


@pytest.mark.parametrize(
    ("decision", "starts", "text"),
    [(Approve(), 2, "paid again"), (Reject("checked"), 1, "may or may not"), (Answer({"ref": 7}), 1, '{"ref":7}')],
)
def test_a_timeout_is_in_doubt_until_a_person_resolves_it(serve, bank, decision, starts, text):
    client = serve(bank.agent)
    request = pause(client)
    assert (request.kind, request.expires_at, len(bank.keys)) == ("in_doubt", None, 1)
    result = decide(client, request, decision)
    assert (result.status, result.usage.tool_calls) == ("completed", 1)
    assert bank.keys == bank.keys[:1] * starts
    assert text in bank.model.results[0].content

    bank.release.set()
    [late] = until(lambda: records(client, result.run_id, "late_result"), PATIENCE)
    assert late.payload["text"] == "paid late"
    assert client.get(result.run_id).final_output == "done"


def test_a_late_result_closes_the_request(serve, bank):
    client = serve(bank.agent)
    request = pause(client)
    bank.release.set()
    assert ended(client, request.run_id).status == "completed"
    assert bank.model.results[0].content == "paid late"
    assert client.decide(request.id, True, by="alice").outcome == "already_decided"
    assert len(bank.keys) == 1


def test_a_blanket_yes_does_not_repeat_a_call_in_doubt(serve):
    @tool
    def pay():
        raise OutcomeUnknownError("the bank hung up")

    agent = Agent("ops", StrictModel(calls(("pay", {}))), tools=[pay])
    serve(agent)
    doubt = agent.run("go").interrupt
    assert "the bank hung up" in doubt.pending.prompt
    with pytest.raises(StateError, match="in doubt"):
        agent.resume(True, scope=doubt.scope)
    assert agent.resume(Answer("paid"), scope=doubt.scope).status == "completed"


@pytest.mark.parametrize("mark", [{"idempotent": True}, {"effect": "read"}])
def test_a_repeatable_tool_starts_three_times_and_asks_nobody(serve, mark):
    starts = []

    @tool(timeout=0.05, **mark)
    async def look():
        starts.append(1)
        await asyncio.Event().wait()

    model = StrictModel(calls(("look", {})))
    assert run(serve(Agent("ops", model, tools=[look]))).status == "completed"
    assert (len(starts), model.results[0].is_error) == (3, True)


def test_a_recorded_result_needs_a_quorum_for_that_same_result(serve):
    starts = []

    @tool(approval=ApprovalPolicy(approvers=["alice", "bob", "carol"], quorum=2))
    def pay():
        starts.append(1)
        raise OutcomeUnknownError("the bank hung up")

    model = StrictModel(calls(("pay", {})))
    client = serve(Agent("ops", model, tools=[pay]))
    approval = pause(client)
    for name in ("alice", "bob"):
        client.decide(approval.id, True, by=name)
    doubt = client.wait(approval.run_id, timeout=PATIENCE).interrupt.pending
    for name, decision in [
        ("alice", Approve()),
        ("alice", Answer("paid")),
        ("alice", Answer("paid")),
        ("bob", Answer("bounced")),
        ("carol", Approve()),
    ]:
        assert client.decide(doubt.id, decision, by=name).outcome == "counted"
    for shown in (client.request(doubt.id).action, client.get(doubt.run_id).interrupt.pending):
        assert shown.votes == ("carol",)
        assert [(each.text, each.by) for each in shown.proposed_results] == [
            ("paid", ("alice",)),
            ("bounced", ("bob",)),
        ]
    assert client.decide(doubt.id, Answer("paid\r\n"), by="bob").decided_by == "alice, bob"
    assert ended(client, doubt.run_id).status == "completed"
    assert (model.results[0].content.strip(), starts) == ("paid", [1])
