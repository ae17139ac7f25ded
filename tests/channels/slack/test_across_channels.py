"""Slack beside the HTTP API and the Redis inbox."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from interlock import Scope
from tests.channels.slack.conftest import HOME
from tests.support.slack_server import words
from tests.support.waiting import until


def api(office, path, token, body):
    with closing(HTTPConnection(office.url.removeprefix("http://"), timeout=30)) as connection:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        connection.request("POST", f"/v1{path}", json.dumps(body), headers)
        return json.load(connection.getresponse())


def through_slack(office, request, n, verdict):
    user, card = f"UP{n}", office.card(request.id)
    office.slack.users[user] = {"team_id": HOME}
    form = office.slack.click(card, "Reject", user) if verdict == "reject" else None
    stale = dict(card)

    def decide():
        if form:
            told = office.told(user, lambda: office.slack.submit(form, user, {}))
        else:
            told = office.press(stale, "Approve", user)
        lead, _, message = told.removesuffix(".").partition(": ")
        return {"outcome": {"Done": "accepted", "Too late": "already_decided"}[lead], "message": message}

    return f"slack:{user.lower()}", "slack", decide


def through_http(office, request, n, verdict):
    token = office.client.tokens.create(f"p{n}", rights=["decide"]).secret
    return f"p{n}", "http", lambda: api(office, f"/requests/{request.id}/decision", token, {"verdict": verdict})


def through_redis(office, request, n, verdict):
    def decide():
        redis = office.redis.redis
        entry = redis.xadd("interlock:decisions", {"request": request.id, "verdict": verdict, "by": f"p{n}"})
        return json.loads(until(lambda: redis.get(b"interlock:receipt:" + entry)))

    return f"p{n}", "redis", decide


@pytest.mark.parametrize("verdicts", [["approve"], ["approve", "reject"]], ids=["all approve", "half reject"])
def test_twenty_decisions_at_once_give_one_outcome_and_twenty_truthful_receipts(either, verdicts):
    request = either.call("anyone", service="api")
    ways = (through_slack, through_http, through_redis)
    said = [verdicts[n % len(verdicts)] for n in range(20)]
    names, channels, deciders = zip(*(ways[n % 3](either, request, n, said[n]) for n in range(20)), strict=True)
    start = threading.Barrier(20)

    def race(decide):
        start.wait()
        return decide()

    with ThreadPoolExecutor(20) as pool:
        receipts = list(pool.map(race, deciders))

    (winner,) = [n for n, receipt in enumerate(receipts) if receipt["outcome"] == "accepted"]
    outcome = {"approve": "approved", "reject": "rejected"}[said[winner]]
    truth = [("already_decided", f"already {outcome} by {names[winner]}")] * 20
    truth[winner] = ("accepted", outcome)
    assert [(receipt["outcome"], receipt["message"]) for receipt in receipts] == truth
    either.end(request)
    assert len(either.effects(request)) == (outcome == "approved")
    assert sorted(either.decisions(request)) == sorted(zip(names, channels, (each for each, _ in truth), strict=True))
    either.closed_card(request.id, f"{outcome.capitalize()} by {names[winner]} through {channels[winner]}")


def test_a_threads_session_and_metadata_alone_do_not_make_the_bot_speak_there(office):
    ts, order = office.slack.stamp(), json.dumps(["ask", {"form": "number"}])
    metadata = {"slack": {"channel": "CCHAT1", "thread": ts}}
    run_id = office.client.submit("ops", order, scope=Scope(session=f"slack:CCHAT1:{ts}"), metadata=metadata)
    card = office.card(office.client.wait(run_id, timeout=30).interrupt.pending.id)
    assert (card["channel"], card.get("thread_ts")) == ("COPS1", None) and "How many?" in words(card)
