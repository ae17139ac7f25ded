"""Looking a decision up sends nothing."""

import pytest

from interlock.broker.transport.loop_thread import client_loop
from interlock.client.receipts import fate_of
from interlock.schemas.decisions import Voter
from tests.support.kit import mailer, pause
from tests.support.waiting import until


@pytest.mark.also_in_memory("read_receipt")
def test_a_decision_is_found_only_by_its_voter_key_and_tenant(serve):
    agent, _ = mailer("a")
    client, alice = serve(agent), Voter("alice")
    request = pause(client)

    def fate(voter=alice, key="k", through=client.aio):
        return client_loop().run(fate_of(through, request.id, voter, key))

    serve.stop()
    assert fate() == "unsent"
    client.decide(request.id, True, by=alice, timeout=0, idempotency_key="k")
    assert fate().outcome == "queued"
    assert fate(Voter("bob")) == fate(key="other") == fate(through=client.aio.confined_to("other")) == "unsent"
    serve(agent)
    until(lambda: fate().outcome == "accepted")
