import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from interlock import Client
from interlock.gate import Gate
from tests.channels.web.served import Served
from tests.support.fleet import Fleet
from tests.support.waiting import until


class Desk:
    """A tenant of its own on a server and a worker. Eve calls, and Ann decides."""

    def __init__(self, served):
        self.served, self.url, self.tenant = served, served.url, f"team-{uuid.uuid4().hex[:8]}"
        self.client = Client(served.fleet.url, namespace=served.fleet.namespace, tenant=self.tenant)
        self.eve = self.caller("eve", "call", only=["support", "deploys"])
        self.token = self.eve.issued.secret
        self.env = {"INTERLOCK_URL": self.url, "INTERLOCK_TOKEN": self.token}
        self.gate = Gate("support", url=self.url, token=self.token)
        self.pool = ThreadPoolExecutor()
        self.asked = []

    def caller(self, person, *rights, **options):
        return self.served.caller(person, *rights, tenant=self.tenant, **options)

    def decide(self, decision):
        request = until(self.client.pending)[0]
        self.asked.append(request)
        assert self.client.decide(request.id, decision, by="ann").outcome == "accepted"
        return request

    def deciding(self, work, *decisions):
        """What the work returns, while Ann decides its requests in turn."""
        working = self.pool.submit(work)
        for decision in decisions:
            until(lambda: working.done() or self.client.pending())
            assert not working.done(), working.result()
            self.decide(decision)
        return working.result(30)

    def close(self):
        for request in self.client.pending():
            self.client.cancel(request.run_id)
        self.pool.shutdown(wait=False)
        self.client.close()


@pytest.fixture(scope="package")
def served(redis_server, tmp_path_factory):
    with closing(Fleet(redis_server.url, f"gate-{uuid.uuid4().hex}", tmp_path_factory.mktemp("gate"))) as fleet:
        fleet.start("gate_desk", lease=10)
        served = Served(fleet, "gate_desk")
        yield served
        assert "Traceback" not in served.log.read_text() + fleet.logs()


@pytest.fixture
def desk(served):
    with closing(Desk(served)) as desk:
        yield desk
