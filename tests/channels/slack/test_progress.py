"""Progress is one message that is edited."""

import asyncio
import json
from itertools import pairwise
from types import SimpleNamespace

import pytest

from interlock import Agent, Context, tool
from interlock.channels.slack import Route, Slack
from interlock.testing import ScriptedLLM
from tests.support.slack_server import SlackServer, Team, words
from tests.support.waiting import until


def counts(office, *calls):
    event = office.mention(json.dumps(calls))
    office.slack.deliver(event)
    return event["event"]["ts"]


def test_eighteen_notices_are_one_message_that_ends_on_the_last(office):
    ts = counts(office, ["count", {"to": 18}])
    progress, answer = office.thread(ts, 2)
    until(lambda: words(progress) == "18 of 18")
    assert (words(answer), len(office.thread(ts, 2))) == ("counted", 2)


def test_a_throttled_edit_repeats_no_answer_and_is_made_later(office):
    office.slack.faults["chat.update"] += [429, 500]
    ts = counts(office, ["count", {"to": 2}], ["count", {"to": 3}])
    progress, _ = office.thread(ts, 2)
    until(lambda: sorted(words(progress).splitlines()) == ["count: 2 of 2", "count: 3 of 3"])
    assert (office.slack.faults["chat.update"], len(office.thread(ts, 2))) == ([], 2)


@pytest.fixture
def reporting(serve_real, monkeypatch):
    """A running tool that reports whatever is put in `to_say`, until it is None."""
    to_say = []

    @tool
    async def work(ctx: Context) -> str:
        while not to_say or to_say[0] is not None:
            await (ctx.progress(to_say.pop(0)) if to_say else asyncio.sleep(0.01))
        return "done"

    with SlackServer([Team("T1", "xoxb-good", {"COPS1"})], {}) as server:
        monkeypatch.setenv("SLACK_API_URL", server.api_url)
        monkeypatch.setattr("interlock.channels.slack.bulletins.EDIT_EVERY", 0.4)
        slack = Slack("COPS1", routes=[Route("COPS1", tool="work")], bot_token="xoxb-good", signing_secret="s")
        agent = Agent("a", ScriptedLLM([ScriptedLLM.tool_call("work", {}), "done"]), tools=[work])
        client = serve_real(agent, channels=[slack])
        run_id = client.submit("a", "go")

        def say(*texts):
            to_say.extend(texts)
            until(lambda: server.messages and words(server.messages[-1]) == texts[-1])

        yield SimpleNamespace(say=say, server=server, slack=slack)
        to_say.append(None)
        client.wait(run_id)


def test_edits_keep_their_distance_and_the_latest_shows_while_the_call_is_silent(reporting, caplog):
    reporting.say("starting")
    reporting.say(*map(str, range(60)))
    reporting.say("waiting for the database")
    sent = [at for method, _, at in reporting.server.calls if method.startswith("chat.")]
    assert len(reporting.server.messages) == 1
    assert all(later - earlier >= 0.39 for earlier, later in pairwise(sent))
    assert "could not take" not in caplog.text


def test_a_deleted_message_comes_back(reporting):
    reporting.say("one")
    reporting.server.messages.clear()
    reporting.say("two")
    reporting.say("three")
    assert len(reporting.server.messages) == 1


def test_a_notice_that_comes_again_after_a_crash_posts_nothing_more(reporting, monkeypatch):
    reporting.say("one")
    deliver = reporting.slack.deliver

    async def twice(notice, notes):
        await deliver(notice, dict(notes))  # whose notes are lost
        await deliver(notice, notes)

    monkeypatch.setattr(reporting.slack, "deliver", twice)
    reporting.say("two")
    reporting.say("three")
    assert len(reporting.server.messages) == 1
