"""What people see and do, in the same words for each chat. People and conversations go by plain names."""

from copy import deepcopy

from tests.channels.slack.conftest import HOME, Chat
from tests.support import adaptive_cards, block_kit, slack_server
from tests.support.teams_server import object_id
from tests.support.waiting import until


class Driver:
    def card(self, request, showing=""):
        """As it is now, like a screen that is not refreshed."""
        return until(lambda: [each for each in deepcopy(self.cards(request)) if showing in self.words(each)])[-1]

    def closed_card(self, request, showing):
        card = self.card(request, showing)
        assert set(self.buttons(card)) <= {"Show all"}
        return card

    def reply(self, thread, showing):
        return until(lambda: [each for each in self.replies(thread) if showing in self.words(each)])[0]


class InSlack(Driver):
    name = "slack"
    words, live_parts = staticmethod(slack_server.words), staticmethod(block_kit.live_parts)

    def __init__(self, server):
        self.server, self._chat = server, Chat(server)

    def id_of(self, user):
        return f"U{user.upper()}1"

    def mention_of(self, user):
        return f"<@{self.id_of(user)}>"

    def conversation(self, name):
        return f"C{name.upper()}1"

    def cards(self, request):
        return self._chat.cards(request.id)

    def buttons(self, card):
        return list(slack_server.buttons(card))

    def press(self, card, label, user):
        return self._chat.press(card, label, self.id_of(user))

    def fill(self, card, label, user, typed):
        """Returns what the person is told, in the form or out of it."""
        user, server = self.id_of(user), self.server
        view, before = server.click(card, label, user), len(server.whispers)
        if errors := server.submit(view, user, typed):
            return errors[0]
        return self.words(until(lambda: [each for each in server.whispers[before:] if each["user"] == user])[0])

    def say(self, text, user="dana", thread=None, times=1):
        more = {"thread_ts": thread} if thread else {}
        event = self.server.event(self.id_of(user), f"<@{slack_server.BOT}> {text}", "CCHAT1", HOME, **more)
        for _ in range(times):
            self.server.deliver(event)
        return thread or event["event"]["ts"]

    def thread_of(self, card):
        return card["ts"]

    def replies(self, thread):
        return [each for each in self.server.messages if each.get("thread_ts") == thread]

    def throttle(self):
        self.server.faults["chat.postMessage"].append(429)


class InTeams(Driver):
    name = "teams"
    id_of = mention_of = staticmethod(object_id)

    def __init__(self, server):
        self.server = server

    def conversation(self, name):
        return f"19:{name}@thread.tacv2"

    def words(self, message):
        return adaptive_cards.words(message["card"])

    def live_parts(self, message):
        return adaptive_cards.live_parts(message["card"])

    def cards(self, request):
        texts = [(each, self.words(each)) for each in self.server.messages]
        return [each for each, text in texts if request.id in text.rpartition("\n")[2] and "Agent: " in text]

    def buttons(self, card):
        return list(adaptive_cards.buttons(card["card"]))

    def fill(self, card, label, user, typed=None):
        return self.server.told(self.server.pressing(card, label, user, typed))

    press = fill

    def say(self, text, user="dana", thread=None, times=1):
        activity = self.server.saying(user, text, thread or self.conversation("chat"))
        assert [self.server.send(activity)[0] for _ in range(times)] == [200] * times
        return activity["conversation"]["id"]

    def thread_of(self, card):
        return card["thread"]

    def replies(self, thread):
        return [each for each in self.server.messages if each["thread"] == thread and each["reply"]]

    def throttle(self):
        self.server.faults["POST"].append((429, "Throttled"))
