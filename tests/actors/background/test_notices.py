"""What channels are told, and what happens when they fail."""

import asyncio
import math
import threading

import pytest

from interlock import Agent, Answer, ApprovalPolicy, Context, Scope, Secret, tool
from interlock.channels import Channel, DeliveryError
from tests.support.kit import (
    Listener,
    StrictModel,
    calls,
    dead_letters,
    decide,
    ended,
    mailer,
    pause,
    records,
    run,
    stored,
)
from tests.support.waiting import until

WHOLE_RUN = ["request.opened", "request.settled", "run.ended"]


def heard(listener):
    until(lambda: "run.ended" in listener.kinds, 10)
    return listener.kinds


def test_a_channel_hears_of_requests_votes_progress_and_the_end_in_order(secret_key, serve):
    @tool(approval=ApprovalPolicy(["alice", "bob"], quorum=2))
    async def deploy(token: Secret, ctx: Context):
        await ctx.progress("building")
        await ctx.progress(f"using {token}")

    listener = Listener()
    agent = Agent("ops", StrictModel(calls(("deploy", {"token": "dummy-value"}))), tools=[deploy])
    client = serve(agent, channels=[listener])
    request = pause(client)
    for name in ("mallory", "alice", "alice", "bob"):
        client.decide(request.id, True, by=name)
    assert heard(listener) == ["request.opened", "request.voted", "request.settled", *["run.progress"] * 2, "run.ended"]
    assert [notice.text for notice in listener.notices if notice.text] == ["building", "using [secret]"]
    assert "dummy-value" not in repr(listener.notices)


def test_progress_is_not_repeated_when_a_tool_is_entered_again(serve):
    @tool(interactive=True)
    async def deploy(ctx: Context):
        await ctx.progress("before")
        await ctx.progress(await ctx.input("Where?"))

    agent = Agent("ops", StrictModel(calls(("deploy", {}))), tools=[deploy])
    request = pause(serve(agent))
    client = serve(agent)
    decide(client, request, Answer("eu"))
    assert [record.payload["text"] for record in records(client, request.run_id, "progress")] == ["before", "eu"]


@pytest.mark.also_in_memory("open_outbox", "save_outbox", "finish_outbox", "close_outbox")
def test_an_outage_holds_up_no_run_and_loses_no_notice_or_note(serve):
    tries, back = [], threading.Event()

    def react(notice, notes):
        notes["tries"] = notes.get("tries", "") + "x"
        tries.append((notice.id, notice.attempt, notes["tries"]))
        if not back.is_set():
            raise DeliveryError("down", retry_after=0.05)

    listener, (agent, _) = Listener(react), mailer("ann")
    client = serve(agent, channels=[listener])
    assert decide(client, pause(client), True).status == "completed"
    until(lambda: len(tries) >= 3)
    serve(agent, channels=[listener])
    back.set()
    assert heard(listener) == WHOLE_RUN
    assert [(id, attempt) for id, attempt, _ in tries[:-2]] == [(tries[0][0], n + 1) for n in range(len(tries) - 2)]
    assert tries[-1][1:] == (1, "x" * len(tries))


@pytest.mark.parametrize(
    "error",
    [KeyError("bug"), SystemExit(), DeliveryError("", retry_after=math.nan), DeliveryError("", retry_after="1")],
    ids=repr,
)
def test_any_failure_is_tried_again(serve_real, error):
    def react(notice, notes):
        if notice.attempt == 1:
            raise error

    listener = Listener(react)
    run(serve_real(Agent("ops", StrictModel()), channels=[listener]))
    assert (heard(listener), dead_letters(serve_real)) == (["run.ended"], [])


def refuse(notes):
    raise DeliveryError("no such room", permanent=True)


@pytest.mark.parametrize(
    ("fault", "reason"), [(refuse, "no such room"), (lambda notes: notes.update(card=object()), "only text")]
)
def test_a_dead_letter_does_not_hold_up_later_notices(serve_real, fault, reason):
    listener = Listener(lambda notice, notes: notice.kind == "request.opened" and fault(notes))
    client = serve_real(mailer("ann")[0], channels=[listener])
    request = pause(client)
    (letter,) = until(lambda: dead_letters(serve_real))
    decide(client, request, True)
    assert heard(listener)[-2:] == WHOLE_RUN[1:]
    assert reason in letter


def test_a_notice_is_given_up_once_it_is_too_old(serve_real, monkeypatch):
    monkeypatch.setattr("interlock.actors.background.notifier.GIVE_UP_AFTER", 0.3)
    run(serve_real(Agent("ops", StrictModel()), channels=[Listener(lambda notice, notes: 1 / 0)]))
    assert "ZeroDivisionError" in until(lambda: dead_letters(serve_real))[0]


def test_an_answer_from_inside_the_delivery_is_not_lost(serve):
    receipts = []

    def react(notice, notes):
        if notice.kind == "request.opened":
            receipts.append(client.decide(notice.request.action.id, True, by="alice").outcome)

    listener, (agent, sent) = Listener(react), mailer("ann")
    client = serve(agent, channels=[listener])
    assert ended(client, client.submit("ops", "go")).status == "completed"
    assert (heard(listener), receipts, sent) == (WHOLE_RUN, ["accepted"], ["ann"])


def test_a_worker_killed_while_delivering_repeats_only_that_notice(fleet):
    fleet.start("announcing")
    decide(fleet.client, pause(fleet.client), True)
    until(lambda: len(fleet.effects()) == 2)
    fleet.kill_all()
    fleet.release("notice")
    fleet.start("announcing")
    until(lambda: len(fleet.effects()) == 4)
    kinds, ids, notes = zip(*(line.split() for line in fleet.effects()), strict=True)
    assert kinds == ("request.opened", "request.settled", "request.settled", "run.ended")
    assert (ids[1], set(notes)) == (ids[2], {"request.opened"})


class Hung(Channel):
    """Takes the notices of the tenant "noisy", once it is let go."""

    def __init__(self):
        self.let_go = threading.Event()
        self.in_hand = self.most = 0
        self.runs = []

    def wants(self, kind, *, agent, scope, metadata):
        return scope.tenant == "noisy"

    async def deliver(self, notice, notes):
        self.in_hand += 1
        self.most = max(self.most, self.in_hand)
        while not self.let_go.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        self.in_hand -= 1
        self.runs.append(notice.run.run_id)


@pytest.mark.also_in_memory("overflow")
def test_a_hung_channel_takes_a_share_of_the_slots_and_its_backlog_outlives_the_worker(serve):
    hung, listener, agent = Hung(), Listener(), Agent("ops", StrictModel())
    options = {"channels": [hung, listener], "worker": {"concurrency": 32, "drain_timeout": 0}}
    client = serve(agent, **options)
    noisy = [run(client, scope=Scope("noisy")).run_id for _ in range(40)]
    quiet = run(client).run_id
    until(lambda: quiet in [notice.run.run_id for notice in listener.notices], 10)
    assert 1 < hung.most <= 4

    serve.stop()
    hung.let_go.set()
    serve(agent, **options)
    until(lambda: len(hung.runs) >= len(noisy), 10)
    assert sorted(hung.runs) == sorted(noisy)


def test_a_retried_dead_letter_waits_for_the_delivery_under_way_and_sees_its_notes(serve_real):
    cards, entered, go_on = [], threading.Event(), threading.Event()

    def react(notice, notes):
        if notice.kind == "request.opened" and not entered.is_set():
            refuse(notes)
        if "card" not in notes:
            cards.append(notice.kind)
            entered.set()
            go_on.wait(30)
            notes["card"] = "posted"

    listener = Listener(react)
    client = serve_real(mailer("ann")[0], channels=[listener])
    request = pause(client)
    (letter,) = until(client.dead_letters.list)
    decide(client, request, True)
    entered.wait(30)
    client.dead_letters.retry(letter.id)
    until(lambda: len(cards) > 1 or any(key.endswith(":timers") for key in stored(serve_real)))
    go_on.set()
    until(lambda: len(listener.notices) == 3)
    assert cards == ["request.settled"]


def test_a_channels_error_is_kept_without_the_password_of_a_url(serve_real, caplog):
    def react(notice, notes):
        raise DeliveryError("cannot reach amqp://bot:dummy-value@broker/", permanent=True)

    run(serve_real(Agent("ops", StrictModel()), channels=[Listener(react)]))
    (letter,) = until(lambda: dead_letters(serve_real))
    assert "cannot reach" in letter
    assert "dummy-value" not in letter + caplog.text


def test_a_channel_whose_filter_raises_gets_nothing_until_it_says_yes(serve, caplog):
    class Picky(Listener):
        broken = True

        def wants(self, kind, *, agent, scope, metadata):
            if self.broken:
                raise KeyError("team")
            return True

    picky = Picky()
    run(serve(Agent("ops", StrictModel()), channels=[picky]))
    until(lambda: "KeyError" in caplog.text)
    assert picky.notices == []
    picky.broken = False
    until(lambda: picky.kinds == ["run.ended"])
