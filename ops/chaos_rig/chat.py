"""The Slack stand-in, which serves one of the tenants."""

import re
from collections.abc import Iterable

from tests.support.slack_server import SlackServer, Team, buttons, words

CHANNEL = "COPS1"
SLACK_TENANT = "tenant-0"
_TOKEN = "xoxb-chaos"
_METHODS = ("chat.postMessage", "chat.update")


class Chat:
    def __init__(self) -> None:
        self.server = SlackServer([Team("TCHAOS1", _TOKEN, {CHANNEL})], {})

    def env(self) -> dict[str, str]:
        return {"SLACK_API_URL": self.server.api_url, "SLACK_BOT_TOKEN": _TOKEN}

    def go_down(self) -> None:
        for method in _METHODS:
            self.server.faults[method] = [500] * 100_000

    def come_back(self) -> None:
        self.server.faults.clear()

    def without_card(self, requests: Iterable[str], *, closed: bool) -> set[str]:
        cards = [card for card in list(self.server.messages) if not (closed and buttons(card).keys() - {"Show all"})]
        return set(requests) - {name for card in cards for name in re.findall(r"`([\w-]+)`", words(card))}
