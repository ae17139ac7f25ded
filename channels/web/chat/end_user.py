"""One person's own runs. Any other run, and any request or file of one, is answered as an unknown id is."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from msgspec import structs

from interlock.agents.tools.answers import read_answer
from interlock.channels.web.access import Access, Identity
from interlock.channels.web.chat.views import OwnEvent, OwnRequest, OwnRun, ShownRequest, Waiting, Waits, plain_receipt
from interlock.schemas.authority import objection
from interlock.schemas.decisions import Answer, Decision, Outcome, Receipt, Reject
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.events import Event
from interlock.schemas.files import File
from interlock.schemas.journal import Kind
from interlock.schemas.public_url import where_to_decide
from interlock.schemas.requests import PendingAction, Request, RequestKind, Settlement
from interlock.schemas.results import RunResult, RunSummary
from interlock.schemas.run import RunStatus
from interlock.schemas.text import person_key
from interlock.schemas.tokens import Right
from interlock.schemas.transcript import files_of

# A breakpoint shows a run's insides, and whoever settles a call in doubt may write its result.
_FOR_END_USERS = RequestKind.APPROVAL, RequestKind.QUESTION


class Found(NamedTuple):
    """A request in one of the person's runs. With `due`, it is theirs to decide and they have not voted."""

    action: PendingAction
    settlement: Settlement | None
    permitted: bool
    due: bool

    @property
    def shown(self) -> ShownRequest:
        return OwnRequest.of(self.action) if self.due else Waiting(self.action.id)


class EndUser:
    def __init__(self, access: Access, identity: Identity) -> None:
        self.identity = identity
        self._people = access.deployment.people
        self._client = identity.client

    async def find(self, run_id: str) -> RunResult:
        """The run with all its fields, which are not for showing."""
        run = await self._client.get(run_id)
        if not self._owns(run):
            raise StateError(code=ErrorCode.UNKNOWN_RUN)
        return run

    async def show(self, run: RunResult) -> OwnRun:
        waits = run.interrupt and Waits([(await self.request(each.id)).shown for each in run.interrupt.pendings])
        return OwnRun.of(run, final_output=run.final_output, interrupt=waits)

    async def runs(
        self, *, status: RunStatus | None, agent: str | None, user: str | None, after: str | None, limit: int
    ) -> list[OwnRun]:
        person = self.identity.token.person
        found: list[OwnRun] = []
        while len(found) < limit and (user is None or person_key(user) == person):
            page = await self._client.runs(status=status, agent=agent, user=person, after=after, limit=limit)
            found += [OwnRun.of(run) for run in page if self._owns(run)]
            if len(page) < limit:
                break
            after = page[-1].run_id
        return found[:limit]

    async def events(self, run_id: str, *, after: int) -> AsyncGenerator[OwnEvent, None]:
        """Of a run that `find` has given."""
        async with aclosing(self._client.events(run_id, after=after)) as events:
            async for event in events:
                if shown := await self.event(event, run_id):
                    yield shown

    async def event(self, event: Event, run_id: str) -> OwnEvent | None:
        return OwnEvent.of(event, run_id, (await self.request(event.request.id)).shown if event.request else None)

    async def file(self, run_id: str, digest: str) -> File:
        """Only one that came with the run's input, since the others are tools' results."""
        journal = await self._client.journal((await self.find(run_id)).run_id)
        sent = (file for record in journal if record.kind is Kind.INPUT for file in files_of(record.payload or {}))
        if digest.strip().lower() not in {file.digest for file in sent}:
            raise StateError(code=ErrorCode.UNKNOWN_FILE)
        return await self._client.file(run_id, digest)

    async def request(self, request_id: str) -> Found:
        state = await self._client.request(request_id)
        history = None
        if state is not None and await self._owns_id(state.action.root_run_id):
            history = await self._client.connection.runs.request_history(state.action.id)
        if state is None or history is None:
            raise StateError(code=ErrorCode.UNKNOWN_REQUEST)
        return Found(state.action, state.settlement, *await self._standing(history.request, state.action))

    async def decide(self, found: Found, decision: Decision, *, digest: str | None, key: str | None = None) -> Receipt:
        """The worker checks the policy again."""
        if not found.permitted:
            return plain_receipt(Outcome.FORBIDDEN)
        action = found.action
        if action.fresh_sign_in and not isinstance(decision, Reject):
            return plain_receipt(Outcome.FORBIDDEN, problem=where_to_decide(action.id, action.fresh_sign_in))
        if action.question is not None and isinstance(decision, Answer) and not action.takes_credential:
            try:
                read_answer(action.question, "answer", decision.value, "")
            except ValueError as error:
                return plain_receipt(Outcome.INVALID, problem=str(error))
        by = self.identity.voter
        receipt = await self._client.decide(action.id, decision, by=by, digest=digest, idempotency_key=key)
        if receipt.outcome is Outcome.UNKNOWN_REQUEST:
            raise StateError(code=ErrorCode.UNKNOWN_REQUEST)
        return plain_receipt(receipt.outcome, successor=receipt.successor)

    async def _standing(self, request: Request, action: PendingAction) -> tuple[bool, bool]:
        rights = self.identity.token.rights
        if request.kind not in _FOR_END_USERS or {Right.CHAT, Right.DECIDE}.isdisjoint(rights):
            return False, False
        voter = await self._people.recognise(self.identity.voter, action.scope.tenant)
        permitted = objection(structs.replace(voter, requester="yes"), request, action.scope) is None
        return permitted, permitted and all(vote.by != voter.name for vote in request.votes)

    async def _owns_id(self, run_id: str) -> bool:
        head = await self._client.connection.load(run_id)
        return head is not None and self._owns(RunSummary.summing_up(head.run, False))

    def _owns(self, run: RunSummary) -> bool:
        """The answer of a sub-agent or of a gateway's call is a tool's result."""
        token, user = self.identity.token, run.scope.user or ""
        is_theirs = (user if token.is_chat else person_key(user)) == token.person
        return is_theirs and run.kind == "agent" and run.parent_run_id is None
