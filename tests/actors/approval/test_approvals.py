import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock import Agent, Answer, ApprovalPolicy, Approve, Reject, Scope
from tests.support.kit import (
    StrictModel,
    assert_every_call_has_one_result,
    decide,
    ended,
    mail_tool,
    mailer,
    mails,
    pause,
    records,
    run,
)


@pytest.mark.also_in_memory("place_tenant", "submit", "take", "load", "commit", "decide")
def test_parallel_approvals_keep_their_own_answers_in_every_order(serve):
    agent, sent = mailer("a", "b", "c")
    client = serve(agent)
    for order in itertools.permutations(range(3)):
        sent.clear()
        requests = run(client).interrupt.pendings
        assert len({request.id for request in requests}) == 3
        statuses = [decide(client, requests[n], n != 0).status for n in order]
        assert statuses == ["interrupted", "interrupted", "completed"]
        assert sent == ["b", "c"]
        assert [result.is_error for result in agent.llm.results] == [True, False, False]


@pytest.mark.also_in_memory("read_directory", "publish_agents", "heartbeat", "tick", "resend_lost", "list_page")
def test_the_model_reads_the_reason_for_a_rejection(serve):
    agent, sent = mailer("a")
    client = serve(agent)
    assert decide(client, pause(client), Reject("wrong person")).status == "completed"
    assert "wrong person" in agent.llm.results[0].content
    assert sent == []


def test_of_twenty_racing_decisions_one_wins_and_the_rest_learn_whose(serve):
    agent, sent = mailer("a")
    client = serve(agent)
    request = pause(client)
    with ThreadPoolExecutor(20) as pool:
        receipts = list(pool.map(lambda n: client.decide(request.id, n % 2 == 0, by=f"p{n}"), range(20)))
    outcomes = [receipt.outcome for receipt in receipts]
    assert sorted(outcomes) == ["accepted"] + ["already_decided"] * 19
    winner = outcomes.index("accepted")
    assert {receipt.decided_by for receipt in receipts} == {f"p{winner}"}
    assert ended(client, request.run_id).status == "completed"
    assert sent == (["a"] if winner % 2 == 0 else [])


def test_an_unclear_decision_leaves_the_request_open(serve):
    agent, sent = mailer("a")
    client = serve(agent)
    request = pause(client)
    for unclear in (None, "false", "approve", 1, 0, {}, Approve):
        with pytest.raises(TypeError):
            client.decide(request.id, unclear, by="alice")
    with pytest.raises(ValueError, match="by"):
        client.decide(request.id, True, by=" ")
    for unfit in (Answer(True), Approve(always=True), Approve({"to": object()})):
        assert client.decide(request.id, unfit, by="alice").outcome == "invalid"
    assert client.decide(request.id, True, by="alice", digest="other").outcome == "invalid"
    for unknown in ("", "nonsense", request.run_id, request.id + "9"):
        assert client.decide(unknown, True, by="alice").outcome == "unknown_request"
    assert client.pending() == [request]
    assert decide(client, request, False).status == "completed"
    assert sent == []


def test_a_quorum_counts_each_listed_person_once_and_audits_the_others(serve):
    agent, sent = mailer("a", approval=ApprovalPolicy(["alice", "bob", "carol"], 2))
    client = serve(agent)
    request = pause(client, scope=Scope(user="Carol"))
    outcomes = [client.decide(request.id, True, by=by).outcome for by in ("mallory", "carol", "alice", " ALICE")]
    assert outcomes == ["forbidden", "forbidden", "counted", "counted"]
    assert [record.facts["outcome"] for record in records(client, request.run_id, "decision")] == outcomes
    assert (client.pending()[0].votes, sent) == (("alice",), [])
    assert decide(client, request, True, by="bob").status == "completed"
    assert sent == ["a"]


def test_the_requester_may_approve_when_the_policy_says_so(serve):
    client = serve(mailer("a", approval=ApprovalPolicy(["carol"], allow_self=True))[0])
    assert decide(client, pause(client, scope=Scope(user="carol")), True, by="carol").status == "completed"


@pytest.mark.parametrize(("on_timeout", "status"), [("fail", "failed"), ("reject", "completed")])
def test_silence_expires_a_request_and_names_nobody(serve, on_timeout, status):
    agent, sent = mailer("a", "b", approval=ApprovalPolicy(timeout=0.05, on_timeout=on_timeout))
    client = serve(agent)
    result = ended(client, client.submit("ops", "go"))
    settled = records(client, result.run_id, "request_settled")[0].facts
    assert (result.status, settled["outcome"], settled.get("by"), sent) == (status, "expired", None, [])
    assert client.decide(settled["request"], True, by="alice").outcome == "expired"
    assert_every_call_has_one_result(client, result.run_id)


def test_a_decision_that_races_the_deadline_agrees_with_what_happens(serve):
    sent = []
    mail = mail_tool(sent, approval=lambda arguments: ApprovalPolicy(timeout=int(arguments["to"]) / 1000))
    agents = [Agent(str(ms), StrictModel(mails(str(ms))), tools=[mail]) for ms in range(1, 40, 2)]
    client = serve(*agents)
    for agent in agents:
        run_id = client.wait(client.submit(agent.name, "go"), timeout=20).run_id
        request_id = records(client, run_id, "request_opened")[0].facts["request"]
        outcome = client.decide(request_id, True, by="alice").outcome
        story = (outcome, ended(client, run_id).status, client.request(request_id).settlement.outcome)
        approved = agent.name in sent
        assert story == (("accepted", "completed", "approved") if approved else ("expired", "failed", "expired"))
