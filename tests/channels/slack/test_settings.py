"""Mistakes in the set-up are named before anything runs."""

import asyncio
import sys

import pytest
import yaml

from interlock import Agent, App, ApprovalPolicy, ConfigurationError, Policy, ask_human, tool
from interlock.channels.slack import Route, Slack
from interlock.testing import ScriptedLLM
from tests.support.fleet import ROOT
from tests.support.slack_server import signed


def app_with(slack=None, **options):
    return App([Agent("ops", ScriptedLLM([]), **options)], channels=[slack or Slack(" c123 ")])


def noop() -> None:
    """Does nothing."""


@pytest.mark.parametrize(
    "options",
    [
        {"tools": [tool(requires_confirmation=True)(noop)]},
        {"tools": [tool(requires_confirmation=lambda _: True)(noop)]},
        {"tools": [tool(effect="write")(noop)], "policy": Policy(allow_effects=["write"])},
        {"tools": [ask_human]},
        {"interrupt_before": ["model"]},
    ],
)
def test_an_app_whose_requests_have_no_approvers_is_refused_unless_anyone_is_meant(options):
    with pytest.raises(ConfigurationError, match="nobody in Slack could decide ops's"):
        app_with(**options)
    assert app_with(**options, approval=ApprovalPolicy(approvers=["*"])).channels.keys() == {"slack"}


@pytest.mark.parametrize("field", ["tenant", "agent", "tool"])
def test_a_route_that_can_never_match_is_refused(field):
    with pytest.raises(ConfigurationError, match=f"the {field} 'typo'"):
        app_with(Slack("C123", routes=[Route("C456", **{field: "typo"})]))


@pytest.mark.parametrize("name", ["#deploys", "deploys", ""])
def test_a_channel_is_given_by_its_id(name):
    with pytest.raises(ValueError, match="takes an id such as"):
        Slack(name)


def test_the_token_is_needed_to_serve_and_not_to_declare(monkeypatch):
    slack = app_with().channels["slack"]
    with pytest.raises(ConfigurationError, match=r"SLACK_BOT_TOKEN .* is not set"):
        slack.check()
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xapp-swapped")
    with pytest.raises(ConfigurationError, match="does not start with xox"):
        slack.check()


def test_settings_may_have_kept_their_quotes(monkeypatch):
    monkeypatch.setenv("REDIS_URL", '"memory://quoted"')
    monkeypatch.setenv("SLACK_BOT_TOKEN", '"xoxb-1"')
    monkeypatch.setenv("SLACK_SIGNING_SECRET", "'hush'\r")
    slack, body = app_with(Slack('"C123"')).channels["slack"], b'{"type": "url_verification", "challenge": "a"}'
    slack.check()

    async def status():
        try:
            return (await slack.handle_http(body, signed(body, secret="hush")))[0]
        finally:
            await slack.aclose()

    assert asyncio.run(status()) == 200


def test_without_a_signing_secret_every_request_is_refused_and_the_log_says_why(caplog):
    slack = app_with(Slack("C123", bot_token="xoxb-1")).channels["slack"]
    assert asyncio.run(slack.handle_http(b"{}", signed(b"{}", secret="")))[0] == 401
    assert "SLACK_SIGNING_SECRET" in caplog.text


def test_without_the_sdk_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "slack_sdk", None)
    with pytest.raises(ConfigurationError, match=r"\.\[slack\]"):
        Slack("C123")


def test_the_manifest_asks_for_what_the_channel_uses():
    manifest = yaml.safe_load((ROOT / "ops" / "slack-manifest.yaml").read_text())
    needed = {"chat:write", "users:read", "usergroups:read", "app_mentions:read", "im:history", "commands"}
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == needed | {
        "files:read",
        "channels:history",
        "groups:history",
    }
    assert manifest["settings"]["event_subscriptions"]["bot_events"] == ["app_mention", "message.im"]
