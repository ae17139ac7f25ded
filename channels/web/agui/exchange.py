"""One AG-UI run: it starts a turn, resumes one or looks at the thread again, and streams until the run rests."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder

from interlock.channels.web.access import Access, Identity
from interlock.channels.web.agui.input import Input
from interlock.channels.web.agui.interrupts import interrupt_for
from interlock.channels.web.agui.resuming import Refused, resume
from interlock.channels.web.agui.thread import Thread
from interlock.channels.web.chat.end_user import EndUser
from interlock.channels.web.chat.views import OwnRequest, OwnRun
from interlock.channels.web.event_stream import while_admitted
from interlock.channels.web.problems import told_to_end_user
from interlock.client import threads
from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import ErrorCode, InterlockError
from interlock.schemas.journal import Kind
from interlock.schemas.results import RunResult
from interlock.schemas.run import LIVE, RunStatus
from interlock.schemas.scope import Scope
from interlock.schemas.transcript import files_of

log = logging.getLogger("interlock.http")

_HELD = "a limit on usage is reached; the run goes on by itself at {:%Y-%m-%d %H:%M} UTC, or when it is raised"

Events = AsyncGenerator[ag.BaseEvent, None]


class Exchange:
    def __init__(self, access: Access, identity: Identity, agent: str, given: Input) -> None:
        self._access = access
        self._user = EndUser(access, identity)
        self._client = identity.client
        self._agent = agent
        self._given = given
        self._scope = Scope(identity.token.tenant, identity.token.person, given.thread_id)

    async def stream(self) -> AsyncGenerator[str, None]:
        """Always ends with RUN_FINISHED or RUN_ERROR, since a client takes a stream that just stops for a success."""
        encode = EventEncoder().encode
        yield encode(ag.RunStartedEvent(thread_id=self._given.thread_id, run_id=self._given.run_id))
        try:
            async with aclosing(while_admitted(self._access, self._user.identity, self._events())) as events:
                async for batch in events:
                    yield "".join(map(encode, batch)) or ": alive\n\n"
        except Refused as refusal:
            yield encode(ag.RunErrorEvent(code=refusal.receipt.outcome, message=refusal.receipt.message))
        except InterlockError as error:
            yield encode(ag.RunErrorEvent(code=error.code, message=told_to_end_user(error)))
        except Exception:
            log.exception("an AG-UI stream of %s failed", self._agent)
            yield encode(ag.RunErrorEvent(code=ErrorCode.INTERNAL, message="the server failed; its log says why"))

    async def _events(self) -> Events:
        turn, seen_until = await self._turn()
        if turn is None:
            yield Thread(self._given.thread_id, await threads.history(self._client, self._scope)).snapshot()
            yield self._finished(ag.RunFinishedSuccessOutcome())
            return
        async with aclosing(turn), aclosing(self._translated(turn, seen_until)) as events:
            async for event in events:
                yield event

    async def _turn(self) -> tuple[threads.Turn | None, float]:
        """The turn to stream, and the time up to which the client has had its events."""
        given, client = self._given, self._client
        if given.resume:
            run_id, seen_until = await resume(self._user, self._scope, given.resume, moves_on=given.said is not None)
            if given.said is None or (await client.wait(run_id)).status in LIVE:
                return threads.rejoin(client, run_id), seen_until
        if given.said is not None:
            key = fingerprint("agui", self._scope.user, given.thread_id, given.run_id)
            return threads.take_turn(client, self._agent, *given.said, self._scope, key), 0
        latest = await threads.latest_run(client, self._agent, self._scope)
        return (threads.rejoin(client, latest) if latest else None), 0

    async def _translated(self, turn: threads.Turn, seen_until: float) -> Events:
        """One snapshot stands for all that came before the first new event."""
        thread, run_id, in_step = None, "", False
        async for item in turn:
            if not run_id:
                run_id = item.run_id
                yield ag.CustomEvent(name="interlock.run", value={"runId": run_id})
            if isinstance(item, RunResult):
                # With no thread, the input never passed its guardrails.
                thread = thread or Thread(self._given.thread_id, await threads.history(self._client, self._scope))
                run = await self._user.show(item)
                for event in thread.withdraw_text():
                    yield event
                if run.interrupt or not in_step:
                    yield thread.snapshot()
                yield self._ending(run, thread, item)
            elif (shown := await self._user.event(item, run_id)) is None:
                continue
            elif shown.kind == Kind.RUN_HELD and (hold := (await self._user.find(run_id)).hold):
                for event in [*thread.withdraw_text(), thread.snapshot()] if thread else ():
                    yield event
                yield ag.RunErrorEvent(code="held", message=_HELD.format(datetime.fromtimestamp(hold.until, UTC)))
                return
            elif shown.kind == Kind.INPUT:
                thread = Thread(self._given.thread_id, await threads.history(self._client, self._scope, run_id))
                thread.add_input(shown.text, [await self._client.file(run_id, each) for each in files_of(shown.data)])
            elif thread is not None:
                if not in_step and shown.at > seen_until:
                    in_step = True
                    yield thread.snapshot()
                for event in thread.take(shown, from_sub_agent=item.run_id != run_id):
                    if in_step:
                        yield event

    def _ending(self, run: OwnRun, thread: Thread, whole: RunResult) -> ag.BaseEvent:
        if run.interrupt is not None and whole.interrupt is not None:
            interrupts = []
            for request, action in zip(run.interrupt.pendings, whole.interrupt.pendings, strict=True):
                in_thread = isinstance(request, OwnRequest) and action.run_id == run.run_id
                interrupts.append(interrupt_for(request, thread.tool_call_id(action.call_id) if in_thread else None))
            return self._finished(ag.RunFinishedInterruptOutcome(interrupts=interrupts))
        if run.status is RunStatus.CANCELLED:
            return self._finished(ag.RunFinishedCancelledOutcome())
        if run.error is not None:
            return ag.RunErrorEvent(code=run.error.code, message=run.error.message)
        return self._finished(ag.RunFinishedSuccessOutcome(), run.final_output)

    def _finished(self, outcome: ag.RunFinishedOutcome, result: object = None) -> ag.RunFinishedEvent:
        given = self._given
        return ag.RunFinishedEvent(thread_id=given.thread_id, run_id=given.run_id, outcome=outcome, result=result)
