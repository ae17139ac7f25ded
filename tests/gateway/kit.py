import uuid

from interlock import Scope
from interlock.broker.transport.loop_thread import client_loop
from interlock.schemas.calls import OutsideCall
from tests.support.kit import PATIENCE
from tests.support.waiting import until

EVE = Scope("acme", "eve")


class Attempt:
    """One caller's wish for one call, made as a door makes it."""

    def __init__(self, client, tool, arguments, *, gateway="gate", scope=EVE, **how):
        self.client, self.calls, self.gateway, self.scope = client, client.aio.calls, gateway, scope
        self.call = OutsideCall(tool=tool, arguments=arguments, ticket=uuid.uuid4().hex, **how)
        self.progress = []

    def start(self, hold=PATIENCE):
        async def hear(text):
            self.progress.append(text)

        return client_loop().start(
            self.calls.make(self.gateway, self.call, scope=self.scope, hold=hold, on_progress=hear)
        )

    def result(self, *, delivered=True):
        result = self.start().result()
        if delivered:
            client_loop().run(self.calls.delivered(self.call, result))
        return result

    def leave_pending(self):
        """The caller times out while its request is open."""
        run_id = self.start(0).result().run_id
        return self.client.wait(run_id, timeout=PATIENCE).interrupt.pending

    def decided(self, decision):
        """The result, if a person decides while the caller waits."""
        request, waiting = self.leave_pending(), self.start()
        assert self.client.decide(request.id, decision, by="ann").taken
        return waiting.result()

    def do(self, method, *arguments):
        return client_loop().run(getattr(self.calls, method)(self.gateway, *arguments, scope=self.scope))


def parked(client, run_id):
    until(lambda: client_loop().run(head_of(client, run_id)).awaits_caller)


async def head_of(client, run_id):
    return (await client.aio.connection.find(run_id)).run
