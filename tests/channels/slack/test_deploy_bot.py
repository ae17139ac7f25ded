"""The steps of docs/guides/slack.md, from `interlock dev` to a deploy, a freeze and an override."""

import os
import subprocess
import sys

import pytest

from tests.channels.slack.conftest import ALICE, BOB, DANA, PAGED, TEAMS, USERS, Chat
from tests.support.fleet import ROOT
from tests.support.slack_server import APP_TOKEN, SlackServer, buttons, words
from tests.support.waiting import until

RULES = ROOT / "examples/deploy_bot.rules.yaml"


class Bot(Chat):
    def order(self, text):
        """Returns the thread."""
        event = self.mention(f"deploy {text}", channel="COPS1")
        assert self.slack.deliver(event)
        return event["event"]["ts"]

    def says(self, ts, text):
        return until(lambda: [each for each in self.thread(ts, 1) if text in words(each)])[0]


@pytest.fixture(scope="module")
def bot(tmp_path_factory):
    with SlackServer(TEAMS, USERS) as slack:
        env = {"SLACK_BOT_TOKEN": "xoxb-home", "SLACK_APP_TOKEN": APP_TOKEN, "SLACK_CHANNEL": "COPS1"}
        env |= {"SLACK_ONCALL": "SONCALL1", "SLACK_API_URL": slack.api_url, "PYTHONPATH": str(ROOT), "PORT": "0"}
        env |= {name: value for name, value in os.environ.items() if name not in env and "proxy" not in name.lower()}
        command, there = [sys.executable, "-m", "interlock.cli"], {"cwd": tmp_path_factory.mktemp("bot"), "env": env}
        bot = Bot(slack)
        bot.apply = lambda path: subprocess.run([*command, "rules", "apply", path], check=True, **there)
        with subprocess.Popen([*command, "dev", "examples.deploy_bot:app"], **there) as dev:
            try:
                until(lambda: slack.sockets)
                bot.apply(RULES)
                yield bot
            finally:
                dev.terminate()
    assert (dev.returncode, slack.invalid) == (0, [])


def test_one_click_deploys_three_services_to_staging(bot):
    ts = bot.order("api, web, search 2.4 to staging")
    assert bot.press(bot.says(ts, "3 calls"), "Approve all", DANA).count("Done: approved.") == 3
    assert words(bot.says(ts, "api 2.4 is in staging")).count("approved by slack:udana1") == 3


def test_a_grant_lets_the_next_version_through_to_staging(bot):
    card = bot.says(bot.order("mail 1 to staging"), "Approval needed")
    same = {"Arguments that must stay the same": ['service = "mail"', 'environment = "staging"']}
    bot.fill(card, "Approve and grant", ALICE, same | {"How many more calls": "10"})
    bot.says(bot.order("mail 2 to staging"), "mail 2 is in staging, approved by slack:ualice1.")


def test_two_other_people_deploy_to_production(bot):
    ts = bot.order("billing 2.4 to production")
    card = bot.says(ts, "Replaces every billing instance in production")
    told = [bot.press(card, "Approve", user).split(":")[0] for user in (DANA, ALICE, BOB)]
    assert told == ["Refused", "Counted", "Done"]
    bot.says(ts, "100%"), bot.says(ts, "is in production")
    assert list(map(words, bot.thread(ts, 3)[1:])) == [
        "billing 2.4 is on 100% of production",
        "billing 2.4 is in production, approved by slack:ualice1 and slack:ubob1.",
    ]


def test_whoever_is_on_call_overrides(bot):
    ts = bot.order("orders-db 7 to production")
    card = bot.says(ts, "the rule databases")
    assert bot.fill(card, "Override", ALICE, {"Note": "Hurry."}).startswith("Refused")
    assert bot.fill(card, "Override", PAGED, {"Note": "Orders are down."}) == "Done: approved by override."
    assert bot.says(ts, "approved deploy alone: Orders are down.")["reply_broadcast"]
    bot.says(ts, "orders-db 7 is in production, approved by slack:upaged1.")


def test_a_freeze_denies_new_calls_closes_open_cards_and_beats_an_override(bot, tmp_path):
    bot.says(bot.order("payments 3 to production"), "deploy: Not run (rule_denied): This service is frozen")
    card = bot.says(bot.order("ledger 3 to production"), "Approval needed")
    form = bot.slack.click(card, "Override", PAGED)
    (wider := tmp_path / "rules.yaml").write_text(RULES.read_text().replace('["payments"]', '["payments", "ledger"]'))
    bot.apply(wider)
    until(lambda: "Denied: This service is frozen" in words(card) and not buttons(card))
    assert "has been denied" in bot.told(PAGED, lambda: bot.slack.submit(form, PAGED, {"Note": "Hurry."}))
