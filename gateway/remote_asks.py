"""Asks over HTTP, for a program that has a token and no Redis."""

from interlock.gateway import remote_async
from interlock.gateway.wire import GRACE, Patience, Server, exchange, new_ticket
from interlock.schemas.asks import Ask, AskResult, AskStatus, known_policy
from interlock.schemas.codec import fingerprint

_WITHDRAW_WITHIN = 5.0


class RemoteAsk:
    """The steps of `client.asking.see_through`. The token says who asks, and in which tenant."""

    def __init__(self, server: Server, policy: str, ask: Ask, key: str | None = None) -> None:
        self._server, self._policy, self._ask = server, policy, ask
        self._key = new_ticket() if key is None else key if key.isascii() and key.isprintable() else fingerprint(key)

    async def open(self) -> str:
        prompt, question = self._ask.prompt, self._ask.question
        if question.form == "authorize":
            opening = exchange(
                "POST", "asks", body={"policy": self._policy, "action": prompt, "details": question.details}
            )
        else:
            options = [option.label for option in question.options]
            opening = exchange(
                "POST", "questions", body={"policy": self._policy, "question": prompt, "options": options}
            )
        return (await remote_async.send(self._server, opening._replace(key=self._key), AskResult)).run_id

    async def outcome(self, run_id: str, wait: float | None) -> AskResult:
        patience = Patience(wait, accepted=True)
        while True:
            result = await remote_async.insist(
                self._server, lambda: exchange("GET", "asks", run_id, wait=patience.wait), AskResult, patience
            )
            if result.status is not AskStatus.PENDING or not patience.left:
                return result

    async def withdraw(self, run_id: str, reason: str) -> None:
        withdrawal = exchange("POST", "asks", run_id, "withdraw", body={"reason": reason})._replace(wait=GRACE)
        await remote_async.insist(
            self._server, lambda: withdrawal, AskResult, Patience(_WITHDRAW_WITHIN, accepted=True)
        )


async def check_policy(server: Server, policy: str) -> None:
    known_policy(policy, await remote_async.send(server, exchange("GET", "policies"), list[str]))
