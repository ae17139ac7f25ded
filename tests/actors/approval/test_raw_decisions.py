from interlock import ApprovalPolicy, Grant
from tests.support.kit import ended, mailer, pause, xadd


def test_a_decision_typed_with_odd_case_and_spaces_counts(serve_real):
    agent, sent = mailer("a")
    client = serve_real(agent)
    request = pause(client)
    fields = {"Request ": f" {request.id.swapcase()}\r\n", "VERDICT": "\ufeff Approve ", "by": " Alice\n"}
    receipt = xadd(serve_real, fields | {"arguments": ' {"to": "b"} ', "digest": request.digest.upper()})
    assert (receipt["outcome"], receipt["decided_by"]) == ("accepted", "alice")
    assert ended(client, request.run_id).status == "completed"
    assert xadd(serve_real, fields)["outcome"] == "already_decided"
    assert sent == ["b"]


def test_each_unclear_entry_gets_a_receipt_and_decides_nothing(serve_real):
    agent, sent = mailer("a")
    client = serve_real(agent)
    request = pause(client)
    good = {"request": request.id, "verdict": "approve", "by": "alice"}
    flaws = [{"verdict": verdict} for verdict in ("null", "false", "1", "{}", "maybe", "", b"\xff", "answer")]
    flaws += [{"arguments": arguments} for arguments in ("null", "[]", "{", "", '{"to": 1}')]
    flaws += [{"by": " "}, {"tool": "wipe"}, {"Verdict": "reject"}, {"digest": "0"}, {"digest": ""}]
    flaws += [{"override": "maybe"}, {"override": ""}, {"uses": "3"}, {"when": "true"}, {"grant": "soon"}]
    for flaw in flaws:
        receipt = xadd(serve_real, good | flaw)
        assert receipt["outcome"] == "invalid", flaw
        assert receipt["message"]
    for unknown in ("nonsense", request.id + "9"):
        assert xadd(serve_real, good | {"request": unknown})["outcome"] == "unknown_request"
    assert client.pending() == [request]
    assert xadd(serve_real, good | {"verdict": "reject", "reason": "not today"})["outcome"] == "accepted"
    ended(client, request.run_id)
    assert "not today" in agent.llm.results[0].content
    assert sent == []


def test_an_entry_overrides_or_gives_a_grant(serve_real):
    policy = ApprovalPolicy(approvers=["alice"], break_glass=["olive"], max_grant=7200)
    client = serve_real(mailer("a", "b", approval=policy)[0])
    first, second = client.get(pause(client).run_id).interrupt.pendings
    override = {"request": first.id, "verdict": "approve", "by": "olive", "reason": "an outage"}
    assert xadd(serve_real, override | {"override": "false"})["outcome"] == "forbidden"
    assert xadd(serve_real, override | {"override": " True"})["message"] == "approved by override"
    grant = {"request": second.id, "verdict": "approve", "by": "alice", "grant": "1H 30m", "when": "args.to != 'c'"}
    for flaw in ({"uses": ""}, {"uses": "0"}, {"uses": "1.5"}, {"when": ""}, {"grant": "0"}, {"grant": "3h"}):
        assert xadd(serve_real, grant | flaw)["outcome"] == "invalid", flaw
    receipt = xadd(serve_real, grant | {"uses": "10"})
    assert [(each.id, each.given) for each in client.grants.list()] == [
        (receipt["grant"], Grant(5400, 10, "args.to != 'c'"))
    ]
