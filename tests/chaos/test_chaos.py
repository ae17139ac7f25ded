import re
import subprocess
import sys

import pytest

from ops.chaos_rig import verdict
from ops.chaos_rig.chat import Chat
from ops.chaos_rig.leaks import leaks, secret_of
from ops.chaos_rig.record import Fact
from ops.chaos_rig.verdict import Ending, Strike, exit_status, judge
from tests.support.fleet import ROOT
from tests.support.servers import RedisServer

SUBMITTED, SENT, ACCEPTED = Fact("submitted", 0, at=10), Fact("sent", 0, 100, 11), Fact("accepted", 0, 100, 11)
STARTED, REFUSED = Fact("started", 0, 100, 12), Fact("accepted", 0, None, 11)
CLEAN = [SUBMITTED, SENT, ACCEPTED, STARTED]
DONE = Ending(0, journaled_starts=2)
GONE = Ending(0, "unknown_run", gone=True)


def during(kind, began=10):
    return [Strike(kind, began, began + 3, began + 4)]


def test_a_short_run_through_every_fault_of_one_server_breaks_no_promise():
    command = [sys.executable, "-m", "ops.chaos_rig", "--runs=180", "--faults=12", "--lease=1", "--time-limit=100"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.search(
        r"180 runs, [1-9]\d+ of .* [1-9]\d+ tool starts, .* [1-9]\d+ cancelled .* [1-9]\d+ cards, 12 faults", ran.stdout
    )
    assert re.search(r"[1-9]\d+ moves of a run to the cold store", ran.stdout)


@pytest.mark.parametrize(
    ("counter", "facts", "ending", "strikes"),
    [
        (verdict.LOST, CLEAN, Ending(0, "it did not end"), during("failover")),
        (verdict.LOST, [SUBMITTED], GONE, during("kill_redis")),
        (verdict.LOST, [SUBMITTED], GONE, during("failover", began=20)),
        (verdict.LOST, CLEAN, GONE, during("failover")),
        (verdict.LOST, [SUBMITTED, SENT], DONE, []),
        (verdict.TWICE, [*CLEAN, STARTED], DONE, during("failover")),
        (verdict.UNAPPROVED, [SUBMITTED, STARTED], DONE, during("failover")),
        (verdict.UNAPPROVED, [SUBMITTED, STARTED, SENT], DONE, []),
        (verdict.UNAPPROVED, [SUBMITTED, SENT, Fact("started", 0, 999)], DONE, []),
        (verdict.UNAPPROVED, [SUBMITTED, SENT, REFUSED, STARTED], DONE, []),
        (verdict.BROKEN, CLEAN, Ending(0, chain_problems=["record 3 was changed"], journaled_starts=1), []),
        (verdict.BROKEN, CLEAN, Ending(0, journaled_starts=0), []),
        (verdict.DOUBTS, [*CLEAN, Fact("doubted", 0, at=13)], DONE, during("deploy")),
        (verdict.DOUBTS, [*CLEAN, Fact("doubted", 0, at=13)], DONE, during("rolling_deploy")),
        (verdict.HOLES, CLEAN, Ending(0, holes=[7], journaled_starts=1), []),
        (verdict.DENIED, [SUBMITTED, SENT, ACCEPTED], Ending(0, denial="unknown_tool"), during("rolling_deploy")),
        (verdict.GOING, [Fact("cancelled", 0, at=11), Fact("busy", 0, at=60)], Ending(0, cancelled=True), []),
        (verdict.GOING, [SUBMITTED], Ending(0, "it did not end", cancelled=True), []),
        (verdict.RUNS_TO_FAILOVER, [SUBMITTED], GONE, during("failover")),
        (verdict.DECISIONS_TO_FAILOVER, [SUBMITTED, SENT, REFUSED, STARTED], DONE, during("forced_failover")),
    ],
)
def test_a_doctored_record_moves_its_own_counter_and_fails_the_run(counter, facts, ending, strikes):
    findings = judge(facts, [ending], strikes, set(), [])
    assert {name: len(found) for name, found in findings.items() if found} == {counter: 1}
    assert exit_status(findings) == 1
    assert re.search(rf"{counter} +1\n", verdict.report(findings, facts, strikes, 0))


def test_a_call_in_doubt_after_a_crash_breaks_no_promise():
    facts = [*CLEAN, Fact("doubted", 0, at=13)]
    assert exit_status(judge(facts, [DONE], [*during("deploy", began=1), *during("kill_worker")], set(), [])) == 0


@pytest.mark.parametrize(("way", "at", "status"), [("gate", 13, 0), ("gate", 15, 1), ("mcp", 13, 1)])
def test_a_deploy_is_not_blamed_for_the_lease_of_a_caller_that_was_killed_just_before(way, at, status):
    facts = [Fact("ordered", 0, at=9, way=way), *CLEAN, Fact("answered", 0), Fact("doubted", 0, at=at)]
    strikes = [Strike("kill_caller", 10, 10, 12), *during("deploy", began=12)]
    assert exit_status(judge(facts, [DONE], strikes, set(), [])) == status


def test_a_card_that_is_missing_or_still_offers_its_buttons_is_lost():
    def card(request, *more):
        return {"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": f"`{request}`"}}, *more]}

    approve = {"type": "actions", "elements": [{"type": "button", "text": {"type": "plain_text", "text": "Approve"}}]}
    chat = Chat()
    chat.server.messages += [card("closed"), card("open", approve)]
    findings = judge(CLEAN, [DONE], [], chat.without_card(["closed", "open", "missing"], closed=True), [])
    assert (findings[verdict.CARDS], exit_status(findings)) == (["missing", "open"], 1)


def test_a_secret_in_a_log_in_slack_or_briefly_in_redis_is_a_leak(tmp_path):
    (tmp_path / "worker-0.log").write_text(f"charging {secret_of(1)}")
    with RedisServer(tmp_path / "redis") as server:
        server.redis.set("key", secret_of(2))
        server.redis.delete("key")
    findings = judge(CLEAN, [DONE], [], set(), leaks(tmp_path, secret_of(3)))
    assert sorted(leak.partition(":")[0] for leak in findings[verdict.LEAKS]) == ["order 1", "order 2", "order 3"]
    assert exit_status(findings) == 1
