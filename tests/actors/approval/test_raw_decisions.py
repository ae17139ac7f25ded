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
