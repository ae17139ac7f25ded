"""The steps of docs/guides/slack.md, from `interlock dev` to a deploy."""

import os
import subprocess
import sys

from tests.channels.slack.conftest import ALICE, BOB, DANA, HOME, TEAMS, USERS
from tests.support.fleet import ROOT
from tests.support.slack_server import APP_TOKEN, BOT, SlackServer, words
from tests.support.waiting import until


def test_a_mention_and_two_approvals_deploy_to_production(tmp_path):
    with SlackServer(TEAMS, USERS) as slack:
        env = {"SLACK_BOT_TOKEN": "xoxb-home", "SLACK_APP_TOKEN": APP_TOKEN, "SLACK_CHANNEL": "COPS1"}
        env |= {"SLACK_API_URL": slack.api_url, "PYTHONPATH": str(ROOT), "PORT": "0"}
        env |= {name: value for name, value in os.environ.items() if name not in env and "proxy" not in name.lower()}
        command = [sys.executable, "-m", "interlock.cli", "dev", "examples.deploy_bot:app"]
        with subprocess.Popen(command, cwd=tmp_path, env=env) as dev:
            try:
                until(lambda: slack.sockets)
                assert slack.deliver(slack.event(DANA, f"<@{BOT}> deploy billing 2.4 to production", "COPS1", HOME))
                card = until(lambda: slack.messages)[0]
                assert "Replaces every billing instance in production" in words(card)
                for answered, user in enumerate((DANA, ALICE, BOB)):
                    slack.click(card, "Approve", user)
                    until(lambda: len(slack.whispers) > answered)  # noqa: B023
                until(lambda: len(slack.messages) == 4)
            finally:
                dev.terminate()
    assert dev.returncode == 0
    assert [words(reply).split(":")[0] for reply in slack.whispers] == ["Refused", "Counted", "Done"]
    assert list(map(words, slack.messages[1:])) == [
        "billing 2.4 is on 10% of production",
        "billing 2.4 is on 100% of production",
        "billing 2.4 is in production, approved by slack:ualice1 and slack:ubob1.",
    ]
