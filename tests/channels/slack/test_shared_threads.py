"""Several people in one thread."""

import json

from interlock import Message, Scope
from tests.channels.slack.conftest import ALICE, BOB, DANA, HOME
from tests.support.slack_server import words
from tests.support.waiting import until


class Thread:
    def __init__(self, office):
        self.office, self.ts = office, office.slack.stamp()

    def send(self, user, text):
        """Returns the run's id."""
        before = {run.run_id for run in self.office.runs_in(self.ts)}
        assert self.office.slack.deliver(self.office.mention(text, user, thread_ts=self.ts))
        (run_id,) = {run.run_id for run in self.office.runs_in(self.ts)} - before
        return run_id

    def say(self, user, text):
        return self.office.client.wait(self.send(user, text), timeout=30)


def test_people_share_a_threads_history_until_one_of_them_is_erased(office):
    office.slack.users["ULEAVER1"] = {"team_id": HOME}
    thread, elsewhere = Thread(office), Thread(office)
    first = thread.say("ULEAVER1", "my address")
    second = thread.say(BOB, "go on")
    assert (second.final_output, second.scope.user) == ("my address / go on", "bob")
    assert len(office.client.sessions.load(scope=first.scope)) == 4
    assert len(office.client.sessions.load(scope=Scope(session=first.scope.session), all_scopes=True)) == 4
    elsewhere.say(BOB, "kept")

    assert office.client.tenants.erase("default", user=first.scope.user).sessions == 1
    assert office.client.sessions.list_scopes(scope=Scope(session=first.scope.session)) == []
    assert office.redis.redis.keys(f"*{first.scope.key()}*") == []
    assert thread.say(BOB, "and now").final_output == "and now"
    assert elsewhere.say(DANA, "too").final_output == "kept / too"


def test_each_run_has_its_own_requester_and_always_is_for_one_person(office):
    thread, call = Thread(office), json.dumps(["anyone", {"service": "api"}])
    danas = thread.say(DANA, call).interrupt.pending
    assert office.press(office.card(danas.id), "Approve always", ALICE).startswith("Done")
    office.end(danas)
    bobs = thread.say(BOB, call).interrupt.pending
    assert office.press(office.card(bobs.id), "Approve", BOB).startswith("Refused")
    assert office.press(office.card(bobs.id), "Approve", DANA).startswith("Done")
    office.end(bobs)
    assert thread.say(DANA, call).final_output == "deployed"


def test_someone_whose_message_waits_behind_a_request_is_told(office):
    thread = Thread(office)
    request = thread.say(DANA, json.dumps(["deploy", {"service": "api"}])).interrupt.pending
    assert "waits for a decision" in office.told(BOB, lambda: thread.send(BOB, "any news"))
    office.client.decide(request.id, True, by="alice")
    until(lambda: words(office.thread(thread.ts, 1)[-1]).endswith("/ any news"))


def test_a_thread_that_was_stored_for_one_person_goes_on(office):
    ended, waiting = Thread(office), Thread(office)
    stored, held = (Scope("default", "dana", f"slack:CCHAT1:{each.ts}", app="slack") for each in (ended, waiting))
    office.client.sessions.append_many([Message("user", "before"), Message("assistant", "yes")], scope=stored)
    assert ended.say(DANA, "after").final_output == "before / after"

    call = json.dumps(["deploy", {"service": "api"}])
    request = office.client.wait(office.client.submit("ops", call, scope=held), timeout=30).interrupt.pending
    run_id = waiting.send(DANA, "after")
    office.client.decide(request.id, True, by="alice")
    assert office.client.wait(run_id, timeout=30).final_output == f"{call} / after"
